//! Agents by their tokens and uids.

use super::{kinds::OrgRecords, records::TokenRecord, token::TokenHash};
use imbl::HashMap;
use jiff::Timestamp;
use std::{collections::HashSet, sync::Arc};
use toolgate_api::Agent;

#[derive(Clone)]
pub struct Identity {
    /// With the token's workspace and home, where it has them.
    pub agent: Arc<Agent>,
    /// `None` for the agent's standing run.
    pub run: Option<Arc<str>>,
}

#[derive(Clone, Default)]
pub struct Identities {
    pub by_token: HashMap<TokenHash, (Identity, Option<Timestamp>)>,
    pub by_uid: HashMap<u32, Arc<Agent>>,
}

impl Identities {
    /// Follows a change to one org.
    pub fn update(&mut self, before: &OrgRecords, after: &OrgRecords) {
        let agents = before.agents.touched(&after.agents);
        for uid in agents.iter().filter_map(|(_, old, _)| (*old)?.uid) {
            self.by_uid.remove(&uid);
        }
        let present = agents.iter().filter_map(|(id, ..)| after.agents.get(id));
        self.by_uid.extend(present.filter_map(|agent| Some((agent.uid?, agent.clone()))));

        for (id, old, new) in before.tokens.touched(&after.tokens) {
            old.iter().for_each(|old| drop(self.by_token.remove(&old.hash)));
            new.iter().for_each(|new| self.index(after, id, new));
        }
        // A new agent has only new tokens.
        let changed: HashSet<_> = agents.iter().filter(|(_, old, _)| old.is_some()).map(|(id, ..)| *id).collect();
        if !changed.is_empty() {
            let theirs = after.tokens.iter().filter(|(_, token)| changed.contains(token.agent.as_str()));
            theirs.for_each(|(id, token)| self.index(after, id, token));
        }
    }

    fn index(&mut self, org: &OrgRecords, id: &str, token: &TokenRecord) {
        let identity = |agent| Identity { agent: as_seen_by(token, agent), run: token.is_run().then(|| id.into()) };
        match org.agents.get(&token.agent) {
            Some(agent) => self.by_token.insert(token.hash, (identity(agent), token.expires_at)),
            None => self.by_token.remove(&token.hash),
        };
    }
}

fn as_seen_by(token: &TokenRecord, agent: &Arc<Agent>) -> Arc<Agent> {
    if token.workspace.is_none() && token.home.is_none() {
        return agent.clone();
    }
    let agent = Agent::clone(agent);
    Arc::new(Agent {
        workspace: token.workspace.clone().or(agent.workspace),
        home: token.home.clone().or(agent.home),
        ..agent
    })
}
