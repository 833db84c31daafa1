//! The one gate. A surface parses bytes and renders outcomes, and everything between happens here.
//!
//! `decide` gives the verdict on a whole request. `judge` acts on it: approvals, then quotas. The `Permit` that comes
//! out is the only way to `egress/`, and writes the records.

mod agents;
mod approvals;
mod budgets;
mod carrying_on;
mod decide;
mod explain;
mod judge;
mod labels;
mod lasting;
mod leaks;
mod legacy;
mod marks;
mod naming;
mod open_calls;
mod owed;
mod permit;
mod pins;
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
pub use budgets::Meter;
pub use decide::Protocol;
pub use judge::Refused;
pub use leaks::LeakCheck;
pub use legacy::LegacyStream;
pub use permit::Permit;
pub use record::Finished;
pub use replies::Replies;
pub use request::{Call, Destination, HttpTarget, Tool};

use crate::error::{Failure, Refusal};
use crate::identity::{self, AgentKey, Caller};
use crate::limits::{Resources, Share};
use crate::state::{OrgSnapshot, Snapshot, State};
use crate::{audit, audit::Audit, config::LiveConfig, telemetry::metrics::Metrics};
use decide::Facts;
use lasting::Stored;
use std::{sync::Arc, time::Duration};
use tokio::sync::{mpsc, watch};
use toolgate_api::{Agent, Event, LeakMode, Mode, Surface};
use toolgate_wire::mcp::{self, RequestId};

/// A cancellation is a few words, so no larger message is searched for one.
const MAX_CANCEL: usize = 64 << 10;
/// With the time that a write takes, a crash loses at most a second of counts.
const SWEEP_EVERY: Duration = Duration::from_millis(700);
/// Past this, spans are dropped.
const MAX_QUEUED_SPANS: usize = 4096;

const CANNOT_SAVE: &str =
    "quotas, budgets, standing approvals and pins cannot be stored, so a restart would undo changes";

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
    pins: pins::Pins,
    /// Sent when a run gets a label.
    labelled: watch::Sender<()>,
    finished: mpsc::Sender<Finished>,
}

/// What the gate has for the exporters.
pub struct Feeds {
    /// Each call that starts to wait, while a webhook is set.
    pub announcements: mpsc::Receiver<Announcement>,
    /// Each call and each request to a model, while a collector is set.
    pub finished: mpsc::Receiver<Finished>,
}

impl Gate {
    /// Blocks.
    pub fn open(
        state: Arc<State>,
        config: LiveConfig,
        audit: Audit,
        metrics: Arc<Metrics>,
        resources: Arc<Resources>,
    ) -> anyhow::Result<(Arc<Self>, Feeds)> {
        let (approvals, announcements) = Approvals::new(metrics.clone());
        let (rules, folder) = (state.snapshot(), config.get().state_dir.clone());
        let agents = agents::Agents::open(folder.join("agents"), &rules, resources)?;
        let pins = pins::Pins::open(folder.join("pins"), &rules)?;
        let ((hints, legacy_streams, unmarked, labelled), (finished, spans)) =
            (Default::default(), mpsc::channel(MAX_QUEUED_SPANS));
        let gate = Self {
            approvals,
            state,
            config,
            audit,
            metrics,
            agents,
            hints,
            legacy_streams,
            unmarked,
            pins,
            labelled,
            finished,
        };
        let gate = Arc::new(gate);
        gate.recover_open_calls();
        Ok((gate, Feeds { announcements, finished: spans }))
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
            org.leaks == LeakMode::Refuse
                || org.has_pins
                || (org.mode == Mode::Enforce && org.rulebook.could_refuse(&caller.agent.id))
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

    /// Wakes whenever the rules, the agents, a label or the config have changed.
    pub fn changes(&self) -> Changes {
        Changes(self.state.changes(), self.config.reloads(), self.labelled.subscribe())
    }

    /// Marks calls that run for long, stores what has changed, and forgets agents, runs and calls that have ended.
    pub async fn keep_house(self: Arc<Self>) {
        let sweep = async {
            let mut was_failing = false;
            loop {
                tokio::time::sleep(SWEEP_EVERY).await;
                let gate = self.clone();
                let swept = tokio::task::spawn_blocking(move || {
                    gate.agents.sweep(|| gate.state.snapshot(), gate.config.get().timeouts.upstream_idle);
                    gate.pins.sweep(|| gate.state.snapshot());
                    gate.save()
                });
                let failure = swept.await.map_err(Into::into).flatten().err();
                failure.iter().filter(|_| !was_failing).for_each(|cause| log::error!("{CANNOT_SAVE}: {cause}"));
                was_failing = failure.is_some();
            }
        };
        tokio::join!(sweep, self.mark_long_calls());
    }

    /// Blocks. Stores all that it can of what must survive a restart.
    pub fn save(&self) -> std::io::Result<()> {
        let (agents, pins) = (self.agents.all(), self.pins.all());
        let all = agents.iter().flat_map(|agent| agent.stored()).chain(pins.iter().map(|pins| &**pins as &dyn Stored));
        all.filter_map(|value| value.save().err()).last().map_or(Ok(()), Err)
    }

    /// Blocks. Ends the trail, once the daemon has stopped serving.
    pub fn close(&self) {
        self.save().unwrap_or_else(|cause| log::error!("{CANNOT_SAVE}: {cause}"));
        self.audit.close(self.leave_open_calls());
    }

    fn with_facts<T>(&self, rules: &Snapshot, agent: &Agent, to: &Destination, work: impl FnOnce(Facts) -> T) -> T {
        let hints = |url: &str, tool: &str| self.hints.get(&agent.org, url, tool);
        work(Facts {
            agent,
            last_cd: None,
            labels: &[],
            unpinned: &|server, tool, is_direct| self.pins.objection(rules, &agent.org, server, tool, is_direct),
            records_arguments: false,
            names_only: false,
            serves_anonymous: self.serves_anonymous(rules),
            streams: &to.url().and_then(|url| self.legacy_streams.paths_behind(&agent.org, url)).unwrap_or_default(),
            hints: (!self.hints.is_empty()).then_some(&hints),
            approved: &|_, _| false,
        })
    }
}

pub struct Changes(watch::Receiver<u64>, watch::Receiver<()>, watch::Receiver<()>);

impl Changes {
    pub async fn next(&mut self) {
        tokio::select! {
            Ok(()) = self.0.changed() => {}
            Ok(()) = self.1.changed() => {}
            Ok(()) = self.2.changed() => {}
            else => std::future::pending().await,
        }
    }
}
