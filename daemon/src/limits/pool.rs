//! Something that agents share. Each may take most of what the others leave, and so none can take it all.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub struct Pool {
    limit: AtomicUsize,
    used: AtomicUsize,
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self { limit: limit.into(), used: 0.into() }
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Takes `more` for the holder of `own`, if that leaves it with at most `eighths` of what the others leave.
    pub fn take(&self, own: &AtomicUsize, more: usize, eighths: usize) -> bool {
        let (limit, held) = (self.limit(), own.load(Relaxed));
        let grown = |used: usize| {
            let left = limit.saturating_sub(used.saturating_sub(held));
            used.checked_add(more).filter(|&used| used <= limit && held.saturating_add(more) <= part(left, eighths))
        };
        self.used.fetch_update(Relaxed, Relaxed, grown).inspect(|_| _ = own.fetch_add(more, Relaxed)).is_ok()
    }

    pub fn give_back(&self, own: &AtomicUsize, less: usize) {
        own.fetch_sub(less, Relaxed);
        self.used.fetch_sub(less, Relaxed);
    }
}

/// Rounded up.
pub fn part(whole: usize, eighths: usize) -> usize {
    whole - whole / 8 * (8 - eighths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whoever_takes_all_that_it_can_leaves_some_for_the_next() {
        let (pool, holders) = (Pool::new(6400), [0, 0, 0].map(AtomicUsize::new));
        for own in &holders {
            while pool.take(own, 1, 6) {}
        }
        assert_eq!(holders.each_ref().map(|own| own.load(Relaxed)), [4800, 1200, 300]);
        pool.give_back(&holders[0], 4800);
        assert!(pool.take(&holders[2], 3000, 6) && !pool.take(&holders[2], 3000, 6));
    }
}
