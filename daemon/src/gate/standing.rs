//! Approvals for a period. Each covers one agent's calls of one tool, under the rule that asked.

use super::Gate;
use crate::state::OrgSnapshot;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use toolgate_api::{Callee, StandingApproval};

/// For each agent. Past it, the oldest ends early.
const MAX_STANDING: usize = 4096;

#[derive(Default, Serialize, Deserialize)]
pub struct Standing(VecDeque<(Callee, StandingApproval)>);

impl Standing {
    pub fn add(&mut self, callee: Callee, approval: StandingApproval) {
        let now = Timestamp::now();
        self.0.retain(|(tool, given)| now < given.expires_at && (tool, &given.rule) != (&callee, &approval.rule));
        if self.0.len() == MAX_STANDING {
            self.0.pop_front();
        }
        self.0.push_back((callee, approval));
    }

    pub fn approver(&self, org: &OrgSnapshot, callee: &Callee, rule: &str) -> Option<String> {
        self.current(org).find(|(tool, it)| tool == callee && it.rule == rule).map(|(_, it)| it.actor.clone())
    }

    fn current<'a>(&'a self, org: &'a OrgSnapshot) -> impl Iterator<Item = &'a (Callee, StandingApproval)> {
        let now = Timestamp::now();
        let has_its_rule = |it: &StandingApproval| {
            org.records.policies.get(&it.rule).is_some_and(|rule| rule.updated_at <= it.given_at)
        };
        self.0.iter().filter(move |(_, approval)| now < approval.expires_at && has_its_rule(approval))
    }
}

impl Gate {
    /// The first to end comes first.
    pub fn standing_approvals(&self, name: &str) -> Vec<StandingApproval> {
        let (rules, mut listed) = (self.rules(), Vec::new());
        let Some(org) = rules.org(name) else { return listed };
        for (_, agent) in self.agents.in_org(&rules, name) {
            listed.extend(agent.standing.read().current(org).map(|(_, approval)| approval.clone()));
        }
        listed.sort_by_key(|approval| approval.expires_at);
        listed
    }

    /// Call [`Self::save`] next, or a crash could bring them back.
    pub fn end_standing_approvals(&self, org: &str, ends: impl Fn(&StandingApproval) -> bool) {
        for (_, agent) in self.agents.in_org(&self.rules(), org) {
            agent.standing.edit_if(|Standing(all)| {
                let before = all.len();
                all.retain(|(_, approval)| !ends(approval));
                all.len() < before
            });
        }
    }
}
