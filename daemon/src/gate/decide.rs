//! The verdict on a whole request under one snapshot. Pure: it has no clock, lock or I/O.

use super::request::{Call, Destination, Tool};
use super::{leaks, naming};
use crate::error::{Failure, Ground, Refusal};
use crate::state::{OrgSnapshot, Snapshot};
use serde_json::Value;
use std::fmt;
use toolgate_api::{
    ANONYMOUS_AGENT, Action, Agent, Callee, GuardMatch, Hints, HostAction, Label, LeakMode, Mode, PinState,
    RecordedPart, Surface,
};
use toolgate_policy::{Actor, Details, Doubt, Limit, RequestLine, ToolCall, Workplace};
use toolgate_wire::{json::Checked, model::Api};

/// All that a decision needs beside the rules and the request.
pub struct Facts<'a> {
    /// With the workspace and home of the token that it came with.
    pub agent: &'a Agent,
    /// Where an earlier call's `cd` may have left its shell.
    pub last_cd: Option<&'a str>,
    pub labels: &'a [Label],
    /// What a pinned server's tool has become. The flag is for a call that is known to go to that server.
    pub unpinned: &'a dyn Fn(&str, &str, bool) -> Option<PinState>,
    /// Whether the trail may hold arguments, and so a refusal's quote.
    pub records_arguments: bool,
    /// For a question that gives no arguments, on which no condition holds.
    pub names_only: bool,
    pub serves_anonymous: bool,
    /// The paths of the legacy SSE streams that named the destination as their endpoint.
    pub streams: &'a [String],
    /// `None` while no trusted server has been seen to list a tool.
    pub hints: Option<Listed<'a>>,
    /// For each call, the `ask` rules that an admin has satisfied.
    pub approved: &'a dyn Fn(usize, &str) -> bool,
}

/// A tool's annotations, by its server's URL and its name.
pub type Listed<'a> = &'a dyn Fn(&str, &str) -> Option<Hints>;

#[derive(Debug, Default)]
pub struct Decision {
    /// Why nothing may go there, whatever the calls: the agent itself, or a host rule.
    pub refusal: Option<Refusal>,
    pub host_rule: Option<String>,
    pub host_rule_has_condition: bool,
    /// The host rule's refusal that monitor mode passed over.
    pub waived: Option<Refusal>,
    pub protocol: Protocol,
    pub monitors: bool,
    pub calls: Vec<CallDecision>,
}

/// What the destination is taken to speak. A body that holds MCP or A2A is judged on any but a tunnel.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Protocol {
    /// A `--tunnel` rule says not to look inside.
    Tunnel,
    Model(Api),
    #[default]
    Other,
}

#[derive(Debug)]
pub struct CallDecision {
    pub callee: Callee,
    /// What the rules saw. Empty if the call was refused before any did.
    pub names: Vec<String>,
    pub hints: Hints,
    /// What the tool rules said, whatever came of it.
    pub action: Action,
    pub rule: Option<String>,
    pub by_condition: bool,
    /// Whether the verdict rests on something that could not be read.
    pub by_unknown: bool,
    /// Each rule that asks about one of its parts, or counts it.
    pub demands: Vec<Demand>,
    pub parts: Vec<RecordedPart>,
    /// The labels that it gives its run, if it passes.
    pub marks: Vec<String>,
    /// What the leak check found in its arguments.
    pub leak: Option<String>,
    /// They hold a key, so no record may quote them.
    pub holds_key: bool,
    /// Where it leaves the agent's shell, if it runs.
    pub last_cd: Option<String>,
    /// The tool rule's refusal that monitor mode passed over.
    pub waived: Option<Refusal>,
    pub next: Next,
}

#[derive(Clone, Debug)]
pub struct Demand {
    pub rule: String,
    pub by_condition: bool,
    /// `None` for an ask.
    pub limit: Option<Limit>,
    /// The part that met the rule. It may hold a secret.
    pub quote: Option<String>,
    pub doubt: Option<Doubt>,
    /// Which label of the run the rule waited for, as a sentence.
    pub after: String,
    /// The call in a script that the part is in, which may come by again when the script runs.
    pub scripted: Option<(Callee, Value)>,
}

#[derive(Debug)]
pub enum Next {
    /// Once its quotas are charged.
    Run,
    /// An admin must satisfy its `ask` rules first.
    Ask,
    Refuse(Failure),
}

pub fn decide(rules: &Snapshot, facts: &Facts<'_>, to: &Destination, calls: &[Call]) -> Decision {
    match admit(rules, facts.agent, facts.serves_anonymous) {
        Ok(org) => decide_in(rules, org, facts, to, calls),
        Err(refusal) => {
            let org = rules.org(&facts.agent.org);
            let calls = calls.iter().map(|call| unjudged(org, facts, to, &call.tool)).collect();
            Decision { refusal: Some(refusal), calls, ..Decision::default() }
        }
    }
}

/// For an agent that may act.
pub fn decide_in(rules: &Snapshot, org: &OrgSnapshot, facts: &Facts<'_>, to: &Destination, calls: &[Call]) -> Decision {
    let mut decision = decide_host(org, facts, to);
    // It is asked for before the body is read, and so before any call is known.
    if calls.is_empty() && decision.protocol == Protocol::Other {
        decision.protocol = protocol(org, facts, to);
    }
    let one = |(at, call): (usize, &Call)| {
        let arguments = || call.arguments.compact();
        let leak =
            (org.leaks != LeakMode::Off).then(|| leaks::in_call(rules, (&facts.agent.org, org), arguments())).flatten();
        let holds_key = leak.is_some()
            || (!rules.keyring.is_empty() && !rules.keyring.scanner.find_secrets(arguments().as_bytes()).is_empty());
        let facts = &Facts { records_arguments: facts.records_arguments && !holds_key, ..*facts };
        let mut decided = CallDecision { holds_key, ..decide_tool(org, facts, to, call) };
        if let Some((name, refusal)) = leak {
            decided.leak = Some(name);
            // No admin is asked about it, and no approval shows the key.
            if let (Some(refusal), Next::Run | Next::Ask) = (refusal, &decided.next) {
                decided.next = Next::Refuse(refusal.into());
            }
        }
        if matches!(decided.next, Next::Ask) && decided.asks().all(|ask| (facts.approved)(at, &ask.rule)) {
            decided.next = Next::Run;
        }
        // The guard reads the final arguments, and an approval may still edit them.
        let name = decided.names.first().map_or("", String::as_str);
        if let Next::Run = decided.next
            && let Err(refusal) = guard(rules, decided.callee.surface(), name, &call.arguments)
        {
            decided.next = Next::Refuse(refusal.into());
        }
        decided
    };
    decision.calls = calls.iter().enumerate().map(one).collect();
    decision
}

/// The org of an agent that may act. One that was removed is not the one that now has its name.
pub fn admit<'a>(rules: &'a Snapshot, agent: &Agent, serves_anonymous: bool) -> Result<&'a OrgSnapshot, Refusal> {
    let Agent { id, org, created_at, .. } = agent;
    let stored = rules.agent(org, id).filter(|stored| stored.created_at == *created_at);
    if stored.is_some_and(|stored| stored.frozen) {
        let message = format!("The agent '{id}' is frozen; `toolgatectl agent thaw {id}` undoes that.");
        return Err(Refusal::new(Ground::Policy, message));
    }
    let is_served = stored.is_some() || (serves_anonymous && id == ANONYMOUS_AGENT);
    let gone = || Refusal::new(Ground::Identity, format!("Toolgate no longer serves the agent '{id}'."));
    rules.org(org).filter(|_| is_served).ok_or_else(gone)
}

fn decide_host(org: &OrgSnapshot, facts: &Facts<'_>, to: &Destination) -> Decision {
    let monitors = org.mode == Mode::Monitor;
    let mut decision = Decision { monitors, ..Decision::default() };
    let Some(host) = to.host() else { return decision };
    let request = to.url().map(|url| RequestLine { method: url.method.as_str(), path: url.path.path() });
    let Some(rule) = org.rulebook.host_rule(&facts.agent.id, host, request, facts.labels) else { return decision };
    match rule.action {
        HostAction::Allow => {}
        HostAction::Tunnel => decision.protocol = Protocol::Tunnel,
        HostAction::Deny => {
            let (name, advice) = (&rule.name, "An admin can change that with `toolgatectl host`.");
            // Not by its path, which may be one of a call's arguments.
            let what = match request.filter(|_| !rule.when.is_empty()) {
                Some(RequestLine { method, .. }) => format!("This {method} request to {host}"),
                None => host.to_string(),
            };
            let message = format!(
                "{what} is denied by Toolgate host rule '{name}'.{} {advice}",
                since(&rule.when.after, facts.labels)
            );
            let refusal = Some(Refusal::new(Ground::Policy, message).by_rule(name));
            *if monitors { &mut decision.waived } else { &mut decision.refusal } = refusal;
        }
    }
    Decision { host_rule: Some(rule.name.clone()), host_rule_has_condition: !rule.when.is_empty(), ..decision }
}

/// By the registry, then by the path. An entry speaks only for its own URL, never for a model's API below it.
fn protocol(org: &OrgSnapshot, facts: &Facts<'_>, to: &Destination) -> Protocol {
    let Destination::Http(url) = to else { return Protocol::Other };
    let is_registered =
        || naming::server_at(org, facts, url).is_some() || org.rulebook.is_peer_url(&url.host, url.path.path());
    Api::of_path(url.path.path()).filter(|_| !is_registered()).map_or(Protocol::Other, Protocol::Model)
}

/// Whether a list shows a tool: it does if some call of it could get past the tool rules.
pub fn offers(org: &OrgSnapshot, facts: &Facts<'_>, to: &Destination, tool: &Tool) -> bool {
    let CallDecision { callee, next, .. } = unjudged(Some(org), facts, to, tool);
    let may_pass = || org.rulebook.offers(&facts.agent.id, &callee, naming::hints(org, facts.hints, &callee));
    matches!(next, Next::Run) && (org.mode == Mode::Monitor || may_pass())
}

/// The tool rules alone.
fn decide_tool(org: &OrgSnapshot, facts: &Facts<'_>, to: &Destination, call: &Call) -> CallDecision {
    let unjudged = unjudged(Some(org), facts, to, &call.tool);
    if let Next::Refuse(_) = unjudged.next {
        return unjudged;
    }
    let (callee, hints) = (&unjudged.callee, naming::hints(org, facts.hints, &unjudged.callee));
    let Agent { id, workspace, home, .. } = facts.agent;
    let workplace = Workplace { workspace: workspace.as_deref(), home: home.as_deref(), last_cd: facts.last_cd };
    let arguments = Arguments { org, facts, checked: &call.arguments };
    let details = (!facts.names_only).then_some(&arguments as &dyn Details);
    // Monitor mode is for finding out which rules to write, so it reads what no rule asks for yet.
    let wants_parts = org.mode == Mode::Monitor;
    let (actor, asked) =
        (Actor { id, workplace, labels: facts.labels }, ToolCall { callee, hints, details, wants_parts });
    let ruling = org.rulebook.judge(&actor, &asked);
    let passes = ruling.action != Action::Deny || org.mode == Mode::Monitor;
    let marks = if passes { org.rulebook.marks(&actor, &asked) } else { Vec::new() };

    let (rule, by_condition) = (ruling.rule.map(|policy| policy.name.clone()), ruling.is_conditional());
    let refusal = |verb: &str| {
        let after = ruling.rule.map(|rule| since(&rule.when.after, facts.labels)).unwrap_or_default();
        let (tool, name) = (shown(callee, &ruling.names), rule.as_deref().unwrap_or_default());
        let message = format!("The call to {tool} was {verb} by Toolgate policy '{name}'.{after}");
        let refusal = Refusal { by_condition, ..Refusal::new(Ground::Policy, message).by_rule(name) };
        with_part(refusal, ruling.quote.as_deref(), ruling.doubt, facts.records_arguments)
    };
    let (next, waived) = match (ruling.action, org.mode) {
        (Action::Allow | Action::Watch, _) => (Next::Run, None),
        (Action::Ask, Mode::Enforce) => (Next::Ask, None),
        (Action::Deny, Mode::Enforce) => (Next::Refuse(refusal("denied").into()), None),
        (Action::Ask, Mode::Monitor) => (Next::Run, Some(refusal("held for approval"))),
        (Action::Deny, Mode::Monitor) => (Next::Run, Some(refusal("denied"))),
    };
    let changed = org.has_pins.then(|| changed_tool(facts, callee, &ruling.names)).flatten();
    let next = changed.filter(|_| passes).map_or(next, |refusal| Next::Refuse(refusal.into()));
    let demands = ruling.demands.into_iter().map(|toolgate_policy::Demand { rule, limit, quote, doubt, scripted }| {
        let after = since(&rule.when.after, facts.labels);
        Demand { rule: rule.name.clone(), by_condition: !rule.when.is_empty(), limit, quote, doubt, after, scripted }
    });
    CallDecision {
        names: ruling.names,
        hints,
        action: ruling.action,
        rule,
        by_condition,
        by_unknown: ruling.doubt.is_some(),
        demands: demands.collect(),
        parts: ruling.parts,
        marks,
        last_cd: ruling.last_cd,
        waived,
        next,
        ..unjudged
    }
}

/// Names the call that set the label which a rule waited for.
fn since(after: &[String], labels: &[Label]) -> String {
    match toolgate_policy::label_meeting(after, labels) {
        Some(Label { name, call, time }) if !call.is_empty() => {
            let call = call[..call.floor_char_boundary(200)].escape_debug();
            format!(" This run has had the label '{name}' since its call to {call} at {time:.0}.")
        }
        _ => String::new(),
    }
}

/// A model's call is known by the names that an agent gives a server's tools.
fn changed_tool(facts: &Facts<'_>, callee: &Callee, names: &[String]) -> Option<Refusal> {
    let objection = |(server, tool), is_direct| Some((server, (facts.unpinned)(server, tool, is_direct)?));
    let direct = match callee {
        Callee::Mcp { tool, server: Some(server), .. } => objection((server.as_str(), tool.as_str()), true),
        _ => None,
    };
    let mut spelled = names.iter().filter_map(|name| name.strip_prefix("mcp:")?.split_once(':'));
    let (server, state) = direct.or_else(|| spelled.find_map(|name| objection(name, false)))?;
    let how = if state == PinState::New { "is new" } else { "has changed" };
    let message = format!(
        "The tool {} {how} since the server '{server}' was pinned. An admin can review it with `toolgatectl server tools {server}`.",
        shown(callee, names)
    );
    Some(Refusal::new(Ground::Policy, message).by_rule(format!("pin:{server}")))
}

/// Tells the agent which part was refused, and how to write it so that it can be read.
pub fn with_part(refusal: Refusal, quote: Option<&str>, doubt: Option<Doubt>, records_arguments: bool) -> Refusal {
    let advice = doubt.map(|doubt| format!(" {}", doubt.advice())).unwrap_or_default();
    let unquoted = format!("{}{advice}", refusal.message);
    let Some(quote) = quote else { return Refusal { message: unquoted, ..refusal } };
    let message = format!("{} The part: `{}`.{advice}", refusal.message, quote.replace(char::is_control, " "));
    Refusal { message, recorded: (!records_arguments).then(|| unquoted.into()), ..refusal }
}

/// A call's arguments. Their tree is built only if a rule looks at them.
pub struct Arguments<'a> {
    pub org: &'a OrgSnapshot,
    pub facts: &'a Facts<'a>,
    pub checked: &'a Checked,
}

impl Details for Arguments<'_> {
    fn arguments(&self) -> &Value {
        self.checked.value()
    }

    fn has_rounded_number(&self) -> bool {
        self.checked.may_be_rounded()
    }

    fn hints_of(&self, callee: &Callee) -> Hints {
        naming::hints(self.org, self.facts.hints, callee)
    }
}

/// A call that has its name, and that no rule has seen.
fn unjudged(org: Option<&OrgSnapshot>, facts: &Facts<'_>, to: &Destination, tool: &Tool) -> CallDecision {
    let mut callee = naming::callee(org, facts, to, tool);
    let named = naming::check_length(&mut callee).and(org.map_or(Ok(()), |org| naming::check_entry(org, to, tool)));
    let next = named.map_or_else(Next::Refuse, |()| Next::Run);
    CallDecision {
        callee,
        names: vec![],
        hints: Hints::default(),
        action: Action::Allow,
        rule: None,
        by_condition: false,
        by_unknown: false,
        demands: vec![],
        parts: vec![],
        marks: vec![],
        leak: None,
        holds_key: false,
        last_cd: None,
        waived: None,
        next,
    }
}

pub fn guard(rules: &Snapshot, surface: Surface, tool: &str, arguments: &Checked) -> Result<(), Refusal> {
    let found = rules.guard.check(surface, tool, || arguments.value(), arguments.compact());
    let Some(GuardMatch { rule_id, rule_name, message, .. }) = found else { return Ok(()) };
    // The rule may look for secrets. Only an admin's own reminder can ask for the matched text to be recorded.
    let is_default = rules.records.guard.rules.iter().any(|rule| rule.id == rule_id && rule.message.trim().is_empty());
    let recorded = is_default.then(|| format!("The call was blocked by the guard rule '{rule_name}'.").into());
    Err(Refusal { recorded, ..Refusal::new(Ground::Guard, message).by_rule(rule_id) })
}

impl CallDecision {
    pub fn asks(&self) -> impl Iterator<Item = &Demand> {
        self.demands.iter().filter(|demand| demand.limit.is_none())
    }

    /// The call's name in a message.
    pub fn shown(&self) -> String {
        shown(&self.callee, &self.names)
    }
}

/// Quoted, escaped and of bounded length, since an agent chose it.
fn shown(callee: &Callee, names: &[String]) -> String {
    // A send's first name is its host, which says less than a registered peer's name.
    let first = names.first().filter(|_| callee.surface() != Surface::A2a);
    let name = first.cloned().unwrap_or_else(|| callee.audit_name());
    format!("'{}'", name[..name.floor_char_boundary(200)].escape_debug())
}

/// For the debug log. It holds no argument, and no part of the URL but what an admin registered.
impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rule = |rule: &Option<String>| rule.as_ref().map_or("no rule".into(), |rule| format!("rule '{rule}'"));
        match (&self.refusal, &self.waived) {
            (Some(refusal), _) => write!(f, "refused: {}", refusal.message)?,
            (None, Some(_)) => write!(f, "only monitor mode passes over {}", rule(&self.host_rule))?,
            (None, None) => write!(f, "the host passes by {}, as {:?}", rule(&self.host_rule), self.protocol)?,
        }
        self.calls.iter().try_for_each(|call| {
            let next = match &call.next {
                Next::Run => "runs".into(),
                Next::Ask => "waits".into(),
                Next::Refuse(failure) => {
                    let ground = if failure.is_by_condition() { "a condition of " } else { "" };
                    format!("ends as {} by {ground}{}", failure.kind(), rule(&failure.rule().map(Into::into)))
                }
            };
            write!(f, "; {:?} gets {} from {}, and {next}", call.names, call.action, rule(&call.rule))
        })
    }
}
