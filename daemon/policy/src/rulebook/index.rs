//! One subject's rules, sorted so that a lookup costs the length of the name and not the number of rules.

use super::group::Group;
use super::names::{A2A, fold, fold_byte};
use super::rule::{Rule, strictness};
use std::{cmp::Reverse, collections::BTreeMap};
use toolgate_api::LOCAL;

pub struct Index {
    pub plain: ByPrefix<Rule>,
    /// The rules with conditions, in a group for each pattern.
    pub conditional: ByPrefix<Group>,
    /// The refusal that a call of an unknown tool meets. It is no bare `*`.
    pub strictest: Option<Rule>,
    pub could_refuse: bool,
    pub asks: bool,
    pub refuses_by_condition: bool,
    pub allows_by_condition: bool,
    /// Whether some rule asks more of a call than its own names.
    pub reads_calls: bool,
}

impl Index {
    pub fn new(rules: Vec<Rule>) -> Self {
        let any = |test: fn(&Rule) -> bool| rules.iter().any(test);
        let could_refuse = any(|rule| !rule.allows() || rule.limit.is_some());
        let asks = any(|rule| rule.policy.action == toolgate_api::Action::Ask);
        let refuses_by_condition = any(|rule| rule.condition.is_some() && !rule.allows());
        let allows_by_condition = any(|rule| rule.condition.is_some() && rule.allows());
        let reads_calls = any(|rule| rule.condition.is_some() || rule.policy.tool.starts_with(LOCAL));

        let is_aimed = |rule: &&Rule| rule.policy.tool != "*" || rule.condition.is_some();
        let refusals =
            rules.iter().filter(|rule| !rule.allows() && !rule.policy.tool.starts_with(A2A)).filter(is_aimed);
        let strictest = refusals
            .min_by_key(|Rule { policy, .. }| (Reverse(strictness(policy.action)), policy.priority, &policy.name))
            .cloned();

        let (mut plain, mut groups) = (Vec::with_capacity(rules.len()), BTreeMap::<String, Vec<Rule>>::new());
        for rule in rules {
            match rule.condition {
                Some(_) => groups.entry(rule.policy.tool.clone()).or_default().push(rule),
                None => plain.push((key_of(&rule.policy.tool), rule)),
            }
        }
        let groups = groups.into_iter().map(|(pattern, rules)| (key_of(&pattern), Group::new(rules)));
        let (plain, conditional) = (ByPrefix::new(plain), ByPrefix::new(groups.collect()));
        Self {
            plain,
            conditional,
            strictest,
            could_refuse,
            asks,
            refuses_by_condition,
            allows_by_condition,
            reads_calls,
        }
    }

    /// The rules whose folded prefix starts with the folded text.
    pub fn starting_with(&self, text: &str) -> impl Iterator<Item = &Rule> + use<'_> {
        self.plain.starting_with(text).chain(self.conditional.starting_with(text).flat_map(Group::rules))
    }
}

/// The folded prefix. One index then serves the strict and the lossy comparison.
type Key = Box<[u8]>;

fn key_of(pattern: &str) -> Key {
    fold(pattern.trim_end_matches('*')).into_bytes().into()
}

pub struct ByPrefix<T>(Vec<(Key, T)>);

impl<T> ByPrefix<T> {
    fn new(mut entries: Vec<(Key, T)>) -> Self {
        entries.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        Self(entries)
    }

    /// Visits the entries whose folded prefix starts the folded name.
    pub fn visit_prefixes_of<'a>(&'a self, name: &str, mut visit: impl FnMut(&'a T)) {
        // The entries that agree with the name up to `depth`. Those that end there sort first.
        let mut rest = self.0.as_slice();
        for depth in 0..=name.len() {
            while let Some(((_, entry), longer)) = rest.split_first().filter(|((key, _), _)| key.len() == depth) {
                visit(entry);
                rest = longer;
            }
            let (Some(first), Some(last), Some(&byte)) = (rest.first(), rest.last(), name.as_bytes().get(depth)) else {
                return;
            };
            let byte = Some(fold_byte(byte));
            let at = |(key, _): &(Key, T)| key.get(depth).copied();
            if at(first) != byte || at(last) != byte {
                rest = &rest[rest.partition_point(|entry| at(entry) < byte)..];
                rest = &rest[..rest.partition_point(|entry| at(entry) == byte)];
            }
        }
    }

    fn starting_with(&self, text: &str) -> impl Iterator<Item = &T> + use<'_, T> {
        let text = fold(text).into_bytes();
        let rest = &self.0[self.0.partition_point(|(key, _)| **key < *text)..];
        rest[..rest.partition_point(|(key, _)| key.starts_with(&text))].iter().map(|(_, entry)| entry)
    }
}
