//! Whether a rule matches a name, and which of the matching rules wins.

use super::{index::Rule, names::Name};
use toolgate_api::{Action, EVERY_AGENT, Hints, ToolClass};

#[derive(Clone, Copy)]
pub struct Match<'a> {
    pub rule: &'a Rule,
    /// Which of the call's names it matched.
    pub position: usize,
    pub rank: Rank<'a>,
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

impl<'a> Match<'a> {
    /// `rule` comes from the index, so its prefix starts `name` if both are folded.
    pub fn of(rule: &'a Rule, name: &Name, position: usize, hints: Hints) -> Option<Self> {
        let (policy, prefix) = (&rule.policy, rule.prefix());
        let covered = name.text.get(prefix.len()..)?;
        let fit = match rule.has_star() {
            true if prefix.is_empty() => Fit::Everything,
            true => Fit::Star(covered.chars().count()),
            false if covered.is_empty() => Fit::Exact,
            false => return None,
        };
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

    fn allows(&self) -> bool {
        self.rule.policy.action == Action::Allow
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

pub fn winner<'a>(matches: &[Match<'a>]) -> Option<Match<'a>> {
    // A server chooses its tools' names, so a name alone must not get it past a rule against that server.
    let server_is_refused = matches.iter().any(Match::refuses_this_server);
    let eligible = matches.iter().filter(|found| !(server_is_refused && found.allows_on_any_server()));
    eligible.min_by_key(|found| found.rank).copied()
}
