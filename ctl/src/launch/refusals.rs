//! What `run` says at its end of the calls and requests that were refused.

use crate::client::{Context, Route};
use crate::terminal::output::{self, count, or_dash};
use crate::terminal::record::subject_of;
use anyhow::Result;
use jiff::Timestamp;
use toolgate_api::{AuditQuery, CallStatus, Record};

const MOST_COUNTED: usize = 1000;
const MOST_SHOWN: usize = 5;

/// Returns whether there were any.
pub async fn report(cx: &Context, run: &str, since: Timestamp) -> Result<bool> {
    let mut refused: Vec<Record> = Vec::new();
    for status in [CallStatus::Denied, CallStatus::Blocked] {
        let (org, run, limit) = (Some(cx.org().into()), Some(run.into()), Some(MOST_COUNTED));
        let query = AuditQuery { org, run, status: Some(status), since: Some(since), limit, ..AuditQuery::default() };
        refused.extend(cx.client.get::<Vec<Record>>(&Route::api("audit").query(&query)?).await?);
    }
    if refused.is_empty() {
        return Ok(false);
    }
    refused.sort_by_key(|record| record.seq);
    let more = if refused.len() >= MOST_COUNTED { " or more" } else { "" };
    output::note(format!("Toolgate: {}{more} in run {run}:", count(refused.len() as u64, "refusal")));
    for Record { event, .. } in refused.iter().take(MOST_SHOWN) {
        output::note(output::safe(&format!("  {}  [{}]", subject_of(event), or_dash(event.rule.as_ref()))));
    }
    output::note(format!("The whole story: {} runs show {run}", cx.ctl()));
    Ok(true)
}
