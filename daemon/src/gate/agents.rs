//! All that the daemon remembers of an agent between its requests. It has one owner, and ends with the agent.

use super::lasting::{self, Lasting, Stored};
use super::open_calls::{OpenCall, OpenCalls};
use super::{budgets::Spent, labels::Labels, owed::OwedOutputs};
use super::{quota::Quotas, shells::Shells, standing::Standing, vouchers::Vouchers};
use crate::identity::{ANONYMOUS, AgentKey};
use crate::limits::{Resources, Share};
use crate::state::Snapshot;
use parking_lot::Mutex;
use std::{collections::HashMap, path::Path, path::PathBuf, sync::Arc, time::Duration};
use toolgate_wire::mcp::RequestId;

pub struct AgentState {
    pub share: Arc<Share>,
    pub(super) quotas: Lasting<Quotas>,
    pub(super) spent: Lasting<Spent>,
    pub(super) labels: Lasting<Labels>,
    pub(super) owed: Lasting<OwedOutputs>,
    pub(super) vouchers: Vouchers,
    pub(super) standing: Lasting<Standing>,
    pub(super) shells: Shells,
    /// Calls that outlive their request: on a stdio server, as a task, or on a stream that will be resumed.
    pub(super) running: OpenCalls,
    tables: Mutex<http::Extensions>,
}

impl AgentState {
    fn new(share: Arc<Share>, folder: &Path) -> Self {
        let (vouchers, shells, running, tables) = Default::default();
        Self {
            share,
            quotas: Lasting::new(folder, "quotas"),
            spent: Lasting::new(folder, "budgets"),
            labels: Lasting::new(folder, "labels"),
            owed: Lasting::new(folder, "owed"),
            standing: Lasting::new(folder, "approvals"),
            vouchers,
            shells,
            running,
            tables,
        }
    }

    pub(super) fn stored(&self) -> [&dyn Stored; 5] {
        [&self.labels, &self.standing, &self.quotas, &self.spent, &self.owed]
    }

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
pub struct Agents {
    all: Mutex<HashMap<AgentKey, Arc<AgentState>>>,
    resources: Arc<Resources>,
    root: PathBuf,
}

impl Agents {
    /// Blocks.
    pub fn open(root: PathBuf, rules: &Snapshot, resources: Arc<Resources>) -> anyhow::Result<Self> {
        let agents = Self { all: Mutex::default(), resources, root };
        let known =
            rules.records.orgs.values().flat_map(|org| org.agents.values()).chain([&*ANONYMOUS]).map(AgentKey::of);
        let stored: HashMap<_, _> = known.map(|key| (agents.folder(&key), key)).filter(|(it, _)| it.exists()).collect();
        lasting::remove_all_but(&agents.root, &stored.keys().cloned().collect());
        stored.into_values().try_for_each(|key| agents.of(key).stored().iter().try_for_each(|it| it.load()))?;
        Ok(agents)
    }

    fn folder(&self, agent: &AgentKey) -> PathBuf {
        let (org, id, created_at) = agent.parts();
        lasting::folder_of(&self.root, &[org, id, &created_at.as_nanosecond().to_string()])
    }

    pub fn of(&self, agent: AgentKey) -> Arc<AgentState> {
        let new = |agent: &AgentKey| Arc::new(AgentState::new(self.resources.share(), &self.folder(agent)));
        self.all.lock().entry(agent).or_insert_with_key(new).clone()
    }

    pub fn all(&self) -> Vec<Arc<AgentState>> {
        self.all.lock().values().cloned().collect()
    }

    /// Those of one org that have not been removed.
    pub fn in_org(&self, rules: &Snapshot, org: &str) -> Vec<(AgentKey, Arc<AgentState>)> {
        let all = self.all.lock();
        let theirs = all.iter().filter(|(key, _)| key.org() == org && key.exists_in(rules));
        theirs.map(|(key, state)| (key.clone(), state.clone())).collect()
    }

    /// Blocks. `rules` is called under the lock, so that it knows every agent in the table that still exists.
    pub fn sweep(&self, rules: impl Fn() -> Arc<Snapshot>, patience: Duration) {
        let mut all = self.all.lock();
        let (now, states) = (rules(), all.iter().map(|(key, state)| (key.clone(), state.clone())).collect::<Vec<_>>());
        all.retain(|key, _| key.exists_in(&now));
        drop(all);
        for (key, state) in states {
            state.running.give_up(patience);
            if !key.exists_in(&now) {
                drop(std::fs::remove_dir_all(self.folder(&key)));
                continue;
            }
            // Under each table's lock, for the same reason.
            let is_live = |run: &str| rules().org(key.org()).is_some_and(|org| org.records.tokens.get(run).is_some());
            state.labels.edit_if(|labels| labels.forget_ended(is_live));
            state.spent.edit_if(|spent| spent.forget_ended(is_live));
        }
    }
}
