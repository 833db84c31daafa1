//! Host rules: the most specific pattern wins, and then conditions have their say as they do among policies.

use super::labels::is_met;
use crate::conditions::{RequestCondition, RequestLine};
use crate::host::{Host, HostPattern, HostPort, Hosts};
use crate::validate::{self, Invalid};
use imbl::HashMap;
use std::{hash::Hash, sync::Arc};
use toolgate_api::{EVERY_AGENT, HostAction, HostConditions, HostRule, Label};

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
            let message =
                "could never hold: a tunnel is not read, so it takes no method, path or label. Use allow or deny";
            return Err(Invalid::new("when", message));
        }
        let condition = (!rule.when.is_empty()).then(|| RequestCondition::new(&rule.when)).transpose()?;
        Ok(Self { rule: rule.clone(), pattern, condition: condition.map(Box::new) })
    }

    fn denies(&self) -> bool {
        self.rule.action == HostAction::Deny
    }
}

#[derive(Clone, Default)]
pub struct HostRules {
    plain: ByHost,
    conditional: ByHost,
}

#[derive(Clone, Default)]
struct ByHost {
    one: HashMap<Host, BySubject>,
    under: HashMap<String, BySubject>,
    all: BySubject,
}

type Rules = Vec<Arc<CompiledHostRule>>;
type BySubject = imbl::OrdMap<String, Rules>;

/// The least is the most specific: the host's level, a rule with the port, and one for this agent.
type Specificity = (usize, bool, bool);
type Found<'a> = (Specificity, &'a CompiledHostRule);

impl HostRules {
    pub fn insert(&mut self, rule: CompiledHostRule) {
        let rule = Arc::new(rule);
        self.edit_beside(&rule, |rules| rules.push(rule.clone()));
    }

    pub fn remove(&mut self, rule: &CompiledHostRule) {
        self.edit_beside(rule, |rules| rules.retain(|other| other.rule.name != rule.rule.name));
    }

    /// Leaves no empty list behind.
    fn edit_beside(&mut self, rule: &CompiledHostRule, change: impl FnOnce(&mut Rules)) {
        fn under<K: Clone + Eq + Hash>(map: &mut HashMap<K, BySubject>, key: &K, edit: impl FnOnce(&mut BySubject)) {
            let mut by_subject = map.remove(key).unwrap_or_default();
            edit(&mut by_subject);
            map.extend((!by_subject.is_empty()).then(|| (key.clone(), by_subject)));
        }
        let edit = |by_subject: &mut BySubject| {
            let mut rules = by_subject.remove(&rule.rule.subject).unwrap_or_default();
            change(&mut rules);
            by_subject.extend((!rules.is_empty()).then(|| (rule.rule.subject.clone(), rules)));
        };
        let by_host = if rule.condition.is_some() { &mut self.conditional } else { &mut self.plain };
        match &rule.pattern.hosts {
            Hosts::One(host) => under(&mut by_host.one, host, edit),
            Hosts::Under(parent) => under(&mut by_host.under, parent, edit),
            Hosts::All => edit(&mut by_host.all),
        }
    }

    pub fn winner(
        &self,
        agent: &str,
        target: &HostPort,
        request: Option<RequestLine>,
        labels: &[Label],
    ) -> Option<&HostRule> {
        let first = self.first(agent, target);
        let winner = match request {
            _ if self.conditional.is_empty() => first,
            None => {
                let denies_all = |(_, own): &Found| {
                    let HostConditions { method, path, after } = &own.rule.when;
                    own.denies() && method.is_empty() && path.is_empty() && is_met(after, labels)
                };
                self.conditional(agent, target)
                    .find(denies_all)
                    .or(first.filter(|_| self.could_decide(agent, target).is_none()))
            }
            Some(request) => {
                let holds =
                    |rule: &CompiledHostRule| rule.condition.iter().all(|own| own.holds(request, rule.denies()));
                let held = self
                    .conditional(agent, target)
                    .filter(|(_, own)| is_met(&own.rule.when.after, labels) && holds(own));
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
        self.conditional.matching(agent, target)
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
    fn is_empty(&self) -> bool {
        self.one.is_empty() && self.under.is_empty() && self.all.is_empty()
    }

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
                .map(move |rule| (level, &**rule))
        });
        rules
            .filter(|(_, rule)| rule.pattern.port.is_none_or(|port| port == target.port))
            .map(|(level, own)| ((level, own.pattern.port.is_none(), own.rule.subject == EVERY_AGENT), own))
    }
}
