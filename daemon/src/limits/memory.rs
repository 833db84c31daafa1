//! One memory budget over all held bytes.

use crate::error::Fault;
use crate::{error::Failure, telemetry::metrics::Metrics};
use bytes::Bytes;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Larger reservations leave an eighth of the budget free, so a few huge bodies cannot shut out ordinary calls.
const SMALL_RESERVATION: usize = 256 << 10;

pub struct MemoryBudget {
    limit: AtomicUsize,
    used: AtomicUsize,
    metrics: Arc<Metrics>,
}

impl MemoryBudget {
    pub fn new(limit: usize, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { limit: limit.into(), used: 0.into(), metrics })
    }

    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
    }

    pub fn reserve(self: &Arc<Self>) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }
}

/// One request's share of the budget, given back when it is dropped.
pub struct Reservation {
    budget: Arc<MemoryBudget>,
    bytes: usize,
}

impl Reservation {
    pub fn grow(&mut self, by: usize) -> Result<(), Failure> {
        self.resize(self.bytes.saturating_add(by))
    }

    pub fn shrink_by(&mut self, bytes: usize) {
        let _ = self.resize(self.bytes.saturating_sub(bytes)); // Shrinking cannot fail.
    }

    /// For what can be done without. It gets only the first half of the budget, so that it never shuts out a request.
    pub fn resize_if_spare(&mut self, bytes: usize) -> bool {
        let MemoryBudget { limit, used, .. } = &*self.budget;
        let is_spare = |more: usize| used.load(Relaxed).saturating_add(more) <= limit.load(Relaxed) / 2;
        (bytes <= self.bytes || is_spare(bytes - self.bytes)) && self.resize(bytes).is_ok()
    }

    /// This share goes back when the bytes are dropped, as when hyper has sent them.
    pub fn cover(self, content: Vec<u8>) -> Bytes {
        Bytes::from_owner(Covered { content, _reservation: self })
    }

    pub fn resize(&mut self, bytes: usize) -> Result<(), Failure> {
        let MemoryBudget { limit, used, metrics } = &*self.budget;
        if bytes > self.bytes {
            let limit = limit.load(Relaxed);
            let ceiling = if bytes > SMALL_RESERVATION { limit - limit / 8 } else { limit };
            let grown = |used: usize| used.checked_add(bytes - self.bytes).filter(|&used| used <= ceiling);
            used.fetch_update(Relaxed, Relaxed, grown).map_err(|_| {
                let what = "Toolgate has no memory left for holding bodies, so try again";
                Failure::past_limit(Fault::Unavailable, what, "limits.memory")
            })?;
        } else if bytes < self.bytes {
            used.fetch_sub(self.bytes - bytes, Relaxed);
        } else {
            return Ok(());
        }
        metrics.buffered_bytes.inc_by(bytes as i64 - self.bytes as i64);
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_by(self.bytes);
    }
}

struct Covered {
    content: Vec<u8>,
    _reservation: Reservation,
}

impl AsRef<[u8]> for Covered {
    fn as_ref(&self) -> &[u8] {
        &self.content
    }
}
