//! Quotas: `10/min`, and a sliding window that counts against one.

use crate::validate::{Invalid, quoted};
use serde::{Deserialize, Serialize};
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

/// What was counted in the last period. Times count from any fixed start.
#[derive(Default, Serialize, Deserialize)]
pub struct Window {
    slices: VecDeque<Slice>,
    total: u64,
}

#[derive(Serialize, Deserialize)]
struct Slice {
    first: Duration,
    ends: Duration,
    count: u64,
}

impl Window {
    /// Counts a call, or says how long it must wait. No stretch of one period ever holds more calls than the limit.
    pub fn charge(&mut self, limit: Limit, now: Duration) -> Result<(), Duration> {
        self.wait_until_under(limit.calls.into(), now).map_or(Ok(()), Err)?;
        self.add(1, limit.period, now);
        Ok(())
    }

    pub fn add(&mut self, count: u64, period: Duration, now: Duration) {
        self.total = self.total(now).saturating_add(count);
        let ends = now + period;
        match self.slices.back_mut().filter(|slice| now < slice.first + period / SLICES) {
            Some(slice) => (slice.ends, slice.count) = (ends, slice.count.saturating_add(count)),
            None => self.slices.push_back(Slice { first: now, ends, count }),
        }
    }

    pub fn total(&mut self, now: Duration) -> u64 {
        while let Some(expired) = self.slices.pop_front_if(|slice| slice.ends <= now) {
            self.total = self.total.saturating_sub(expired.count);
        }
        self.total
    }

    /// `None` if it is under `most` now.
    pub fn wait_until_under(&mut self, most: u64, now: Duration) -> Option<Duration> {
        let mut excess = self.total(now).checked_sub(most)?;
        let frees_enough = |slice: &&Slice| excess.checked_sub(slice.count).map(|rest| excess = rest).is_none();
        self.slices.iter().find(frees_enough).map(|slice| slice.ends.saturating_sub(now))
    }

    /// Takes back the last call that was counted.
    pub fn refund(&mut self) {
        if let Some(slice) = self.slices.back_mut() {
            (slice.count, self.total) = (slice.count - 1, self.total - 1);
        }
        self.slices.pop_back_if(|slice| slice.count == 0);
    }

    /// Whether forgetting the window would change nothing.
    pub fn is_idle(&self, now: Duration) -> bool {
        self.slices.back().is_none_or(|slice| slice.ends <= now)
    }
}
