//! What the gate learns of an agent's shells: where a lasting `cd` left one, and which tools look like one.

use super::Gate;
use crate::state::OrgSnapshot;
use parking_lot::Mutex;
use std::collections::{BTreeSet, VecDeque};
use toolgate_api::Callee;
use toolgate_wire::json::Checked;

// For each agent.
const MAX_WORKSPACES: usize = 64;
const MAX_UNMAPPED: usize = 16;

#[derive(Default)]
pub struct Shells {
    /// Each workspace with its directory, the latest last.
    last_cd: Mutex<VecDeque<(String, String)>>,
    unmapped: Mutex<Vec<Callee>>,
}

impl Shells {
    pub fn last_cd(&self, workspace: &str) -> Option<String> {
        self.last_cd.lock().iter().find(|(own, _)| own == workspace).map(|(_, directory)| directory.clone())
    }

    pub fn note_cd(&self, workspace: &str, directory: &str) {
        let mut all = self.last_cd.lock();
        all.retain(|(own, _)| own != workspace);
        if all.len() == MAX_WORKSPACES {
            all.pop_front();
        }
        all.extend((directory != workspace).then(|| (workspace.into(), directory.into())));
    }

    pub fn note_unmapped(&self, org: &OrgSnapshot, callee: &Callee) {
        let mut all = self.unmapped.lock();
        if !all.contains(callee) {
            all.retain(|known| !org.rulebook.is_mapped(known));
            let has_room = all.len() < MAX_UNMAPPED;
            all.extend(has_room.then(|| callee.clone()));
        }
    }
}

/// Goes by the compact text, so that no call needs a tree of its arguments for this.
pub fn is_unmapped_shell(org: &OrgSnapshot, callee: &Callee, arguments: &Checked) -> bool {
    let may_be_one = match callee {
        // opencode's subagent tool has a `command`, which is a slash command.
        Callee::Model { name, .. } => name != "task",
        other => matches!(other, Callee::Mcp { .. }),
    };
    may_be_one && arguments.compact().contains(r#""command":"#) && !org.rulebook.is_mapped(callee)
}

impl Gate {
    /// The tools that were called with a `command` since the start, and that nothing maps.
    pub fn unmapped_tools(&self, org_name: &str, org: &OrgSnapshot) -> BTreeSet<String> {
        let agents = self.agents.in_org(&self.rules(), org_name);
        let noted = agents.iter().flat_map(|(_, agent)| agent.shells.unmapped.lock().clone());
        noted.filter(|callee| !org.rulebook.is_mapped(callee)).map(|callee| callee.audit_name()).collect()
    }
}
