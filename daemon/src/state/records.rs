//! Everything that is stored, as plain data. A change edits a copy of it.

use super::table::{Kind, Table};
use super::{Error, store::Stored, token::TokenHash};
use anyhow::bail;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc};
use toolgate_api::{Agent, Credential, Endpoint, GuardConfig, HostRule, Mode, Permission, Policy, Row, RulesFile};
use toolgate_policy::{MAX_HOST_RULES, MAX_POLICIES, MAX_REGISTRY_ENTRIES};
use url::Url;

pub(super) const ORG: Kind = Kind { key: "org", noun: "org", limit: 1_000 };
pub(super) const ADMIN_TOKEN: Kind = Kind { key: "admin_token", noun: "admin token", limit: 1_000 };
// The limits below are for each org.
pub(super) const AGENT: Kind = Kind { key: "agent", noun: "agent", limit: 10_000 };
pub(super) const TOKEN: Kind = Kind { key: "token", noun: "agent token", limit: 50_000 };
pub(super) const POLICY: Kind = Kind { key: "policy", noun: "policy", limit: MAX_POLICIES };
pub(super) const HOST: Kind = Kind { key: "host", noun: "host rule", limit: MAX_HOST_RULES };
pub(super) const SERVER: Kind = Kind { key: "server", noun: "server", limit: MAX_REGISTRY_ENTRIES };
pub(super) const PEER: Kind = Kind { key: "peer", noun: "peer", limit: MAX_REGISTRY_ENTRIES };

// The other keys are `org/ORG`, `admin_token/NAME`, and `KIND/ORG/NAME` for what an org holds.
pub(super) const GUARD_KEY: &str = "guard";
pub(super) const AGENT_WAS_ADDED_KEY: &str = "agent_was_added";

#[derive(Clone)]
pub struct Records {
    pub orgs: Table<OrgRecords>,
    pub admin_tokens: Table<AdminTokenRecord>,
    pub guard: Arc<GuardConfig>,
    pub agent_was_added: bool,
}

#[derive(Clone)]
pub struct OrgRecords {
    pub settings: OrgSettings,
    pub agents: Table<Agent>,
    /// By token id.
    pub tokens: Table<TokenRecord>,
    pub policies: Table<Row<Policy>>,
    pub hosts: Table<Row<HostRule>>,
    pub servers: Table<Row<Registered>>,
    pub peers: Table<Row<Registered>>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OrgSettings {
    pub mode: Mode,
    pub created_at: Timestamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TokenRecord {
    pub agent: String,
    pub hash: TokenHash,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// It lives only while someone holds it.
    pub lease: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct AdminTokenRecord {
    pub hash: TokenHash,
    pub permission: Permission,
    pub scope: Option<String>,
    pub created_at: Timestamp,
}

/// An MCP server or an A2A peer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registered {
    pub endpoint: Endpoint,
    pub credential: Option<Credential>,
}

impl Records {
    pub(super) fn empty() -> Self {
        let guard = Arc::new(GuardConfig { enabled: false, rules: Vec::new() });
        Self { orgs: Table::new(&ORG), admin_tokens: Table::new(&ADMIN_TOKEN), guard, agent_was_added: false }
    }

    /// Takes in one stored value. They come in key order, so an org's entries may come before the org.
    pub(super) fn load(&mut self, key: &str, value: &Stored) -> anyhow::Result<()> {
        match *key.splitn(3, '/').collect::<Vec<_>>() {
            [GUARD_KEY] => self.guard = value.parse()?,
            [AGENT_WAS_ADDED_KEY] => self.agent_was_added = value.parse()?,
            ["admin_token", name] => drop(self.admin_tokens.set(name, value.parse()?)),
            ["org", org] => self.loading(org)?.settings = value.parse()?,
            ["agent", org, id] => drop(self.loading(org)?.agents.set(id, value.parse()?)),
            ["token", org, id] => drop(self.loading(org)?.tokens.set(id, value.parse()?)),
            ["policy", org, name] => drop(self.loading(org)?.policies.set(name, value.parse()?)),
            ["host", org, name] => drop(self.loading(org)?.hosts.set(name, value.parse()?)),
            ["server", org, name] => drop(self.loading(org)?.servers.set(name, value.parse()?)),
            ["peer", org, name] => drop(self.loading(org)?.peers.set(name, value.parse()?)),
            _ => bail!("a newer Toolgate wrote it. Install that version again"),
        }
        Ok(())
    }

    fn loading(&mut self, org: &str) -> Result<&mut OrgRecords, Error> {
        if self.orgs.get(org).is_none() {
            self.orgs.set(org, OrgRecords::new(Timestamp::UNIX_EPOCH));
        }
        self.orgs.edit(org)
    }
}

impl OrgRecords {
    pub fn new(created_at: Timestamp) -> Self {
        Self {
            settings: OrgSettings { mode: Mode::Enforce, created_at },
            agents: Table::new(&AGENT),
            tokens: Table::new(&TOKEN),
            policies: Table::new(&POLICY),
            hosts: Table::new(&HOST),
            servers: Table::new(&SERVER),
            peers: Table::new(&PEER),
        }
    }

    /// Each list is in name order.
    pub fn rules(&self) -> RulesFile {
        let endpoints = |table: &Table<Row<Registered>>| table.values().map(|row| row.value.endpoint.clone()).collect();
        RulesFile {
            policies: self.policies.values().map(|row| row.value.clone()).collect(),
            hosts: self.hosts.values().map(|row| row.value.clone()).collect(),
            servers: endpoints(&self.servers),
            peers: endpoints(&self.peers),
            ..RulesFile::default()
        }
    }

    /// Replaces all rules with those of a file that compiles.
    pub fn set_rules(&mut self, file: RulesFile) -> Result<(), Error> {
        self.policies.replace_rows(file.policies.into_iter().map(|rule| (rule.name.clone(), rule)).collect())?;
        self.hosts.replace_rows(file.hosts.into_iter().map(|rule| (rule.name.clone(), rule)).collect())?;
        self.servers.replace_rows(with_credentials(file.servers, &self.servers))?;
        self.peers.replace_rows(with_credentials(file.peers, &self.peers))
    }

    pub(super) fn has_same_rules(&self, other: &Self) -> bool {
        self.policies.is_same(&other.policies)
            && self.hosts.is_same(&other.hosts)
            && self.servers.is_same(&other.servers)
            && self.peers.is_same(&other.peers)
    }
}

fn with_credentials(endpoints: Vec<Endpoint>, old: &Table<Row<Registered>>) -> BTreeMap<String, Registered> {
    let entries = endpoints.into_iter().map(|endpoint| {
        let credential = old.get(&endpoint.name).and_then(|old| old.value.credential_for(&endpoint.url));
        (endpoint.name.clone(), Registered { endpoint, credential })
    });
    entries.collect()
}

impl Registered {
    /// A credential stays with the origin that it was given for, so that editing a URL cannot redirect a secret.
    pub fn credential_for(&self, url: &str) -> Option<Credential> {
        let same_origin = Url::parse(url).ok()?.origin() == Url::parse(&self.endpoint.url).ok()?.origin();
        self.credential.clone().filter(|_| same_origin)
    }
}
