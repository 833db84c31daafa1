//! Counts what each key has open, up to a limit.

use parking_lot::Mutex;
use std::{collections::HashMap, hash::Hash, sync::Arc};

#[derive(Clone)]
pub struct Slots<K>(Arc<Mutex<HashMap<K, usize>>>);

impl<K> Default for Slots<K> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Clone + Eq + Hash> Slots<K> {
    /// `limit` is at least 1.
    pub fn take(&self, key: K, limit: usize) -> Option<Slot<K>> {
        let mut counts = self.0.lock();
        let taken = counts.entry(key.clone()).or_default();
        if *taken >= limit {
            return None;
        }
        *taken += 1;
        Some(Slot { slots: self.clone(), key })
    }
}

/// Given back when it is dropped.
pub struct Slot<K: Eq + Hash> {
    slots: Slots<K>,
    key: K,
}

impl<K: Eq + Hash> Drop for Slot<K> {
    fn drop(&mut self) {
        let mut counts = self.slots.0.lock();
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
        let slots = Slots::default();
        let (first, second) = (slots.take("a", 2), slots.take("a", 2));
        assert!(first.is_some() && second.is_some() && slots.take("a", 2).is_none());
        assert!(slots.take("b", 2).is_some());
        drop(first);
        assert!(slots.take("a", 2).is_some());
        drop(second);
        assert!(slots.0.lock().is_empty());
    }
}
