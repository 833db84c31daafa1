//! Approvals for a period. Each covers one agent's calls of one tool, under the rule that asked.

use super::Gate;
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

    pub fn approver(&self, callee: &Callee, rule: &str) -> Option<String> {
        self.current().find(|(tool, it)| tool == callee && it.rule == rule).map(|(_, it)| it.actor.clone())
    }

    fn current(&self) -> impl Iterator<Item = &(Callee, StandingApproval)> {
        let now = Timestamp::now();
        self.0.iter().filter(move |(_, approval)| now < approval.expires_at)
    }
}

impl Gate {
    /// The first to end comes first.
    pub fn standing_approvals(&self, org: &str) -> Vec<StandingApproval> {
        let mut listed = Vec::new();
        for (_, agent) in self.agents.in_org(&self.rules(), org) {
            listed.extend(agent.standing.read().current().map(|(_, approval)| approval.clone()));
        }
        listed.sort_by_key(|approval| approval.expires_at);
        listed
    }

    /// Call [`Self::save`] next, or a crash could bring it back.
    pub fn end_standing_approval(&self, org: &str, id: &str) -> Option<StandingApproval> {
        self.agents.in_org(&self.rules(), org).into_iter().find_map(|(_, agent)| {
            let (_, ended) = agent.standing.read().current().find(|(_, approval)| approval.id == id)?.clone();
            agent.standing.edit().0.retain(|(_, approval)| approval.id != id);
            Some(ended)
        })
    }
}
