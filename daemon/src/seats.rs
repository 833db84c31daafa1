//! Counts what each key has open, up to a limit.

use parking_lot::Mutex;
use std::{collections::HashMap, hash::Hash, sync::Arc};

#[derive(Clone)]
pub struct Seats<K>(Arc<Mutex<HashMap<K, usize>>>);

impl<K> Default for Seats<K> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Clone + Eq + Hash> Seats<K> {
    /// `limit` is at least 1.
    pub fn take(&self, key: K, limit: usize) -> Option<Seat<K>> {
        let mut counts = self.0.lock();
        let taken = counts.entry(key.clone()).or_default();
        if *taken >= limit {
            return None;
        }
        *taken += 1;
        Some(Seat { seats: self.clone(), key })
    }
}

/// Given back when it is dropped.
pub struct Seat<K: Eq + Hash> {
    seats: Seats<K>,
    key: K,
}

impl<K: Eq + Hash> Drop for Seat<K> {
    fn drop(&mut self) {
        let mut counts = self.seats.0.lock();
        match counts.get_mut(&self.key) {
            Some(taken @ 2..) => *taken -= 1,
            _ => drop(counts.remove(&self.key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_has_its_own_count_and_leaves_nothing_behind() {
        let seats = Seats::default();
        let (first, second) = (seats.take("a", 2), seats.take("a", 2));
        assert!(first.is_some() && second.is_some() && seats.take("a", 2).is_none());
        assert!(seats.take("b", 2).is_some());
        drop(first);
        assert!(seats.take("a", 2).is_some());
        drop(second);
        assert!(seats.0.lock().is_empty());
    }
}
