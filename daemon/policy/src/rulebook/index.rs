//! One subject's rules, sorted so that a lookup costs the length of the name and not the number of rules.

use super::names::{fold, fold_byte};
use crate::Limit;
use toolgate_api::{Action, Policy};

pub struct Rule {
    pub policy: Policy,
    pub limit: Option<Limit>,
    /// The folded prefix. One index then serves the strict and the lossy comparison.
    key: Box<[u8]>,
}

impl Rule {
    pub fn new(policy: &Policy, limit: Option<Limit>) -> Self {
        let key = fold(policy.tool.trim_end_matches('*')).into_bytes().into();
        Self { policy: policy.clone(), limit, key }
    }

    /// The pattern without its star.
    pub fn prefix(&self) -> &str {
        self.policy.tool.trim_end_matches('*')
    }

    pub fn has_star(&self) -> bool {
        self.policy.tool.ends_with('*')
    }
}

pub struct Index {
    rules: Vec<Rule>,
    pub could_refuse: bool,
}

impl Index {
    pub fn new(mut rules: Vec<Rule>) -> Self {
        rules.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let could_refuse = rules.iter().any(|rule| rule.policy.action != Action::Allow || rule.limit.is_some());
        Self { rules, could_refuse }
    }

    /// Visits the rules whose folded prefix starts the folded name.
    pub fn visit_prefixes_of<'a>(&'a self, name: &str, mut visit: impl FnMut(&'a Rule)) {
        // The rules that agree with the name up to `depth`. Those that end there sort first.
        let mut rest = self.rules.as_slice();
        for depth in 0..=name.len() {
            while let Some((rule, longer)) = rest.split_first().filter(|(rule, _)| rule.key.len() == depth) {
                visit(rule);
                rest = longer;
            }
            let (Some(first), Some(last), Some(&byte)) = (rest.first(), rest.last(), name.as_bytes().get(depth)) else {
                return;
            };
            let byte = Some(fold_byte(byte));
            let at = |rule: &Rule| rule.key.get(depth).copied();
            if at(first) != byte || at(last) != byte {
                rest = &rest[rest.partition_point(|rule| at(rule) < byte)..];
                rest = &rest[..rest.partition_point(|rule| at(rule) == byte)];
            }
        }
    }

    /// The rules whose folded prefix starts with the folded text.
    pub fn starting_with(&self, text: &str) -> &[Rule] {
        let text = fold(text).into_bytes();
        let rest = &self.rules[self.rules.partition_point(|rule| *rule.key < *text)..];
        &rest[..rest.partition_point(|rule| rule.key.starts_with(&text))]
    }
}
