//! Whether a rule matches a name, and which of the matching rules wins.

use super::rule::{Rule, strictness};
use super::{index::Index, names::Name};
use crate::Doubt;
use std::cmp::Reverse;
use toolgate_api::{Action, EVERY_AGENT, Hints, LOCAL, ToolClass};

#[derive(Clone, Copy)]
pub struct Match<'a> {
    pub rule: &'a Rule,
    /// Which of the call's names it matched.
    pub position: usize,
    pub rank: Rank<'a>,
}

/// A match whose conditions hold.
#[derive(Clone, Copy)]
pub struct Held<'a> {
    pub found: Match<'a>,
    /// Set where they hold only by an unknown.
    pub doubt: Option<Doubt>,
}

/// The least wins. The fields are in the order in which they decide.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank<'a> {
    pub fit: Fit,
    pub names_no_server: bool,
    pub for_every_agent: bool,
    pub priority: i64,
    pub name: &'a str,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Exact,
    /// With the number of characters that the star covers.
    Star(usize),
    Everything,
}

impl Rank<'_> {
    /// All but the name, which only breaks ties.
    pub fn specificity(self) -> impl Ord + use<> {
        (self.fit, self.names_no_server, self.for_every_agent, self.priority)
    }
}

impl Fit {
    /// `rule` comes from the index, so its prefix starts `name` if both are folded.
    pub fn of(rule: &Rule, name: &Name) -> Option<Self> {
        let prefix = rule.prefix();
        let covered = name.text.get(prefix.len()..).filter(|_| !name.is_local || prefix.starts_with(LOCAL))?;
        match rule.has_star() {
            true if prefix.is_empty() => Some(Self::Everything),
            true => Some(Self::Star(covered.chars().count())),
            false => covered.is_empty().then_some(Self::Exact),
        }
    }
}

impl<'a> Match<'a> {
    pub fn of(rule: &'a Rule, name: &Name, position: usize, hints: Hints) -> Option<Self> {
        let (policy, prefix, fit) = (&rule.policy, rule.prefix(), Fit::of(rule, name)?);
        let applies = match policy.action {
            Action::Allow => name.text.starts_with(prefix) && (name.earns_allow || fit == Fit::Everything),
            _ => (name.lossy || name.text.starts_with(prefix)) && policy.class.is_none_or(|class| is_of(class, hints)),
        };
        let rank = Rank {
            fit,
            names_no_server: !name.server_is_named_by(prefix),
            for_every_agent: policy.subject == EVERY_AGENT,
            priority: policy.priority,
            name: &policy.name,
        };
        applies.then_some(Self { rule, position, rank })
    }

    /// A refusal, as met by a call of the very name that it gives.
    pub fn on_own_name(rule: &'a Rule) -> Option<Self> {
        Self::of(rule, &Name::own(rule.prefix()), 0, Hints::default())
    }

    fn allows(&self) -> bool {
        self.rule.allows()
    }

    pub fn denies(&self) -> bool {
        self.rule.policy.action == Action::Deny
    }

    fn strictness(&self) -> u8 {
        strictness(self.rule.policy.action)
    }

    pub fn allows_on_any_server(&self) -> bool {
        self.allows() && self.rank.names_no_server
    }

    pub fn refuses_this_server(&self) -> bool {
        !self.allows() && !self.rank.names_no_server
    }
}

fn is_of(class: ToolClass, hints: Hints) -> bool {
    match class {
        ToolClass::Destructive => hints.destructive,
        ToolClass::Writes => !hints.read_only,
        ToolClass::OpenWorld => hints.open_world,
    }
}

/// The rules without conditions. One appears once for each name that it matches.
pub fn matches<'a>(indexes: impl Iterator<Item = &'a Index>, names: &[Name], hints: Hints) -> Vec<Match<'a>> {
    let mut matches = Vec::new();
    for index in indexes {
        for (position, name) in names.iter().enumerate() {
            index.plain.visit_prefixes_of(&name.text, |rule| matches.extend(Match::of(rule, name, position, hints)));
        }
    }
    matches
}

/// Among the rules without conditions.
pub fn winner<'a>(matches: &[Match<'a>]) -> Option<Match<'a>> {
    // A server chooses its tools' names, so a name alone must not get it past a rule against that server.
    let server_is_refused = matches.iter().any(Match::refuses_this_server);
    let eligible = matches.iter().filter(|found| !(server_is_refused && found.allows_on_any_server()));
    eligible.min_by_key(|found| found.rank).copied()
}

/// `first` is the winner of `plain`. The conditional rules pick theirs, which may tighten that freely, and loosen it
/// only from as close a position.
pub fn overall<'a>(first: Option<Match<'a>>, plain: &[Match<'a>], held: &[Held<'a>]) -> Option<Held<'a>> {
    let server_is_refused = || plain.iter().chain(held.iter().map(|held| &held.found)).any(Match::refuses_this_server);
    let server_is_refused = !held.is_empty() && server_is_refused();
    let eligible = held.iter().filter(|held| !(server_is_refused && held.found.allows_on_any_server()));
    let second = eligible.min_by_key(|Held { found, doubt }| {
        (found.rank.priority, Reverse(found.strictness()), doubt.is_some(), found.rank)
    });
    let replaces = |Held { found, doubt }: &&Held, first: Match| {
        let may_loosen = found.allows() || first.rank.fit == Fit::Everything && doubt.is_none();
        found.strictness() >= first.strictness() || may_loosen && found.rank.specificity() <= first.rank.specificity()
    };
    let second = second.filter(|second| first.is_none_or(|first| replaces(second, first)));
    second.copied().or(first.map(|found| Held { found, doubt: None }))
}
