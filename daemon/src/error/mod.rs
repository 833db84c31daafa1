//! Why something did not happen: it was refused, or it failed. `http/` turns either into a response.

mod failure;
mod refusal;

pub use failure::{Failure, Fault};
pub use refusal::{Ground, Refusal};

use std::{error::Error, time::Duration};

/// Rounded up, so that a retry at that time succeeds.
pub fn whole_seconds(wait: Duration) -> u64 {
    wait.as_secs() + u64::from(wait.subsec_nanos() > 0)
}

/// An error and its causes, outermost first.
pub fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The innermost cause, which is the one that tells a person something.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
