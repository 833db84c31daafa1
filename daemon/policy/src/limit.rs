//! Quotas: `10/min`, and a sliding window that counts against one.

use crate::validate::{Invalid, quoted};
use std::{collections::VecDeque, fmt, str::FromStr, time::Duration};

const UNITS: [(&str, u64); 4] = [("sec", 1), ("min", 60), ("hour", 3600), ("day", 86_400)];
/// Calls this close together, as a share of the period, expire together. That bounds a window's size.
const SLICES: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limit {
    calls: u32,
    unit: &'static str,
    period: Duration,
}

impl FromStr for Limit {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let read = || {
            let (calls, unit) = text.split_once('/')?;
            let (unit, seconds) = UNITS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(unit.trim()))?;
            let calls = calls.trim().parse().ok().filter(|calls| *calls > 0)?;
            Some(Self { calls, unit, period: Duration::from_secs(seconds) })
        };
        let form = "Write a count of at least 1 per sec, min, hour or day, as in 10/min";
        read().ok_or_else(|| Invalid::new("limit", format!("{} is not a limit. {form}", quoted(text))))
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.calls, self.unit)
    }
}

/// No stretch of one period ever holds more calls than the limit. Times count from any fixed start.
#[derive(Default)]
pub struct Window {
    slices: VecDeque<Slice>,
    calls: u32,
}

struct Slice {
    first: Duration,
    last: Duration,
    calls: u32,
}

impl Window {
    /// Counts a call, or says how long it must wait.
    pub fn charge(&mut self, limit: Limit, now: Duration) -> Result<(), Duration> {
        while let Some(expired) = self.slices.pop_front_if(|slice| slice.last + limit.period <= now) {
            self.calls -= expired.calls;
        }
        if let Some(oldest) = self.slices.front().filter(|_| self.calls >= limit.calls) {
            return Err(oldest.last + limit.period - now);
        }
        self.calls += 1;
        match self.slices.back_mut().filter(|slice| now < slice.first + limit.period / SLICES) {
            Some(slice) => (slice.last, slice.calls) = (now, slice.calls + 1),
            None => self.slices.push_back(Slice { first: now, last: now, calls: 1 }),
        }
        Ok(())
    }

    /// Takes back the last call that was counted.
    pub fn refund(&mut self) {
        if let Some(slice) = self.slices.back_mut() {
            (slice.calls, self.calls) = (slice.calls - 1, self.calls - 1);
        }
        self.slices.pop_back_if(|slice| slice.calls == 0);
    }

    /// Whether forgetting the window would change nothing.
    pub fn is_idle(&self, limit: Limit, now: Duration) -> bool {
        self.slices.back().is_none_or(|slice| slice.last + limit.period <= now)
    }
}
