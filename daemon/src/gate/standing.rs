//! Approvals for a period. Each covers one agent's calls of one tool, under the rule that asked.

use super::Gate;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use std::collections::VecDeque;
use toolgate_api::{Callee, StandingApproval};

/// For each agent. Past it, the oldest ends early.
const MAX_STANDING: usize = 4096;

type Entries = VecDeque<(Callee, StandingApproval)>;

#[derive(Default)]
pub struct Standing(Mutex<Entries>);

impl Standing {
    pub fn add(&self, callee: Callee, approval: StandingApproval) {
        let mut all = self.current();
        all.retain(|(tool, given)| (tool, &given.rule) != (&callee, &approval.rule));
        if all.len() == MAX_STANDING {
            all.pop_front();
        }
        all.push_back((callee, approval));
    }

    pub fn approver(&self, callee: &Callee, rule: &str) -> Option<String> {
        self.current().iter().find(|(tool, it)| tool == callee && it.rule == rule).map(|(_, it)| it.actor.clone())
    }

    fn current(&self) -> MutexGuard<'_, Entries> {
        let (mut all, now) = (self.0.lock(), Timestamp::now());
        all.retain(|(_, approval)| now < approval.expires_at);
        all
    }
}

impl Gate {
    /// The first to end comes first.
    pub fn standing_approvals(&self, org: &str) -> Vec<StandingApproval> {
        let mut listed = Vec::new();
        for agent in self.agents.in_org(&self.rules(), org) {
            listed.extend(agent.standing.current().iter().map(|(_, approval)| approval.clone()));
        }
        listed.sort_by_key(|approval| approval.expires_at);
        listed
    }

    pub fn end_standing_approval(&self, org: &str, id: &str) -> Option<StandingApproval> {
        self.agents.in_org(&self.rules(), org).into_iter().find_map(|agent| {
            let mut all = agent.standing.current();
            let at = all.iter().position(|(_, approval)| approval.id == id)?;
            all.remove(at).map(|(_, approval)| approval)
        })
    }
}
