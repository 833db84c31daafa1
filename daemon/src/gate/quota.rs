//! Counts one agent's calls against the limits of allow rules.

use super::decide::{CallDecision, Demand};
use crate::error::{Ground, Refusal, whole_seconds};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use toolgate_policy::{Limit, Window};

/// Admins bound its size: it has at most one window for each rule in use.
#[derive(Default, Serialize, Deserialize)]
pub struct Quotas(HashMap<String, Window>);

impl Quotas {
    /// Says of each call whether it is over its limit. With `all_or_none`, one that is leaves all of them uncounted.
    pub fn charge<'a>(
        &mut self,
        calls: impl Iterator<Item = (&'a CallDecision, &'a Demand, Limit)>,
        all_or_none: bool,
    ) -> Vec<Option<Refusal>> {
        let windows = &mut self.0;
        let (now, mut charged, mut over) = (super::lasting::now(), Vec::new(), Vec::new());
        // Sweeping only when the table would grow keeps the cost for each call constant.
        if windows.len() == windows.capacity() {
            windows.retain(|_, window| !window.is_idle(now));
        }
        for (call, demand, limit) in calls {
            let key = format!("{} {limit}", demand.rule);
            let counted = windows.entry(key.clone()).or_default().charge(limit, now);
            over.push(counted.err().map(|retry_after| {
                let (tool, rule, seconds) = (call.shown(), &demand.rule, whole_seconds(retry_after));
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
