//! What requests share: one memory budget over all held bytes, and the runtime's threads.

use crate::{metrics::Metrics, refusal::Refusal};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use toolgate_api::ErrorType;

/// Larger holdings leave an eighth of the budget free, so a few huge bodies cannot shut out ordinary calls.
const SMALL_HOLDING: usize = 256 << 10;
/// Work on more bytes than this would delay other streams by a millisecond or more.
const HEAVY_WORK: usize = 128 << 10;

pub struct Budget {
    limit: AtomicUsize,
    used: AtomicUsize,
    metrics: Arc<Metrics>,
}

impl Budget {
    pub fn new(limit: usize, metrics: Arc<Metrics>) -> Arc<Self> {
        Arc::new(Self { limit: limit.into(), used: 0.into(), metrics })
    }

    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
    }

    pub fn holding(self: &Arc<Self>) -> Holding {
        Holding { budget: self.clone(), bytes: 0 }
    }
}

/// One request's share of the budget, given back when it is dropped.
pub struct Holding {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Holding {
    pub fn grow(&mut self, by: usize) -> Result<(), Refusal> {
        self.resize(self.bytes.saturating_add(by))
    }

    pub fn shrink_by(&mut self, bytes: usize) {
        let _ = self.resize(self.bytes.saturating_sub(bytes)); // Shrinking cannot fail.
    }

    pub fn resize(&mut self, bytes: usize) -> Result<(), Refusal> {
        let Budget { limit, used, metrics } = &*self.budget;
        if bytes > self.bytes {
            let limit = limit.load(Relaxed);
            let ceiling = if bytes > SMALL_HOLDING { limit - limit / 8 } else { limit };
            let grown = |used: usize| used.checked_add(bytes - self.bytes).filter(|&used| used <= ceiling);
            used.fetch_update(Relaxed, Relaxed, grown).map_err(|_| {
                let what = "Toolgate has no memory left for holding bodies, so try again";
                Refusal::past_limit(ErrorType::Unavailable, what, "limits.memory")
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

impl Drop for Holding {
    fn drop(&mut self) {
        self.shrink_by(self.bytes);
    }
}

/// Runs `work` over so many bytes. For a large scan, the runtime first moves its other tasks to another thread.
pub fn scan<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > HEAVY_WORK { tokio::task::block_in_place(work) } else { work() }
}
