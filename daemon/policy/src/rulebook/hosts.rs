//! Host rules: the most specific pattern wins, and then conditions have their say as they do among policies.

use crate::conditions::{RequestCondition, RequestLine};
use crate::host::{Host, HostPattern, HostPort, Hosts};
use crate::validate::{self, Invalid};
use std::collections::HashMap;
use toolgate_api::{EVERY_AGENT, HostAction, HostRule};

pub struct CompiledHostRule {
    rule: HostRule,
    pattern: HostPattern,
    condition: Option<Box<RequestCondition>>,
}

impl CompiledHostRule {
    /// Checks the whole rule.
    pub fn compile(rule: &HostRule) -> Result<Self, Invalid> {
        let pattern = validate::pattern_of(rule)?;
        if rule.action == HostAction::Tunnel && !rule.when.is_empty() {
            let message = "could never hold: a tunnel is not read, so it takes no method or path. Use allow or deny";
            return Err(Invalid::new("when", message));
        }
        let condition = (!rule.when.is_empty()).then(|| RequestCondition::new(&rule.when)).transpose()?;
        Ok(Self { rule: rule.clone(), pattern, condition: condition.map(Box::new) })
    }

    fn denies(&self) -> bool {
        self.rule.action == HostAction::Deny
    }
}

#[derive(Default)]
pub struct HostRules {
    plain: ByHost,
    conditional: Option<ByHost>,
}

#[derive(Default)]
struct ByHost {
    one: HashMap<Host, BySubject>,
    under: HashMap<String, BySubject>,
    all: BySubject,
}

type BySubject = HashMap<String, Vec<CompiledHostRule>>;

/// The least is the most specific: the host's level, a rule with the port, and one for this agent.
type Specificity = (usize, bool, bool);
type Found<'a> = (Specificity, &'a CompiledHostRule);

impl HostRules {
    pub fn new(rules: impl IntoIterator<Item = CompiledHostRule>) -> Self {
        let mut index = Self::default();
        for rule in rules {
            let by_host =
                if rule.condition.is_some() { index.conditional.get_or_insert_default() } else { &mut index.plain };
            let rules = match &rule.pattern.hosts {
                Hosts::One(host) => by_host.one.entry(host.clone()).or_default(),
                Hosts::Under(parent) => by_host.under.entry(parent.clone()).or_default(),
                Hosts::All => &mut by_host.all,
            };
            rules.entry(rule.rule.subject.clone()).or_default().push(rule);
        }
        index
    }

    pub fn winner(&self, agent: &str, target: &HostPort, request: Option<RequestLine>) -> Option<&HostRule> {
        let first = self.first(agent, target);
        let winner = match request {
            _ if self.conditional.is_none() => first,
            None => first.filter(|_| self.could_decide(agent, target).is_none()),
            Some(request) => {
                let holds =
                    |rule: &CompiledHostRule| rule.condition.iter().all(|own| own.holds(request, rule.denies()));
                let held = self.conditional(agent, target).filter(|(_, rule)| holds(rule));
                let second = held.min_by_key(|(specificity, rule)| (!rule.denies(), *specificity, &rule.rule.name));
                // What is read for one request's sake is read for all.
                let is_read = |(_, rule): &Found| {
                    rule.rule.action == HostAction::Tunnel && self.could_decide(agent, target).is_some()
                };
                second.filter(|second| replaces(second, first)).or(first.filter(|first| !is_read(first)))
            }
        };
        winner.map(|(_, rule)| &rule.rule)
    }

    /// A conditional rule that could give some request another verdict than its host has.
    pub fn could_decide(&self, agent: &str, target: &HostPort) -> Option<&HostRule> {
        let first = self.first(agent, target);
        let is_denied = first.is_some_and(|(_, rule)| rule.denies());
        let changes = |found: &Found| found.1.denies() != is_denied && replaces(found, first);
        self.conditional(agent, target).find(changes).map(|(_, rule)| &rule.rule)
    }

    /// The winner among the rules without conditions. In a tie it is the one that lets least pass unread.
    pub fn plain_winner(&self, agent: &str, target: &HostPort) -> Option<&HostRule> {
        self.first(agent, target).map(|(_, rule)| &rule.rule)
    }

    fn first(&self, agent: &str, target: &HostPort) -> Option<Found<'_>> {
        let caution =
            |action| [HostAction::Deny, HostAction::Allow, HostAction::Tunnel].iter().position(|a| *a == action);
        let found = self.plain.matching(agent, target);
        found
            .min_by_key(|(specificity, CompiledHostRule { rule, .. })| (*specificity, caution(rule.action), &rule.name))
    }

    fn conditional<'a>(&'a self, agent: &str, target: &HostPort) -> impl Iterator<Item = Found<'a>> {
        self.conditional.iter().flat_map(move |rules| rules.matching(agent, target))
    }
}

/// A conditional rule wins unless it would loosen a more specific one, or end a tunnel for nothing.
fn replaces((specificity, rule): &Found, first: Option<Found>) -> bool {
    rule.denies()
        || first.is_none_or(|(other, first)| match first.rule.action {
            HostAction::Allow => true,
            HostAction::Deny => *specificity <= other,
            HostAction::Tunnel => false,
        })
}

impl ByHost {
    /// The levels are the host itself, then each longer suffix before a shorter one, then `*`.
    fn matching<'a>(&'a self, agent: &str, target: &HostPort) -> impl Iterator<Item = Found<'a>> {
        let name = if let Host::Name(name) = &target.host { name.as_str() } else { "" };
        let parents = name.match_indices('.').map(|(dot, _)| self.under.get(&name[dot + 1..]));
        let levels = [self.one.get(&target.host)].into_iter().chain(parents).chain([Some(&self.all)]).enumerate();
        let rules = levels.filter_map(|(level, rules)| Some((level, rules?))).flat_map(move |(level, rules)| {
            [agent, EVERY_AGENT]
                .into_iter()
                .filter_map(|subject| rules.get(subject))
                .flatten()
                .map(move |rule| (level, rule))
        });
        rules
            .filter(|(_, rule)| rule.pattern.port.is_none_or(|port| port == target.port))
            .map(|(level, own)| ((level, own.pattern.port.is_none(), own.rule.subject == EVERY_AGENT), own))
    }
}
