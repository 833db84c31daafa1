//! Counts one agent's calls against the limits of allow rules. A restart starts the counts afresh.

use super::decide::{CallDecision, Demand};
use crate::error::{Ground, Refusal, whole_seconds};
use parking_lot::Mutex;
use std::{collections::HashMap, sync::LazyLock, time::Instant};
use toolgate_policy::{Limit, Window};

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Admins bound its size: it has at most one window for each rule in use.
#[derive(Default)]
pub struct Quotas(Mutex<HashMap<(String, Limit), Window>>);

impl Quotas {
    /// Says of each call whether it is over its limit. With `all_or_none`, one that is leaves all of them uncounted.
    pub fn charge<'a>(
        &self,
        calls: impl Iterator<Item = (&'a CallDecision, &'a Demand, Limit)>,
        all_or_none: bool,
    ) -> Vec<Option<Refusal>> {
        let mut windows = self.0.lock();
        let (now, mut charged, mut over) = (EPOCH.elapsed(), Vec::new(), Vec::new());
        // Sweeping only when the table would grow keeps the cost for each call constant.
        if windows.len() == windows.capacity() {
            windows.retain(|(_, limit), window| !window.is_idle(*limit, now));
        }
        for (call, demand, limit) in calls {
            let key = (demand.rule.clone(), limit);
            let counted = windows.entry(key.clone()).or_default().charge(limit, now);
            over.push(counted.err().map(|retry_after| {
                let (tool, rule, seconds) = (call.shown(), &key.0, whole_seconds(retry_after));
                let message = format!(
                    "The call to {tool} is over the limit of {limit} in Toolgate policy '{rule}'. Try again in {seconds} s."
                );
                Refusal { by_condition: demand.by_condition, ..Refusal::new(Ground::Quota { retry_after }, message).by_rule(rule) }
            }));
            charged.extend(counted.is_ok().then_some(key));
        }
        if all_or_none && charged.len() < over.len() {
            charged.into_iter().for_each(|key| windows.entry(key).or_default().refund());
        }
        over
    }
}
