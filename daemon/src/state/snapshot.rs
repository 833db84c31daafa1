//! The records at one revision, compiled and indexed for the request path.

use super::kinds::OrgRecords;
use super::records::{ORG, Records, Registered};
use super::{
    Error,
    identities::{Identities, Identity},
    keyring::Keyring,
    table,
    token::TokenHash,
};
use jiff::Timestamp;
use std::{path::PathBuf, sync::Arc};
use toolgate_api::{Admin, Agent, LeakMode, Mode, Row};
use toolgate_policy::{Guard, Rulebook};

#[derive(Clone)]
pub struct Snapshot {
    pub revision: u64,
    pub guard: Arc<Guard>,
    pub keyring: Arc<Keyring>,
    /// Whether an agent was ever added, even if it has been removed since.
    pub agent_was_added: bool,
    pub records: Records,
    orgs: imbl::OrdMap<String, OrgSnapshot>,
    identities: Identities,
}

#[derive(Clone)]
pub struct OrgSnapshot {
    pub mode: Mode,
    pub leaks: LeakMode,
    pub has_pins: bool,
    /// Whether a rule waits for a label.
    pub reads_labels: bool,
    pub rulebook: Arc<Rulebook>,
    pub records: Arc<OrgRecords>,
}

impl Snapshot {
    pub(super) fn compile(revision: u64, records: Records, credentials: Vec<PathBuf>) -> Result<Self, Error> {
        let empty = Records::empty();
        let (guard, orgs, identities) = (Guard::compile(&empty.guard)?.into(), Default::default(), Default::default());
        let keyring = Arc::new(Keyring::of(&empty, credentials)?);
        Self { revision, guard, keyring, agent_was_added: false, records: empty, orgs, identities }
            .next(revision, records)
    }

    pub(super) fn with_credentials(&self, folders: Vec<PathBuf>) -> Result<Self, Error> {
        Ok(Self { keyring: Arc::new(Keyring::of(&self.records, folders)?), ..self.clone() })
    }

    /// Compiles what differs from this one, and shares the rest with it.
    pub(super) fn next(&self, revision: u64, records: Records) -> Result<Self, Error> {
        let is_same_guard = Arc::ptr_eq(&self.records.guard, &records.guard);
        let guard = if is_same_guard { self.guard.clone() } else { Arc::new(Guard::compile(&records.guard)?) };
        let (mut orgs, mut identities) = (self.orgs.clone(), self.identities.clone());
        let (empty, mut has_same_secrets) = (OrgRecords::new(Timestamp::UNIX_EPOCH), true);
        for (name, before, after) in self.records.orgs.touched(&records.orgs) {
            let before = before.unwrap_or(&empty);
            has_same_secrets &= before.secrets.touched(&after.unwrap_or(&empty).secrets).is_empty();
            identities.update(before, after.unwrap_or(&empty));
            let mut rulebook = orgs.remove(name).map(|old| old.rulebook).unwrap_or_default();
            if let Some(org) = records.orgs.get(name) {
                update(&mut rulebook, before, org)?;
                let mode = org.settings.mode;
                let leaks = org.leaks.values().next().map_or(LeakMode::Off, |row| row.value.mode);
                let (has_pins, reads_labels) =
                    (org.servers.values().any(|row| row.value.endpoint.pinned), rulebook.reads_labels());
                orgs.insert(
                    name.into(),
                    OrgSnapshot { mode, leaks, has_pins, reads_labels, rulebook, records: org.clone() },
                );
            }
        }
        let keyring = match has_same_secrets {
            true => self.keyring.clone(),
            false => Arc::new(Keyring::of(&records, self.keyring.folders.clone())?),
        };
        Ok(Self { revision, guard, keyring, agent_was_added: records.agent_was_added, records, orgs, identities })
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

    /// `None` if the token is unknown or has expired.
    pub fn agent_by_token(&self, hash: &TokenHash) -> Option<&Identity> {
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

fn update(rulebook: &mut Arc<Rulebook>, before: &OrgRecords, after: &OrgRecords) -> Result<(), Error> {
    fn rule<T>(row: Option<&Row<T>>) -> Option<&T> {
        row.map(|row| &row.value)
    }
    for (_, old, new) in before.policies.touched(&after.policies) {
        Arc::make_mut(rulebook).change_policy(rule(old), rule(new))?;
    }
    for (_, old, new) in before.hosts.touched(&after.hosts) {
        Arc::make_mut(rulebook).change_host_rule(rule(old), rule(new))?;
    }
    if !(before.servers.is_same(&after.servers) && before.peers.is_same(&after.peers)) {
        Arc::make_mut(rulebook).set_registries(&after.servers.export(), &after.peers.export())?;
    }
    if !before.tools.is_same(&after.tools) {
        Arc::make_mut(rulebook).set_tools(&after.tools.export())?;
    }
    Ok(())
}
