//! The rules' answer to one call.

use super::Rulebook;
use super::contest::Stance;
use super::index::Trait;
use super::judge::{Judge, Judged};
use super::names::{self, Name};
use super::precedence::{self, Match};
use super::reading::{Details, Reading, Values, builtin};
use super::rule::{Rule, strictness};
use crate::Limit;
use crate::conditions::{Doubt, Workplace};
use serde_json::Value;
use toolgate_api::{Action, Callee, Hints, Label, Policy, RecordedPart};

/// Who calls, and from where.
#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub id: &'a str,
    pub workplace: Workplace<'a>,
    /// Those of its run.
    pub labels: &'a [Label],
}

impl<'a> Actor<'a> {
    /// With no workspace or home.
    pub fn named(id: &'a str) -> Self {
        Self { id, workplace: Workplace::default(), labels: &[] }
    }
}

#[derive(Clone, Copy)]
pub struct ToolCall<'a> {
    pub callee: &'a Callee,
    pub hints: Hints,
    /// With none, it is judged by its names alone.
    pub details: Option<&'a dyn Details>,
    /// Whether to read its parts for the record, even if no rule needs them.
    pub wants_parts: bool,
}

pub struct Ruling<'a> {
    pub action: Action,
    /// `None` when no rule matches, which allows.
    pub rule: Option<&'a Policy>,
    /// What the rules saw the call as.
    pub names: Vec<String>,
    /// The part that was refused, as the agent wrote it. It may hold a secret.
    pub quote: Option<String>,
    /// Set where the refusal rests on something unknown.
    pub doubt: Option<Doubt>,
    /// Unless the call is denied: each rule that asks about one of its parts, or that counts it.
    pub demands: Vec<Demand<'a>>,
    pub parts: Vec<RecordedPart>,
    /// Where the agent's next call starts if this one runs.
    pub last_cd: Option<String>,
}

impl Ruling<'_> {
    /// Whether the deciding rule has a condition.
    pub fn is_conditional(&self) -> bool {
        self.rule.is_some_and(|rule| !rule.when.is_empty())
    }
}

pub struct Demand<'a> {
    pub rule: &'a Policy,
    /// `None` for an ask.
    pub limit: Option<Limit>,
    /// The first part that met the rule.
    pub quote: Option<String>,
    pub doubt: Option<Doubt>,
    /// If that is in a script: the call that it is part of.
    pub scripted: Option<(Callee, Value)>,
}

/// One reading of a call, and the rules that decide it.
pub(super) enum Decision<'a, 'r> {
    ByName { names: Vec<Name>, winner: Option<Match<'a>> },
    ByParts { reading: Box<Reading<'r>>, judged: Vec<Judged<'a>> },
}

impl<'a> Decision<'a, '_> {
    /// The first of the strictest parts.
    pub fn deciding(&self) -> Option<&Judged<'a>> {
        let Self::ByParts { judged, .. } = self else { return None };
        judged.iter().rev().max_by_key(|part| part.weight())
    }

    pub fn winner(&self) -> Option<Match<'a>> {
        if let Self::ByName { winner, .. } = self { *winner } else { self.deciding()?.verdict.winner }
    }

    pub fn action(&self) -> Action {
        self.winner().map_or(Action::Allow, |winner| winner.rule.policy.action)
    }

    fn strictness(&self) -> u8 {
        strictness(self.action())
    }

    fn names(&self) -> &[Name] {
        match self {
            Self::ByName { names, .. } => names,
            Self::ByParts { reading, .. } => &reading.call.names,
        }
    }

    pub fn ruling(self, workplace: &Workplace) -> Ruling<'a> {
        let (action, rule) = (self.action(), self.winner().map(|winner| winner.rule));
        let (names, demands, parts) = (Vec::new(), Vec::new(), Vec::new());
        let policy = rule.map(|rule| &rule.policy);
        let mut ruling =
            Ruling { action, rule: policy, names, quote: None, doubt: None, demands, parts, last_cd: None };
        if let (Some(part), Self::ByParts { reading, .. }) =
            (self.deciding().filter(|_| action != Action::Allow), &self)
        {
            (ruling.quote, ruling.doubt) = (reading.text_of(part).map(Into::into), part.verdict.doubt);
        }
        let demand = |rule: &'a Rule| {
            let counts = action != Action::Deny && (rule.policy.action == Action::Ask || rule.limit.is_some());
            counts.then_some(Demand { rule: &rule.policy, limit: rule.limit, quote: None, doubt: None, scripted: None })
        };
        let (reading, judged) = match self {
            Self::ByParts { reading, judged } => (reading, judged),
            Self::ByName { names, .. } => {
                ruling.names = names.into_iter().map(|name| name.text).collect();
                ruling.demands.extend(rule.and_then(demand));
                return ruling;
            }
        };
        for part in &judged {
            let Some(demand) = part.verdict.winner.and_then(|winner| demand(winner.rule)) else { continue };
            if ruling.demands.iter().all(|known| known.rule.name != demand.rule.name) {
                let call = reading.call_of(part);
                let scripted = call.scripted.as_ref().zip(call.values.get());
                let scripted = scripted.map(|((callee, _), arguments)| (callee.clone(), arguments.clone()));
                ruling.demands.push(Demand {
                    quote: reading.text_of(part).map(Into::into),
                    doubt: part.verdict.doubt,
                    scripted,
                    ..demand
                });
            }
        }
        ruling.parts = reading.records(workplace);
        ruling.last_cd = reading.last_cd.as_ref().and_then(|cd| workplace.after_cd(cd));
        let local = reading.call.kind.map(|kind| kind.name().into());
        ruling.names = reading.call.names.into_iter().map(|name| name.text).chain(local).collect();
        ruling
    }
}

impl Rulebook {
    pub fn judge(&self, agent: &Actor, call: &ToolCall) -> Ruling<'_> {
        self.decide(agent, call, Stance::Strict).ruling(&agent.workplace)
    }

    /// By the call's names alone, so that no condition holds.
    pub fn rule_on(&self, agent: &str, callee: &Callee, hints: Hints) -> Ruling<'_> {
        self.judge(&Actor::named(agent), &ToolCall { callee, hints, details: None, wants_parts: false })
    }

    /// Whether some call of this tool could get through, so that a tool list must show it.
    pub fn offers(&self, agent: &str, callee: &Callee, hints: Hints) -> bool {
        let call = ToolCall { callee, hints, details: None, wants_parts: false };
        self.decide(&Actor::named(agent), &call, Stance::Hopeful).action() != Action::Deny
    }

    pub(super) fn decide<'r>(&self, agent: &Actor, call: &ToolCall<'r>, stance: Stance) -> Decision<'_, 'r> {
        let reads = |callee: &Callee| {
            // Rules on names hold inside a script too.
            let may_be_script = || builtin(callee).is_some_and(|tool| tool.kind().is_none());
            call.wants_parts || self.has(agent.id, Trait::ReadsCalls) || may_be_script() && self.could_refuse(agent.id)
        };
        self.decide_variants(agent.id, call.callee, |callee| {
            if reads(callee) {
                let reading = self.read(callee, call.hints, call.details.map_or(Values::NotGiven, Values::Given));
                return self.decide_parts(agent, reading, stance);
            }
            let names = self.names_of(callee);
            let winner = precedence::winner(&precedence::matches(self.indexes(agent.id), &names, call.hints));
            Decision::ByName { names, winner }
        })
    }

    pub(super) fn decide_parts<'r>(&self, agent: &Actor, reading: Reading<'r>, stance: Stance) -> Decision<'_, 'r> {
        let indexes: Vec<_> = self.indexes(agent.id).collect();
        let judged =
            Judge { indexes: &indexes, workplace: &agent.workplace, labels: agent.labels, stance }.judge(&reading);
        Decision::ByParts { reading: Box::new(reading), judged }
    }

    /// Some calls stand for several, and are decided as the one that counts.
    pub(super) fn decide_variants<'a, 'r>(
        &'a self,
        agent: &str,
        callee: &Callee,
        decide: impl Fn(&Callee) -> Decision<'a, 'r>,
    ) -> Decision<'a, 'r> {
        let whole = decide(callee);
        // The real call names its method and is judged again, so one allowed method is enough here.
        let by_method = names::with_each_method(callee, whole.names()).map(|callee| decide(&callee));
        if let Some(mildest) = by_method.min_by_key(Decision::strictness) {
            return mildest;
        }
        // Nothing is judged again when a vendor may call any tool of a server, so one refused tool is enough.
        match callee {
            Callee::HostedMcp { label, host, server, tool: None } if whole.action() != Action::Deny => {
                let (label, host, server) = (|| label.clone(), || host.clone(), || server.clone());
                let with_tool = |tool| Callee::HostedMcp { label: label(), host: host(), server: server(), tool };
                let named = self.refused_tools_under(agent, whole.names()).map(|tool| decide(&with_tool(Some(tool))));
                let strictest = named.max_by_key(Decision::strictness);
                strictest.filter(|strictest| strictest.strictness() > whole.strictness()).unwrap_or(whole)
            }
            _ => whole,
        }
    }

    /// For each deny or ask rule on a part of one of these servers, a tool name that it covers, and their mapped tools.
    fn refused_tools_under(&self, agent: &str, servers: &[Name]) -> impl Iterator<Item = String> + use<> {
        let mut tools = Vec::new();
        for server in servers.iter().filter(|name| name.is_qualified()) {
            let rules = self.indexes(agent).flat_map(|index| index.starting_with(&server.text));
            let refused = rules.filter(|rule| !rule.allows()).map(|rule| rule.policy.tool.as_str());
            let names = refused.chain(self.tools.names());
            tools.extend(names.filter_map(|name| name.strip_prefix(&server.text)).map(String::from));
        }
        tools.into_iter()
    }
}
