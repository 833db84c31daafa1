//! Approvals for a period. Each covers one agent's calls of one tool, under the rule that asked.

use super::Gate;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use std::collections::VecDeque;
use toolgate_api::{Callee, StandingApproval};

/// For each agent. Past it, the oldest ends early.
const MAX_STANDING: usize = 4096;

type Entries = VecDeque<(Callee, String, StandingApproval)>;

#[derive(Default)]
pub struct Standing(Mutex<Entries>);

impl Standing {
    pub fn add(&self, callee: Callee, rule: String, approval: StandingApproval) {
        let mut all = self.current();
        all.retain(|(tool, under, _)| (tool, under) != (&callee, &rule));
        if all.len() == MAX_STANDING {
            all.pop_front();
        }
        all.push_back((callee, rule, approval));
    }

    pub fn approver(&self, callee: &Callee, rule: &str) -> Option<String> {
        self.current().iter().find(|(tool, under, _)| tool == callee && under == rule).map(|(.., it)| it.actor.clone())
    }

    fn current(&self) -> MutexGuard<'_, Entries> {
        let (mut all, now) = (self.0.lock(), Timestamp::now());
        all.retain(|(.., approval)| now < approval.expires_at);
        all
    }
}

impl Gate {
    /// The first to end comes first.
    pub fn standing_approvals(&self, org: &str) -> Vec<StandingApproval> {
        let mut listed = Vec::new();
        for agent in self.agents.in_org(&self.rules(), org) {
            listed.extend(agent.standing.current().iter().map(|(.., approval)| approval.clone()));
        }
        listed.sort_by_key(|approval| approval.expires_at);
        listed
    }

    pub fn end_standing_approval(&self, org: &str, id: &str) -> Option<StandingApproval> {
        self.agents.in_org(&self.rules(), org).into_iter().find_map(|agent| {
            let mut all = agent.standing.current();
            let at = all.iter().position(|(.., approval)| approval.id == id)?;
            all.remove(at).map(|(.., approval)| approval)
        })
    }
}
