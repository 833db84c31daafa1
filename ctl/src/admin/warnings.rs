//! Says so when a rule that was accepted protects less than it seems to.

use crate::client::{Context, Route};
use crate::terminal::output::{note, safe};
use toolgate_api::{Mode, ModeSetting, Status};
use toolgate_policy::builtin_twin;

/// The daemon makes them, so that the console has the same.
pub fn show(warnings: &[String]) {
    warnings.iter().for_each(|warning| note(safe(&format!("warning: {warning}"))));
}

/// A hint, since the rule is sound as it is.
pub fn builtin_tools(pattern: &str) {
    if let Some(twin) = builtin_twin(pattern) {
        note(format!("note: {pattern} does not cover the built-in tools; {twin} does"));
    }
}

pub async fn monitor_mode(cx: &Context) {
    if cx.client.get(&cx.org_route("mode")).await.is_ok_and(|now: ModeSetting| now.mode == Mode::Monitor) {
        note(format!("note: in monitor mode rules refuse nothing; end it with `{} mode enforce`", cx.ctl()));
    }
}

/// After a freeze, which holds even if the disk is full.
pub async fn unstored_stops(cx: &Context) {
    if cx.client.get::<Status>(&Route::api("status")).await.is_ok_and(|status| status.unstored_stops > 0) {
        note("warning: this is in force, but not stored yet, so a restart would undo it. See `toolgatectl status`.");
    }
}
