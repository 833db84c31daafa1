//! One part of a call against the rules that its names match.

use super::group::Group;
use super::index::Index;
use super::judge::Judge;
use super::labels;
use super::names::Name;
use super::precedence::{self, Fit, Held, Match};
use super::reading::{Call, Values};
use super::rule::Rule;
use crate::conditions::{Comparison, Condition, Doubt, Location, Truth, Workplace};
use std::{cell::RefCell, collections::HashMap};
use toolgate_api::{Action, LocalKind};
use toolgate_parts::Command;

/// What an unknown does.
#[derive(Clone, Copy, PartialEq)]
pub enum Stance {
    /// It satisfies a deny or an ask, and no allow. Real calls are judged so.
    Strict,
    /// The reverse. Where the two stances agree, what is unknown does not matter.
    Lenient,
    /// For a tool list: every condition that could let the call through holds, and no other.
    Hopeful,
}

/// One thing that conditions may look at.
#[derive(Clone, Copy, Default)]
pub enum Slot<T> {
    #[default]
    Absent,
    Known(T),
    Unknown(Doubt),
}

impl<T> Slot<T> {
    fn test(&self, test: impl FnOnce(&T) -> Truth) -> Truth {
        match self {
            Self::Absent => Truth::No,
            Self::Known(known) => test(known),
            Self::Unknown(doubt) => Truth::Unknown(*doubt),
        }
    }
}

/// A part, as conditions see it.
#[derive(Default)]
pub struct Subject<'a> {
    /// For a file, the command that names it.
    pub command: Slot<&'a Command>,
    pub places: Slot<Vec<Location<'a>>>,
    /// `Known(None)` is a search, which has no address.
    pub url: Slot<Option<&'a str>>,
    pub is_file: bool,
    /// It is only inferred from a command's words, so it meets only rules on paths and needs no allow.
    pub is_operand: bool,
}

#[derive(Clone, Default)]
pub struct Verdict<'a> {
    pub winner: Option<Match<'a>>,
    /// Set on a refusal that an unknown brought about.
    pub doubt: Option<Doubt>,
    /// The rules whose conditions hold.
    pub held: Vec<Held<'a>>,
}

impl Verdict<'_> {
    pub fn action(&self) -> Action {
        self.winner.map_or(Action::Allow, |winner| winner.rule.policy.action)
    }
}

/// The rules for the parts of one kind in one call.
pub struct Contest<'a> {
    /// The call's own, and then the `local:` ones.
    pub names: Vec<Name>,
    pub plain: Vec<Match<'a>>,
    first: Option<Match<'a>>,
    /// Each with the position of the name that it matched.
    groups: Vec<(&'a Group, usize)>,
    /// A file that a command names also meets the shell's refusals of paths.
    shell_at: Option<usize>,
    /// Comparisons read the whole call, so each rule's are worked out once.
    compared: RefCell<HashMap<*const Condition, Truth>>,
}

impl<'a> Contest<'a> {
    pub fn new(indexes: &[&'a Index], call: &Call, kind: Option<LocalKind>) -> Self {
        let mut names = call.names.clone();
        names.extend(kind.map(|kind| Name::local(kind, call.earns_allow)));
        let plain = precedence::matches(indexes.iter().copied(), &names, call.hints);
        let shell_at = (call.kind == Some(LocalKind::Shell) && kind != call.kind).then_some(names.len());
        names.extend(shell_at.map(|_| Name::local(LocalKind::Shell, false)));
        let mut groups = Vec::new();
        for (index, (position, name)) in
            indexes.iter().flat_map(|index| names.iter().enumerate().map(move |at| (index, at)))
        {
            index.conditional.visit_prefixes_of(&name.text, |group| {
                let fits = group.first().and_then(|rule| Fit::of(rule, name)).is_some();
                groups.extend(fits.then_some((group, position)));
            });
        }
        Self { first: precedence::winner(&plain), names, plain, groups, shell_at, compared: RefCell::default() }
    }

    /// Whether no rule without conditions matches, other than `*`.
    pub fn has_only_star(&self) -> bool {
        self.first.is_none_or(|first| first.rank.fit == Fit::Everything)
    }

    /// The conditional rules whose pattern matches, whether or not they hold.
    pub fn conditional(&self, call: &Call) -> impl Iterator<Item = Match<'a>> {
        let groups = self.groups.iter().filter(|(_, position)| Some(*position) != self.shell_at);
        let hints = call.hints;
        let rules = groups.flat_map(|(group, position)| group.rules().map(move |rule| (rule, *position)));
        rules.filter_map(move |(rule, position)| Match::of(rule, self.names.get(position)?, position, hints))
    }

    pub fn judge(
        &self,
        call: &Call,
        subject: &Subject,
        &Judge { workplace, labels, stance, .. }: &Judge,
    ) -> Verdict<'a> {
        if stance == Stance::Hopeful {
            let loosens = |found: &Match<'a>| {
                let held = [Held { found: *found, doubt: None }];
                precedence::overall(self.first, &self.plain, &held).filter(|winner| !winner.found.denies())
            };
            let winner = self.conditional(call).find_map(|found| loosens(&found)).map(|held| held.found);
            return Verdict { winner: winner.or(self.first), ..Verdict::default() };
        }
        let (mut held, mut unmet) = (Vec::new(), None);
        for &(group, position) in &self.groups {
            let mut enter = |rule: &'a Rule, truth: Truth| {
                if !labels::is_met(&rule.policy.when.after, labels) {
                    return;
                }
                let truth = truth.and(|| self.compare(rule, call, subject));
                let name = self.names.get(position).filter(|_| truth != Truth::No);
                let Some(found) = name.and_then(|name| Match::of(rule, name, position, call.hints)) else { return };
                match truth.doubt() {
                    None => held.push(Held { found, doubt: None }),
                    doubt if rule.allows() == (stance == Stance::Lenient) => held.push(Held { found, doubt }),
                    doubt => unmet = unmet.or(doubt),
                }
            };
            if subject.is_file {
                group.with_paths().for_each(|rule| enter(rule, names_path(rule, subject, workplace)));
            } else if !matches!(subject.command, Slot::Absent) {
                let known = if let Slot::Known(command) = subject.command { Some(command) } else { None };
                group.visit_commands(known, |rule, wanted| enter(rule, subject.command.test(|own| wanted.holds(own))));
            }
            if !subject.is_operand && Some(position) != self.shell_at {
                group.on_the_whole_call().for_each(|rule| enter(rule, Truth::Yes));
            }
        }
        let (first, plain) = if subject.is_operand { (None, &[][..]) } else { (self.first, self.plain.as_slice()) };
        let winner = precedence::overall(first, plain, &held);
        let doubt = winner.filter(|winner| !winner.found.rule.allows()).and_then(|winner| {
            // An allow that may have held explains a refusal by a bare name, and no other.
            winner.doubt.or(unmet.filter(|_| winner.found.rule.condition.is_none()))
        });
        Verdict { winner: winner.map(|winner| winner.found), doubt, held }
    }

    fn compare(&self, rule: &Rule, call: &Call, subject: &Subject) -> Truth {
        let Some(condition) = rule.condition.as_deref().filter(|own| !own.comparisons.is_empty()) else {
            return Truth::Yes;
        };
        let refuses = !rule.allows();
        let on_address = |comparison: &&Comparison| comparison.is_on_url() && !matches!(subject.url, Slot::Absent);
        let of_address = |comparison: &Comparison| match (&call.values, subject.url) {
            // The trail keeps an address's host, and no more of it.
            (Values::Unseen, Slot::Known(Some(_))) if !comparison.is_on_host() => Truth::Unknown(Doubt::Unseen),
            _ => subject.url.test(|url| comparison.holds_on(*url, refuses)),
        };
        let of_arguments = |comparison: &Comparison| match (&call.values, call.values.get()) {
            (Values::NotGiven, _) => Truth::No,
            (_, None) => Truth::Unknown(Doubt::Unseen),
            // A patch or a script is text by design, and has no fields.
            (_, Some(text)) if text.is_string() && call.earns_allow => comparison.holds_on(None, refuses),
            (Values::Given(details), Some(arguments)) => {
                comparison.holds(arguments, refuses, details.has_rounded_number())
            }
            (_, Some(arguments)) => comparison.holds(arguments, refuses, false),
        };
        let others = || Truth::all(condition.comparisons.iter().filter(|own| !on_address(own)).map(of_arguments));
        let others = *self.compared.borrow_mut().entry(condition).or_insert_with(others);
        others.and(|| Truth::all(condition.comparisons.iter().filter(on_address).map(of_address)))
    }
}

/// Whether the file is one of the rule's paths and, if the rule has commands too, one of those names it.
fn names_path(rule: &Rule, subject: &Subject, workplace: &Workplace) -> Truth {
    let Some(Condition { paths: Some(paths), commands, .. }) = rule.condition.as_deref() else { return Truth::No };
    let by_command = |own: &&Command| Truth::any(commands.iter().map(|wanted| wanted.holds(own)));
    let named = subject.places.test(|places| paths.hold(places, workplace, !rule.allows()));
    named.and(|| if commands.is_empty() { Truth::Yes } else { subject.command.test(by_command) })
}
