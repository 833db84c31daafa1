//! Held bytes, counted against their agent's share of the memory limit.

use super::share::Share;
use crate::error::{Failure, Fault};
use bytes::Bytes;
use std::sync::{Arc, atomic::Ordering::Relaxed};

/// An agent that holds all that it may of large bodies can still make ordinary calls.
const SMALL_RESERVATION: usize = 256 << 10;

impl Share {
    pub fn reserve(self: &Arc<Self>) -> Reservation {
        Reservation { share: self.clone(), bytes: 0 }
    }

    /// For an answer that may have to wait for a slow reader.
    pub fn cover(self: &Arc<Self>, content: Vec<u8>) -> Result<Bytes, Failure> {
        let mut reservation = self.reserve();
        reservation.grow(content.len())?;
        Ok(reservation.cover(content))
    }
}

/// Given back when it is dropped.
pub struct Reservation {
    share: Arc<Share>,
    bytes: usize,
}

impl Reservation {
    pub fn grow(&mut self, by: usize) -> Result<(), Failure> {
        self.resize(self.bytes.saturating_add(by))
    }

    pub fn shrink_by(&mut self, bytes: usize) {
        let _ = self.resize(self.bytes.saturating_sub(bytes)); // Shrinking cannot fail.
    }

    /// For what can be done without. It gets only the first half of the memory, so that it never shuts out a request.
    pub fn resize_if_spare(&mut self, bytes: usize) -> bool {
        let memory = &self.share.of.memory;
        let is_spare = |more: usize| memory.used().saturating_add(more) <= memory.limit() / 2;
        (bytes <= self.bytes || is_spare(bytes - self.bytes)) && self.resize(bytes).is_ok()
    }

    /// For the network buffers behind one body. Whatever the limit, an agent has room for several bodies.
    pub fn grow_to_buffers(&mut self, bytes: usize) -> Result<(), Failure> {
        self.resize(bytes.min(self.share.of.memory.limit() / 32).max(self.bytes))
    }

    /// This share goes back when the bytes are dropped, as when hyper has sent them.
    pub fn cover(self, content: Vec<u8>) -> Bytes {
        Bytes::from_owner(Covered { content, _reservation: self })
    }

    /// The same, with as much of this reservation as the bytes take.
    pub fn hand_over(&mut self, mut content: Vec<u8>) -> Bytes {
        if content.len() < SMALL_RESERVATION / 16 {
            return content.into();
        }
        content.shrink_to_fit();
        let bytes = content.len().min(self.bytes);
        self.bytes -= bytes;
        Self { share: self.share.clone(), bytes }.cover(content)
    }

    pub fn resize(&mut self, bytes: usize) -> Result<(), Failure> {
        let Share { of: resources, memory: own, .. } = &*self.share;
        if bytes > self.bytes {
            // One body may be larger than many together, so that the largest that is allowed fits.
            let is_alone = || own.load(Relaxed).saturating_sub(self.bytes) <= resources.memory.limit() / 16;
            let eighths = if bytes <= SMALL_RESERVATION || is_alone() { 7 } else { 6 };
            if !resources.memory.take(own, bytes - self.bytes, eighths) {
                let what = "Toolgate has no memory left for holding this agent's bodies, so try again";
                return Err(Failure::past_limit(Fault::Unavailable, what, "limits.memory"));
            }
        } else if bytes < self.bytes {
            resources.memory.give_back(own, self.bytes - bytes);
        } else {
            return Ok(());
        }
        resources.metrics.buffered_bytes.inc_by(bytes as i64 - self.bytes as i64);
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
