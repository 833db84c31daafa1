//! Parsers for the values that flags take. What they refuse is wrong usage.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::{Timestamp, civil, tz::TimeZone};
use serde_json::Value;
use std::{str::FromStr, time::Duration};
use toolgate_api::Period;

/// One of the API's enums, with its words in the help and the completions.
pub fn word<T>(all: &[T], as_str: fn(T) -> &'static str) -> impl TypedValueParser<Value = T> + use<T>
where
    T: Copy + FromStr<Err = String> + Send + Sync + 'static,
{
    PossibleValuesParser::new(all.iter().copied().map(as_str)).try_map(|text| text.parse())
}

pub fn json(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!(r#"{error}; write JSON such as '{{"path": "/tmp/x"}}'"#))
}

/// Made absolute, but not looked at: it may be another host's, or not exist yet.
pub fn directory(text: &str) -> Result<String, String> {
    if text.starts_with('~') {
        return Err("write the path in full, or leave the ~ outside the quotes".into());
    }
    let path = std::path::absolute(text).map_err(|error| error.to_string())?;
    path.into_os_string().into_string().map_err(|_| "this directory's path is not UTF-8".into())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|_| "write a duration such as 90s, 15m, 2h or 7d".into())
}

pub fn uid(text: &str) -> Result<u32, String> {
    let by_name = || Some(nix::unistd::User::from_name(text).ok()??.uid.as_raw());
    text.parse().ok().or_else(by_name).ok_or_else(|| "no such user; give a uid, or add the user first".into())
}

/// A time, or how long ago. Without an offset it is in UTC, as every time that is printed.
pub fn moment(text: &str) -> Result<Timestamp, String> {
    let ago = || Timestamp::now().checked_sub(duration(text).ok()?).ok();
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let moment = text.parse().ok().or_else(ago).or_else(in_utc);
    moment.ok_or_else(|| "write how long ago (30m, 2h, 7d) or a time (2026-12-25, 2026-12-25T09:00:00Z)".into())
}

#[derive(clap::Args)]
pub struct PeriodArgs {
    /// Start of the period: how long ago (2h, 7d), or a UTC date or RFC 3339 time [default: the oldest record]
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub since: Option<Timestamp>,
    /// End of the period [default: now]
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub until: Option<Timestamp>,
}

impl From<PeriodArgs> for Period {
    fn from(PeriodArgs { since, until }: PeriodArgs) -> Self {
        Self { since, until }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_a_time_or_an_age() {
        for text in ["2026-12-25", "2026-12-25 00:00", "2026-12-25T00:00:00Z", "2026-12-25T02:00:00+02:00"] {
            assert_eq!(moment(text).unwrap().to_string(), "2026-12-25T00:00:00Z", "{text}");
        }
        assert_eq!(moment("2h").unwrap().duration_until(Timestamp::now()).as_hours(), 2);
        for text in ["", "5", "01/02/2026", "yesterday", "99999999999years"] {
            assert!(moment(text).is_err(), "{text}");
        }
    }
}
