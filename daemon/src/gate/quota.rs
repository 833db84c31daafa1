//! Counts calls against the limit of an allow rule, for each agent. A restart starts the counts afresh.

use crate::error::{self, Refusal};
use crate::identity::{AgentKey, Caller};
use parking_lot::Mutex;
use std::{collections::HashMap, time::Instant};
use toolgate_api::ErrorType;
use toolgate_policy::{Limit, Window};

const FIRST_SWEEP: usize = 1024;

/// Admins bound its size: it has at most one window for each agent and rule in use.
pub struct Quotas {
    epoch: Instant,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    windows: HashMap<(AgentKey, String, Limit), Window>,
    /// Idle windows are swept out when there are this many.
    sweep_at: usize,
}

impl Default for Quotas {
    fn default() -> Self {
        Self { epoch: Instant::now(), table: Mutex::default() }
    }
}

impl Quotas {
    pub fn charge(&self, caller: &Caller, rule: &str, limit: Limit, tool: String) -> Result<(), Refusal> {
        let Table { windows, sweep_at } = &mut *self.table.lock();
        let now = self.epoch.elapsed();
        if windows.len() >= *sweep_at {
            windows.retain(|(_, _, limit), window| !window.is_idle(*limit, now));
            *sweep_at = FIRST_SWEEP.max(2 * windows.len());
        }
        windows.entry((caller.key(), rule.into(), limit)).or_default().charge(limit, now).map_err(|wait| {
            let seconds = error::whole_seconds(wait);
            let message = format!(
                "The call to {tool} is over the limit of {limit} in Toolgate policy '{rule}'. Try again in {seconds} s."
            );
            Refusal { retry_after: Some(wait), ..Refusal::new(ErrorType::RateLimited, message).by_rule(rule) }
        })
    }
}
