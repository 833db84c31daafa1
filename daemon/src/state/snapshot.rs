//! The records at one revision, compiled and indexed for the request path.

use super::kinds::OrgRecords;
use super::records::{ORG, Records, Registered, TokenRecord};
use super::{Error, table, token::TokenHash};
use jiff::Timestamp;
use std::{collections::HashMap, sync::Arc};
use toolgate_api::{Admin, Agent, Mode};
use toolgate_policy::{Guard, Rulebook};

pub struct Snapshot {
    pub revision: u64,
    pub guard: Arc<Guard>,
    /// Whether an agent was ever added, even if it has been removed since.
    pub agent_was_added: bool,
    pub records: Records,
    orgs: HashMap<String, OrgSnapshot>,
    identities: Arc<Identities>,
}

#[derive(Clone)]
pub struct OrgSnapshot {
    pub mode: Mode,
    pub rulebook: Arc<Rulebook>,
    pub records: Arc<OrgRecords>,
}

#[derive(Default)]
struct Identities {
    by_token: HashMap<TokenHash, (Arc<Agent>, Option<Timestamp>)>,
    by_uid: HashMap<u32, Arc<Agent>>,
}

impl Snapshot {
    /// Compiles what differs from `old`, and shares the rest with it.
    pub(super) fn compile(revision: u64, records: Records, old: Option<&Self>) -> Result<Self, Error> {
        let guard = match old {
            Some(old) if Arc::ptr_eq(&old.records.guard, &records.guard) => old.guard.clone(),
            _ => Arc::new(Guard::compile(&records.guard)?),
        };
        let mut orgs = HashMap::new();
        for (name, org) in records.orgs.iter() {
            let rulebook = match old.and_then(|old| old.org(name)) {
                Some(old) if old.records.has_same_rules(org) => old.rulebook.clone(),
                _ => Arc::new(Rulebook::compile(&org.rules())?),
            };
            orgs.insert(name.into(), OrgSnapshot { mode: org.settings.mode, rulebook, records: org.clone() });
        }
        let identities = match old {
            Some(old) if has_same_identities(&old.records, &records) => old.identities.clone(),
            _ => Arc::new(Identities::of(&records)),
        };
        Ok(Self { revision, guard, agent_was_added: records.agent_was_added, records, orgs, identities })
    }

    pub fn org(&self, name: &str) -> Option<&OrgSnapshot> {
        self.orgs.get(name)
    }

    pub fn find_org(&self, name: &str) -> Result<&OrgSnapshot, Error> {
        self.org(name).ok_or_else(|| table::missing(&ORG, name))
    }

    pub fn agent(&self, org: &str, id: &str) -> Option<&Arc<Agent>> {
        self.org(org)?.records.agents.get(id)
    }

    /// With the token's workspace and home, where it has them. `None` if the token is unknown or has expired.
    pub fn agent_by_token(&self, hash: &TokenHash) -> Option<&Arc<Agent>> {
        let (agent, expires_at) = self.identities.by_token.get(hash)?;
        expires_at.is_none_or(|end| Timestamp::now() < end).then_some(agent)
    }

    pub fn agent_by_uid(&self, uid: u32) -> Option<&Arc<Agent>> {
        self.identities.by_uid.get(&uid)
    }

    pub fn has_uid_agents(&self) -> bool {
        !self.identities.by_uid.is_empty()
    }

    pub fn admin_by_token(&self, hash: &TokenHash) -> Option<Admin> {
        let (name, token) = self.records.admin_tokens.iter().find(|(_, token)| token.hash == *hash)?;
        Some(Admin { actor: format!("token:{name}"), permission: token.permission, scope: token.scope.clone() })
    }
}

impl OrgSnapshot {
    pub fn server(&self, name: &str) -> Option<&Registered> {
        self.records.servers.get(name).map(|row| &row.value)
    }

    pub fn peer(&self, name: &str) -> Option<&Registered> {
        self.records.peers.get(name).map(|row| &row.value)
    }
}

impl Identities {
    fn of(records: &Records) -> Self {
        let mut index = Self::default();
        for org in records.orgs.values() {
            index.by_uid.extend(org.agents.values().filter_map(|agent| Some((agent.uid?, agent.clone()))));
            for token in org.tokens.values() {
                if let Some(agent) = org.agents.get(&token.agent) {
                    index.by_token.insert(token.hash, (as_seen_by(token, agent), token.expires_at));
                }
            }
        }
        index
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

fn has_same_identities(old: &Records, new: &Records) -> bool {
    old.orgs.touched(&new.orgs).into_iter().all(|(_, old, new)| {
        old.zip(new).is_some_and(|(old, new)| old.agents.is_same(&new.agents) && old.tokens.is_same(&new.tokens))
    })
}
