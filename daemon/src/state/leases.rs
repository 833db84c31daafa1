//! Who holds each leased token. None of this is stored: after a restart, holders have a grace period to come back.

use super::token::TokenHash;
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

const GRACE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Leases(Mutex<HashMap<TokenHash, Lease>>);

#[derive(Clone, Copy)]
enum Lease {
    Held { holders: usize },
    EndsAt(Instant),
}

impl Leases {
    pub fn hold(&self, token: TokenHash) {
        let mut leases = self.0.lock();
        match leases.get_mut(&token) {
            Some(Lease::Held { holders }) => *holders += 1,
            _ => drop(leases.insert(token, Lease::Held { holders: 1 })),
        }
    }

    pub fn holders(&self) -> usize {
        self.0.lock().values().map(|lease| if let Lease::Held { holders } = lease { *holders } else { 0 }).sum()
    }

    /// Whether that was the last holder, which ends the lease.
    pub fn release(&self, token: TokenHash, now: Instant) -> bool {
        let mut leases = self.0.lock();
        if let Some(Lease::Held { holders: holders @ 2.. }) = leases.get_mut(&token) {
            *holders -= 1;
            return false;
        }
        leases.insert(token, Lease::EndsAt(now));
        true
    }

    /// Picks the ended ones out of all `leased` tokens, starts the grace period of new ones, and forgets the rest.
    pub fn ended(&self, leased: impl Iterator<Item = TokenHash>, now: Instant) -> Vec<TokenHash> {
        let mut leases = self.0.lock();
        let known = |token| leases.get(&token).copied().unwrap_or(Lease::EndsAt(now + GRACE));
        let mut current: HashMap<_, _> = leased.map(|token| (token, known(token))).collect();
        // A held token may be newer than the caller's list.
        current.extend(leases.drain().filter(|(_, lease)| matches!(lease, Lease::Held { .. })));
        *leases = current;
        let ended = leases.iter().filter(|(_, lease)| matches!(lease, Lease::EndsAt(end) if *end <= now));
        ended.map(|(token, _)| *token).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_ends_with_its_last_holder_or_its_grace_period() {
        let (leases, start) = (Leases::default(), Instant::now());
        let (held, unheld) = (TokenHash::of("held"), TokenHash::of("unheld"));
        leases.hold(held);
        leases.hold(held);
        assert_eq!(leases.ended([held, unheld].into_iter(), start), []);
        assert_eq!(leases.ended([held, unheld].into_iter(), start + GRACE), [unheld]);
        assert!(!leases.release(held, start + GRACE));
        assert!(leases.release(held, start + GRACE));
        assert_eq!(leases.ended([held].into_iter(), start + GRACE), [held]);
    }
}
