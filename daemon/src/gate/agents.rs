//! All that the daemon remembers of an agent between its requests. It has one owner, and ends with the agent.

use super::open_calls::{OpenCall, OpenCalls};
use super::{quota::Quotas, shells::Shells, standing::Standing, vouchers::Vouchers};
use crate::identity::AgentKey;
use crate::limits::{Resources, Share};
use crate::state::Snapshot;
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc, time::Duration};
use toolgate_wire::mcp::RequestId;

pub struct AgentState {
    pub share: Arc<Share>,
    pub(super) quotas: Quotas,
    pub(super) vouchers: Vouchers,
    pub(super) standing: Standing,
    pub(super) shells: Shells,
    /// Calls that outlive their request: on a stdio server, as a task, or on a stream that will be resumed.
    pub(super) running: OpenCalls,
    tables: Mutex<http::Extensions>,
}

impl AgentState {
    /// A surface's own memory of this agent, such as its MCP sessions. Each type bounds its own size.
    pub fn table<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.tables.lock().get_or_insert_default::<Arc<T>>().clone()
    }

    /// For a call on a stdio server. Returns whether it was running.
    pub fn report(&self, id: &RequestId, failed: bool, wants_input: Option<&str>) -> bool {
        match wants_input {
            Some(state) => self
                .running
                .take(|call| call.id.as_ref() == Some(id))
                .pop()
                .map(|it| self.await_input(it, state))
                .is_some(),
            None => self.running.answered(id, failed.then_some("reported as failed")),
        }
    }

    /// Ends one round of a call. The next has been paid for.
    pub(super) fn await_input(&self, OpenCall { mut record, receipt, .. }: OpenCall, state: &str) {
        receipt.into_iter().for_each(|receipt| self.vouchers.keep(receipt.for_repeat(state)));
        record.event.reason.get_or_insert_with(|| "the server asked for input".into());
        record.finish(None);
    }
}

/// One entry for each agent that has needed one, so admins bound its size.
pub struct Agents(Mutex<HashMap<AgentKey, Arc<AgentState>>>, Arc<Resources>);

impl Agents {
    pub fn new(resources: Arc<Resources>) -> Self {
        Self(Mutex::default(), resources)
    }

    pub fn of(&self, agent: AgentKey) -> Arc<AgentState> {
        let new = || {
            let (quotas, vouchers, standing, shells, running, tables) = Default::default();
            Arc::new(AgentState { share: self.1.share(), quotas, vouchers, standing, shells, running, tables })
        };
        self.0.lock().entry(agent).or_insert_with(new).clone()
    }

    pub fn all(&self) -> Vec<Arc<AgentState>> {
        self.0.lock().values().cloned().collect()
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
