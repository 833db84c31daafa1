//! Drafts least-privilege rules: what each agent used, and deny for the rest.

use crate::Rulebook;
use crate::validate::{MAX_NAME, check_tool_pattern, is_name_char};
use std::collections::{BTreeMap, HashSet};
use toolgate_api::{Action, CallStatus, Event, Policy, RecordKind, RulesFile};

/// Agents choose tool names. What they used beyond this many stays denied, which a replay shows.
const MAX_RULES: usize = 20_000;

pub struct Suggestion<'a> {
    current: &'a Rulebook,
    file: RulesFile,
    /// By agent and pattern. The names are given at the end.
    used: BTreeMap<(String, String), Policy>,
}

impl<'a> Suggestion<'a> {
    /// `current` is `file`, compiled.
    pub fn new(current: &'a Rulebook, file: RulesFile) -> Self {
        Self { current, file, used: BTreeMap::new() }
    }

    pub fn add(&mut self, event: &Event) {
        let ran =
            event.kind == RecordKind::Call && matches!(event.status, Some(CallStatus::Completed | CallStatus::Failed));
        let (true, Some(agent), Some(callee)) = (ran, &event.agent, &event.callee) else { return };
        let ruling = self.current.rule_on(agent, callee, event.hints.unwrap_or_default());
        // That a call ran in monitor mode is no reason to undo a rule that an admin aimed at it.
        if ruling.rule.is_some_and(stays) || self.used.len() == MAX_RULES {
            return;
        }
        let pattern = self.current.narrowest_pattern(callee).filter(|pattern| check_tool_pattern(pattern).is_ok());
        let Some(pattern) = pattern else { return };
        let action = if ruling.action == Action::Ask { Action::Ask } else { Action::Allow };
        self.used.entry((agent.clone(), pattern.clone())).or_insert_with(|| Policy {
            subject: agent.clone(),
            limit: ruling.limit.map(|limit| limit.to_string()),
            ..Policy::new(format!("{agent}.{pattern}"), action, pattern)
        });
    }

    /// Host rules and registries stay as they are.
    pub fn finish(mut self) -> RulesFile {
        self.file.policies.retain(stays);
        let mut taken: HashSet<_> = self.file.policies.iter().map(|policy| policy.name.clone()).collect();
        for mut policy in self.used.into_values().chain([Policy::new("deny-the-rest", Action::Deny, "*")]) {
            policy.name = free_name(&policy.name, &mut taken);
            self.file.policies.push(policy);
        }
        self.file
    }
}

/// Refusals of particular tools stay in the draft. Allows and catch-alls are what it replaces.
fn stays(policy: &Policy) -> bool {
    policy.action != Action::Allow && (policy.tool != "*" || policy.class.is_some())
}

fn free_name(wish: &str, taken: &mut HashSet<String>) -> String {
    let plain = wish.chars().map(|letter| if is_name_char(letter) { letter } else { '.' });
    let stem: String = plain.take(MAX_NAME - 8).collect();
    let mut name = stem.clone();
    // The count of names so far is seldom taken, so many equal wishes still cost little.
    for number in taken.len().. {
        if taken.insert(name.clone()) {
            break;
        }
        name = format!("{stem}-{number}");
    }
    name
}
