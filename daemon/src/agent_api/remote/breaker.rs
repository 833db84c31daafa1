//! Stops calling a server or peer that keeps failing, and tries one call again after a pause.

use crate::error::Fault;
use crate::error::{Failure, whole_seconds};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use std::time::{Duration, Instant};
use std::{convert::Infallible, sync::Arc};
use toolgate_api::ErrorType;

const FAILURES_TO_OPEN: u32 = 5;
const PAUSE: Duration = Duration::from_secs(30);
const MAX_FAILING: usize = 4096;

/// An org, a name and its URL: pointing the name elsewhere starts afresh.
pub type Key = (String, String, String);

/// Holds only the endpoints whose last call failed.
pub struct Breakers(Cache<Key, Arc<Mutex<Failing>>>);

struct Failing {
    in_a_row: u32,
    last_try: Instant,
}

impl Default for Breakers {
    fn default() -> Self {
        Self(Cache::new(MAX_FAILING))
    }
}

impl Breakers {
    pub fn is_open(&self, key: &Key) -> bool {
        self.0.get(key).is_some_and(|failing| failing.lock().in_a_row >= FAILURES_TO_OPEN)
    }

    pub fn admit(&self, key: &Key, now: Instant) -> Result<(), Failure> {
        let Some(failing) = self.0.get(key) else { return Ok(()) };
        let mut failing = failing.lock();
        let wait = (failing.last_try + PAUSE).saturating_duration_since(now);
        if failing.in_a_row < FAILURES_TO_OPEN || wait.is_zero() {
            failing.last_try = now;
            return Ok(());
        }
        let (name, seconds) = (&key.1, whole_seconds(wait));
        let message = format!("'{name}' keeps failing, so its circuit breaker is open; try again in {seconds} s");
        Err(Failure::new(Fault::BreakerOpen { retry_after: wait }, message))
    }

    /// `error` is `None` if the endpoint answered. Only its own failures count: a refusal here changes nothing.
    pub fn note(&self, key: &Key, error: Option<ErrorType>, now: Instant) {
        match error {
            None => drop(self.0.remove(key)),
            Some(ErrorType::Upstream | ErrorType::Timeout) => {
                let fresh = || Ok::<_, Infallible>(Arc::new(Mutex::new(Failing { in_a_row: 0, last_try: now })));
                let Ok(failing) = self.0.get_or_insert_with(key, fresh);
                let mut failing = failing.lock();
                *failing = Failing { in_a_row: failing.in_a_row.saturating_add(1), last_try: now };
            }
            Some(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_opens_after_five_failures_and_closes_on_one_good_trial() {
        let (breakers, key, start) = (Breakers::default(), Key::default(), Instant::now());
        for _ in 0..FAILURES_TO_OPEN {
            assert!(breakers.admit(&key, start).is_ok());
            breakers.note(&key, Some(ErrorType::Upstream), start);
            breakers.note(&key, Some(ErrorType::SsrfBlocked), start);
        }
        let refused = breakers.admit(&key, start).unwrap_err();
        assert!(matches!(refused, Failure::Fault { fault: Fault::BreakerOpen { retry_after: PAUSE }, .. }));

        assert!(breakers.admit(&key, start + PAUSE).is_ok());
        assert!(breakers.admit(&key, start + PAUSE).is_err(), "only one trial at a time");
        breakers.note(&key, None, start + PAUSE);
        assert!(breakers.admit(&key, start + PAUSE).is_ok() && !breakers.is_open(&key));
    }
}
