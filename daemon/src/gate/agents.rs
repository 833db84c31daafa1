//! All that the daemon remembers of an agent between its requests. It has one owner, and ends with the agent.

use super::{open_calls::OpenCalls, quota::Quotas, standing::Standing, vouchers::Vouchers};
use crate::identity::{AgentKey, Caller};
use crate::state::Snapshot;
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc, time::Duration};

#[derive(Default)]
pub struct AgentState {
    pub(super) quotas: Quotas,
    pub(super) vouchers: Vouchers,
    pub(super) standing: Standing,
    /// Calls that run elsewhere, as under `toolgatectl mcp-stdio`, until their outcome is reported.
    pub(super) running: OpenCalls,
    tables: Mutex<http::Extensions>,
}

impl AgentState {
    /// A surface's own memory of this agent, such as its MCP sessions. Each type bounds its own size.
    pub fn table<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.tables.lock().get_or_insert_default::<Arc<T>>().clone()
    }

    /// Returns whether such a call was running.
    pub fn report(&self, id: &toolgate_wire::mcp::RequestId, failed: bool) -> bool {
        self.running.answered(id, failed.then_some("reported as failed"))
    }
}

/// One entry for each agent that has needed one, so admins bound its size.
#[derive(Default)]
pub struct Agents(Mutex<HashMap<AgentKey, Arc<AgentState>>>);

impl Agents {
    pub fn of(&self, caller: &Caller) -> Arc<AgentState> {
        self.0.lock().entry(caller.key()).or_default().clone()
    }

    /// Those of one org that have not been removed.
    pub fn in_org(&self, rules: &Snapshot, org: &str) -> Vec<Arc<AgentState>> {
        let all = self.0.lock();
        all.iter().filter(|(key, _)| key.org() == org && key.exists_in(rules)).map(|(_, state)| state.clone()).collect()
    }

    /// `rules` is called under the lock, so that it knows every agent in the table that still exists.
    pub fn sweep(&self, rules: impl FnOnce() -> Arc<Snapshot>, patience: Duration) {
        let mut all = self.0.lock();
        let (rules, states) = (rules(), all.values().cloned().collect::<Vec<_>>());
        all.retain(|key, _| key.exists_in(&rules));
        drop(all);
        states.iter().for_each(|state| state.running.give_up(patience));
    }
}
