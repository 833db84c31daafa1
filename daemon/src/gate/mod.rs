//! The one gate. A surface parses bytes and renders outcomes, and everything between happens here.
//!
//! `decide` gives the verdict on a whole request. `judge` acts on it: approvals, then quotas. The `Permit` that comes
//! out is the only way to `egress/`, and writes the records.

mod agents;
mod approvals;
mod carrying_on;
mod decide;
mod explain;
mod judge;
mod leaks;
mod legacy;
mod marks;
mod naming;
mod open_calls;
mod permit;
mod quota;
mod record;
mod replies;
mod request;
mod secrets;
mod shells;
mod standing;
#[cfg(test)]
mod tests;
mod vouchers;

pub use agents::AgentState;
pub use approvals::{Announcement, AnswerError, Approvals};
pub use decide::Protocol;
pub use judge::Refused;
pub use leaks::LeakCheck;
pub use legacy::LegacyStream;
pub use permit::Permit;
pub use replies::Replies;
pub use request::{Call, Destination, HttpTarget, Tool};

use crate::error::{Failure, Refusal};
use crate::identity::{self, AgentKey, Caller};
use crate::limits::{Resources, Share};
use crate::state::{OrgSnapshot, Snapshot, State};
use crate::{audit, audit::Audit, config::LiveConfig, telemetry::metrics::Metrics};
use decide::Facts;
use std::{sync::Arc, time::Duration};
use tokio::sync::{mpsc, watch};
use toolgate_api::{Agent, Event, LeakMode, Mode, Surface};
use toolgate_wire::mcp::{self, RequestId};

/// A cancellation is a few words, so no larger message is searched for one.
const MAX_CANCEL: usize = 64 << 10;
const SWEEP_EVERY: Duration = Duration::from_secs(1);

pub struct Gate {
    pub approvals: Approvals,
    state: Arc<State>,
    config: LiveConfig,
    audit: Audit,
    pub metrics: Arc<Metrics>,
    agents: agents::Agents,
    hints: replies::KnownHints,
    legacy_streams: legacy::Streams,
    unmarked: marks::Unmarked,
}

impl Gate {
    /// The receiver hears of each call that starts to wait, while a webhook is set.
    pub fn new(
        state: Arc<State>,
        config: LiveConfig,
        audit: Audit,
        metrics: Arc<Metrics>,
        resources: Arc<Resources>,
    ) -> (Arc<Self>, mpsc::Receiver<Announcement>) {
        let (approvals, announcements) = Approvals::new(metrics.clone());
        let (agents, (hints, legacy_streams, unmarked)) = (agents::Agents::new(resources), Default::default());
        let gate = Arc::new(Self { approvals, state, config, audit, metrics, agents, hints, legacy_streams, unmarked });
        gate.recover_open_calls();
        (gate, announcements)
    }

    /// For a request with no calls, or whose body has not been read yet. A refusal is already in the audit trail.
    pub fn admit(self: &Arc<Self>, caller: &Caller, to: Destination) -> Result<Permit, Failure> {
        Permit::new(self, caller, to).with_own_record().admit()
    }

    /// All of the calls or none. A refusal is already in the audit trail. Dropping the future withdraws what waits.
    pub async fn judge(
        self: &Arc<Self>,
        caller: &Caller,
        to: Destination,
        calls: Vec<Call>,
    ) -> Result<Permit, Refused> {
        Permit::new(self, caller, to).carry(calls).await
    }

    /// The rules in force, for [`Self::observe`].
    pub fn rules(&self) -> Arc<Snapshot> {
        self.state.snapshot()
    }

    /// For a model's call that has passed unheld: it is recorded under the rules that let it pass.
    pub async fn observe(self: &Arc<Self>, rules: Arc<Snapshot>, caller: &Caller, to: Destination, call: Call) {
        let judged = Permit::new(self, caller, to).carry_under(Some(rules), vec![call]).await;
        judged.into_iter().for_each(Permit::complete);
    }

    /// Records a request that ended before it came to be judged.
    pub fn turned_away(self: &Arc<Self>, caller: Option<&Caller>, to: &Destination, failure: &Failure) {
        self.count_limit(failure.clone());
        record::Record::of_request(self, caller, to, self.state.snapshot().revision).end(failure);
    }

    /// Withdraws the waiting calls that a client's message cancels. Returns the ids that it names, if any call waits.
    pub fn note_message(
        &self,
        caller: &Caller,
        to: &Destination,
        session: Option<&http::HeaderValue>,
        message: &[u8],
    ) -> Vec<RequestId> {
        let may_cancel = message.len() <= MAX_CANCEL && self.metrics.pending_approvals.get() > 0;
        let ids = if may_cancel { mcp::cancelled(message) } else { Vec::new() };
        ids.iter().for_each(|id| self.approvals.cancel(&caller.key(), &id.within(&to.session_key(session))));
        ids
    }

    pub fn count_limit(&self, mut failure: Failure) -> Failure {
        failure.take_limit().into_iter().for_each(|key| self.metrics.limit_hit(key));
        failure
    }

    /// Whether this agent may act at all.
    pub fn check_agent(&self, agent: &Agent) -> Result<(), Refusal> {
        let snapshot = self.state.snapshot();
        decide::admit(&snapshot, agent, self.serves_anonymous(&snapshot)).map(drop)
    }

    pub fn serves_anonymous(&self, snapshot: &Snapshot) -> bool {
        identity::serves_anonymous(self.config.get().proxy.anonymous, snapshot)
    }

    /// What a permit would say, for a CONNECT: one that is intercepted needs none, since its requests get their own.
    pub fn protocol(&self, caller: &Caller, to: &Destination) -> Protocol {
        let snapshot = self.state.snapshot();
        self.with_facts(&snapshot, &caller.agent, to, |facts| decide::decide(&snapshot, &facts, to, &[]).protocol)
    }

    /// Whether a tool list shows this tool to the caller.
    pub fn offers(&self, caller: &Caller, to: &Destination, tool: &Tool) -> bool {
        let snapshot = self.state.snapshot();
        let offers = |org| self.with_facts(&snapshot, &caller.agent, to, |it| decide::offers(org, &it, to, tool));
        snapshot.org(&caller.agent.org).is_some_and(offers)
    }

    /// False only if every call of this caller on this surface would be let through as it is.
    pub fn could_refuse(snapshot: &Snapshot, caller: &Caller, surface: Surface) -> bool {
        let by_policy = |org: &OrgSnapshot| {
            org.leaks == LeakMode::Refuse || (org.mode == Mode::Enforce && org.rulebook.could_refuse(&caller.agent.id))
        };
        snapshot.guard.covers(surface) || snapshot.org(&caller.agent.org).is_none_or(by_policy)
    }

    pub fn agent(&self, caller: &Caller) -> Arc<AgentState> {
        self.agents.of(caller.key())
    }

    pub fn share_of(&self, agent: AgentKey) -> Arc<Share> {
        self.agents.of(agent).share.clone()
    }

    /// Says in the trail that a model's answer passed without being read to its end.
    pub fn lost_track(&self, caller: &Caller, why: &Failure) {
        let reason = format!("a model's answer passed unread, so its calls may be missing: {}", why.recorded());
        let (org, agent) = (Some(caller.agent.org.clone()), Some(caller.agent.id.clone()));
        self.audit.record(Event { org, agent, ..audit::gap(0, &reason) });
    }

    /// Wakes whenever the rules, the agents or the config have changed.
    pub fn changes(&self) -> Changes {
        Changes(self.state.changes(), self.config.reloads())
    }

    /// Marks calls that run for long, and forgets agents that were removed and calls whose outcome nobody reports.
    pub async fn keep_house(self: Arc<Self>) {
        let sweep = async {
            loop {
                tokio::time::sleep(SWEEP_EVERY).await;
                self.agents.sweep(|| self.state.snapshot(), self.config.get().timeouts.upstream_idle);
            }
        };
        tokio::join!(sweep, self.mark_long_calls());
    }

    /// Blocks. Ends the trail, once the daemon has stopped serving.
    pub fn close(&self) {
        self.audit.close(self.leave_open_calls());
    }

    fn with_facts<T>(&self, rules: &Snapshot, agent: &Agent, to: &Destination, work: impl FnOnce(Facts) -> T) -> T {
        let hints = |url: &str, tool: &str| self.hints.get(&agent.org, url, tool);
        work(Facts {
            agent,
            last_cd: None,
            records_arguments: false,
            names_only: false,
            serves_anonymous: self.serves_anonymous(rules),
            streams: &to.url().and_then(|url| self.legacy_streams.paths_behind(&agent.org, url)).unwrap_or_default(),
            hints: (!self.hints.is_empty()).then_some(&hints),
            approved: &|_, _| false,
        })
    }
}

pub struct Changes(watch::Receiver<u64>, watch::Receiver<()>);

impl Changes {
    pub async fn next(&mut self) {
        tokio::select! {
            Ok(()) = self.0.changed() => {}
            Ok(()) = self.1.changed() => {}
            else => std::future::pending().await,
        }
    }
}
