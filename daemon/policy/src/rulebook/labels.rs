//! Which labels a call gives its run, and which rules wait for one.

use super::contest::Stance;
use super::judge::Judge;
use super::reading::Values;
use super::{Actor, Rulebook, ToolCall, indexes_in};
use std::collections::BTreeSet;
use toolgate_api::{Action, Label, Policy};

/// What stands for a rule among those that mark.
pub fn marker(policy: &Policy) -> Option<Policy> {
    (policy.enabled && !policy.marks.is_empty()).then(|| Policy {
        action: Action::Watch,
        limit: None,
        ..policy.clone()
    })
}

/// The label that a rule's `after` is met by.
pub fn meeting<'a>(after: &[String], labels: &'a [Label]) -> Option<&'a Label> {
    labels.iter().find(|label| after.contains(&label.name))
}

pub fn is_met(after: &[String], labels: &[Label]) -> bool {
    after.is_empty() || meeting(after, labels).is_some()
}

impl Rulebook {
    /// Every matching rule marks, whichever of them wins.
    pub fn marks(&self, agent: &Actor, call: &ToolCall) -> Vec<String> {
        self.marks_of(agent, || {
            self.read(call.callee, call.hints, call.details.map_or(Values::NotGiven, Values::Given))
        })
    }

    pub(super) fn marks_of<'r>(
        &self,
        agent: &Actor,
        read: impl FnOnce() -> super::reading::Reading<'r>,
    ) -> Vec<String> {
        let indexes: Vec<_> = indexes_in(&self.marking, agent.id).collect();
        if indexes.is_empty() {
            return Vec::new();
        }
        let judge =
            Judge { indexes: &indexes, workplace: &agent.workplace, labels: agent.labels, stance: Stance::Strict };
        let mut marks = BTreeSet::new();
        for part in judge.judge(&read()) {
            let by_name = part.contest.plain.iter().filter(|_| !part.is_operand);
            let found = by_name.chain(part.verdict.held.iter().map(|held| &held.found));
            marks.extend(found.flat_map(|found| &found.rule.policy.marks));
            if part.is_unknown_call {
                let all = indexes.iter().flat_map(|index| index.starting_with(""));
                let awake = all.filter(|rule| is_met(&rule.policy.when.after, agent.labels));
                marks.extend(awake.flat_map(|rule| &rule.policy.marks));
            }
        }
        marks.into_iter().cloned().collect()
    }
}
