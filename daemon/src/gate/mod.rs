//! The one gate. Every tool call on every surface passes `judge`: policy, then approval, then the guard, then quota.

mod approvals;
mod arguments;
mod hints;
mod hosts;
mod permit;
mod quota;
mod vouchers;

pub use crate::identity::Caller;
pub use approvals::{AnswerError, Approvals};
pub use hosts::Visit;
pub use permit::Permit;

use crate::state::{OrgSnapshot, Snapshot, State};
use crate::{audit::Audit, daemon::Settings, error::Refusal, limits, telemetry::metrics::Metrics};
use arc_swap::ArcSwap;
use arguments::Arguments;
use permit::Recorder;
use serde_json::Value;
use std::sync::Arc;
use toolgate_api::{Action, Agent, Callee, ErrorType, Event, GuardMatch, Hints, Mode, RecordKind, Surface};
use toolgate_policy::{HostPort, Limit};
use toolgate_wire::json::Checked;
use vouchers::Paid;

/// A permit keeps its names for as long as the call runs, outside the memory budget.
const MAX_NAME: usize = 1024;

/// A tool call, wherever it was found.
pub struct Call {
    pub callee: Callee,
    /// Free-form input is a string.
    pub arguments: Checked,
    /// Where it goes or, for a model's call, where it came from.
    pub target: Option<HostPort>,
    /// With it, a replay can tell which of a draft's registry entries the call went to.
    pub path: Option<String>,
}

pub struct Gate {
    pub approvals: Approvals,
    state: Arc<State>,
    settings: Arc<ArcSwap<Settings>>,
    recorder: Arc<Recorder>,
    quotas: quota::Quotas,
    vouchers: vouchers::Vouchers,
    hints: hints::KnownHints,
}

/// What the tool rules want done before a call may run.
enum Condition {
    None,
    Approval { rule: String },
    Quota { rule: String, limit: Limit },
}

impl Gate {
    pub fn new(state: Arc<State>, settings: Arc<ArcSwap<Settings>>, audit: Audit, metrics: Arc<Metrics>) -> Self {
        Self {
            approvals: Approvals::new(metrics.clone()),
            state,
            settings,
            recorder: Arc::new(Recorder { audit, metrics }),
            quotas: Default::default(),
            vouchers: Default::default(),
            hints: Default::default(),
        }
    }

    /// A refusal is already in the audit trail when this returns. Dropping the future withdraws a pending approval.
    pub async fn judge(&self, caller: &Caller, call: Call) -> Result<Permit, Refusal> {
        self.judge_under(self.state.snapshot(), caller, call).await
    }

    /// For an answer that passes unheld: its calls are recorded under the rules that let it pass.
    pub async fn judge_under(&self, snapshot: Arc<Snapshot>, caller: &Caller, call: Call) -> Result<Permit, Refusal> {
        let Call { mut callee, arguments, target, path } = call;
        let fits = check_names(&mut callee);
        let event = Event {
            kind: RecordKind::Call,
            surface: Some(callee.surface()),
            tool: Some(callee.audit_name()),
            host: target.as_ref().map(|target| target.host.to_string()),
            port: target.map(|target| target.port),
            path,
            ..Event::default()
        };
        let mut permit = Permit::open(&self.recorder, Some(caller), event);
        let mut arguments = Arguments::new(arguments);
        arguments.describe(permit.event(), self.records_arguments());
        permit.event().callee = Some(callee.clone());

        let decided = match fits {
            Ok(()) => self.decide(snapshot, caller, &callee, &mut arguments, &mut permit).await,
            too_long => too_long,
        };
        match decided {
            Ok(()) => {
                permit.arguments = arguments;
                Ok(permit)
            }
            Err(refusal) => {
                permit.refuse(&refusal);
                Err(refusal)
            }
        }
    }

    async fn decide(
        &self,
        mut snapshot: Arc<Snapshot>,
        caller: &Caller,
        callee: &Callee,
        arguments: &mut Arguments,
        permit: &mut Permit,
    ) -> Result<(), Refusal> {
        let mut condition = self.apply_policy(&snapshot, caller, callee, permit.event())?;
        let mut paid = Paid::default();
        if !matches!(condition, Condition::None) {
            paid = self.vouchers.redeem(&org_of(&snapshot, caller)?.rulebook, caller, callee, arguments);
        }

        if let Condition::Approval { rule } = &condition {
            if paid.approved_by.is_none() {
                let settings = self.settings.load_full();
                // Boxed, because few calls wait and every request carries this future.
                let approved = Box::pin(self.approvals.ask(&settings, caller, rule, permit.event(), arguments)).await?;
                if let Some(edit) = approved.arguments {
                    (*arguments, permit.edited) = (Arguments::new(edit), true);
                    arguments.describe(permit.event(), self.records_arguments());
                }
                paid.approved_by = Some(approved.actor);
                // The wait may have been long, and the rules of now decide.
                snapshot = self.state.snapshot();
                condition = self.apply_policy(&snapshot, caller, callee, permit.event())?;
            }
            let event = permit.event();
            event.reason = paid.approved_by.as_ref().map(|actor| format!("approved by {actor}"));
            event.actor.clone_from(&paid.approved_by);
        }

        let event = permit.event();
        check_guard(&snapshot, callee.surface(), event.names.first().map_or("", String::as_str), arguments)?;

        if let Condition::Quota { rule, limit } = condition {
            if paid.charged_to.as_ref() != Some(&rule) {
                let over = self.quotas.charge(caller, &rule, limit, tool_name(event)).err();
                event.over_limit = over.is_some();
                enforce(org_of(&snapshot, caller)?, event, over)?;
            }
            paid.charged_to = Some(rule);
        }
        self.vouchers.issue(caller, callee, arguments, paid);
        Ok(())
    }

    fn apply_policy(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        callee: &Callee,
        event: &mut Event,
    ) -> Result<Condition, Refusal> {
        event.revision = snapshot.revision;
        let org = self.admit(snapshot, caller)?;
        let hints = self.hints(org, &caller.agent.org, callee);
        let ruling = org.rulebook.rule_on(&caller.agent.id, callee, hints);
        event.names = ruling.names;
        event.hints = (hints != Hints::default()).then_some(hints);
        event.verdict = (ruling.action != Action::Allow).then_some(ruling.action);
        event.rule = ruling.rule.map(|policy| policy.name.clone());
        let Some(policy) = ruling.rule else { return Ok(Condition::None) };

        let rule = || policy.name.clone();
        let tool = tool_name(event);
        match (ruling.action, ruling.limit) {
            (Action::Allow, None) => Ok(Condition::None),
            (Action::Allow, Some(limit)) => Ok(Condition::Quota { rule: rule(), limit }),
            (Action::Ask, _) if org.mode == Mode::Enforce => Ok(Condition::Approval { rule: rule() }),
            (action, _) => {
                let verb = if action == Action::Ask { "held for approval" } else { "denied" };
                let message = format!("The call to {tool} was {verb} by Toolgate policy '{}'.", policy.name);
                enforce(org, event, Some(Refusal::new(ErrorType::PolicyDenied, message).by_rule(rule())))?;
                Ok(Condition::None)
            }
        }
    }

    /// What holds for calls and plain requests alike: the agent may act, and its record can be written.
    fn admit<'a>(&self, snapshot: &'a Snapshot, caller: &Caller) -> Result<&'a OrgSnapshot, Refusal> {
        snapshot.agent(&caller.agent.org, &caller.agent.id).map_or(Ok(()), |agent| check_thawed(agent))?;
        self.recorder.audit.admit().map_err(|cause| Refusal::new(ErrorType::Unavailable, cause.to_string()))?;
        org_of(snapshot, caller)
    }

    /// For a further hop of a call that already has its permit, such as a redirect.
    pub fn guard_again(&self, _: &Permit, surface: Surface, tool: &str, arguments: Value) -> Result<(), Refusal> {
        check_guard(&self.state.snapshot(), surface, tool, &Arguments::new(arguments))
    }

    /// Whether a tool list shows this tool to the caller.
    pub fn offers(&self, caller: &Caller, callee: &Callee) -> bool {
        let snapshot = self.state.snapshot();
        org_of(&snapshot, caller).is_ok_and(|org| {
            let hints = self.hints(org, &caller.agent.org, callee);
            org.mode == Mode::Monitor || org.rulebook.rule_on(&caller.agent.id, callee, hints).action != Action::Deny
        })
    }

    /// False only if every call of this caller on this surface would be let through as it is.
    pub fn could_refuse(snapshot: &Snapshot, caller: &Caller, surface: Surface) -> bool {
        let by_policy = |org: &OrgSnapshot| org.mode == Mode::Enforce && org.rulebook.could_refuse(&caller.agent.id);
        snapshot.guard.covers(surface) || snapshot.org(&caller.agent.org).is_none_or(by_policy)
    }

    fn records_arguments(&self) -> bool {
        self.settings.load().config.audit.arguments
    }
}

pub fn check_thawed(Agent { id, frozen, .. }: &Agent) -> Result<(), Refusal> {
    if *frozen {
        let message = format!("The agent '{id}' is frozen; `toolgatectl agent thaw {id}` undoes that.");
        return Err(Refusal::new(ErrorType::PolicyDenied, message));
    }
    Ok(())
}

/// Refuses a name past the limit, and cuts it for the record.
fn check_names(callee: &mut Callee) -> Result<(), Refusal> {
    let mut fits = Ok(());
    for name in callee.names_mut().filter(|name| name.len() > MAX_NAME) {
        *name = name[..name.floor_char_boundary(MAX_NAME)].into();
        fits = Err(Refusal::new(ErrorType::BadRequest, format!("A tool's name may have at most {MAX_NAME} bytes.")));
    }
    fits
}

fn org_of<'a>(snapshot: &'a Snapshot, caller: &Caller) -> Result<&'a OrgSnapshot, Refusal> {
    let removed = || Refusal::new(ErrorType::Authentication, "This agent's org was removed.");
    snapshot.org(&caller.agent.org).ok_or_else(removed)
}

/// In monitor mode, what a tool or host rule would refuse is only noted.
fn enforce(org: &OrgSnapshot, event: &mut Event, refusal: Option<Refusal>) -> Result<(), Refusal> {
    match refusal {
        Some(refusal) if org.mode == Mode::Enforce => return Err(refusal),
        Some(refusal) => (event.monitored, event.reason) = (true, Some(format!("monitor mode, or else: {refusal}"))),
        None => {}
    }
    Ok(())
}

fn check_guard(snapshot: &Snapshot, surface: Surface, tool: &str, arguments: &Arguments) -> Result<(), Refusal> {
    let (compact, value) = (arguments.compact(), || arguments.value());
    let found = limits::scan(compact.len() + tool.len(), || snapshot.guard.check(surface, tool, value, compact));
    let Some(GuardMatch { rule_id, rule_name, message, .. }) = found else { return Ok(()) };
    // The rule may look for secrets. Only an admin's own reminder can ask for the matched text to be recorded.
    let is_default =
        snapshot.records.guard.rules.iter().any(|rule| rule.id == rule_id && rule.message.trim().is_empty());
    let recorded = is_default.then(|| format!("The call was blocked by the guard rule '{rule_name}'.").into());
    Err(Refusal { recorded, ..Refusal::new(ErrorType::GuardBlocked, message).by_rule(rule_id) })
}

/// The call's first name, for a message: quoted, escaped and of bounded length, since an agent chose it.
fn tool_name(event: &Event) -> String {
    // A send's first name is its host, which says less than a registered peer's name.
    let first = event.names.first().filter(|_| event.surface != Some(Surface::A2a));
    let name = first.or(event.tool.as_ref()).map_or("", String::as_str);
    format!("'{}'", name[..name.floor_char_boundary(200)].escape_debug())
}
