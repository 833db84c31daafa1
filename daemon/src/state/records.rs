//! Everything that is stored, as plain data. A change edits a copy of it.

use super::{
    Error,
    kinds::{OrgRecords, unknown_kind},
    store::Stored,
    table::{Kind, Table},
    token::TokenHash,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use toolgate_api::{Credential, Endpoint, GuardConfig, Mode, Permission};
use url::Url;

pub(super) const ORG: Kind = Kind { key: "org", noun: "org", limit: 1_000 };
pub(super) const ADMIN_TOKEN: Kind = Kind { key: "admin_token", noun: "admin token", limit: 1_000 };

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
    /// Each stands in for the agent's own, in the calls that are made with this token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct AdminTokenRecord {
    pub hash: TokenHash,
    pub permission: Permission,
    pub scope: Option<String>,
    pub created_at: Timestamp,
}

/// The latest order that the fleet gave on one matter. It is stored with its effect, so none is taken twice.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OrderRecord {
    pub serial: u64,
    /// Of the signed text.
    pub sha256: String,
    pub group: String,
    /// For a bundle, that it had a guard. For a freeze, that it was no thaw.
    pub holds: bool,
}

impl OrderRecord {
    /// The name of the one for an org's bundle.
    pub const RULES: &str = "rules";
}

/// An MCP server or an A2A peer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registered {
    pub endpoint: Endpoint,
    pub credential: Option<Credential>,
}

impl TokenRecord {
    /// A further token stands for a run, which has its id. An agent's own token has no end.
    pub fn is_run(&self) -> bool {
        self.lease || self.expires_at.is_some()
    }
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
            [kind, org, name] => self.loading(org)?.load(kind, name, value)?,
            _ => return Err(unknown_kind(key)),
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

impl Registered {
    /// A credential stays with the origin that it was given for, so that editing a URL cannot redirect a secret.
    pub fn credential_for(&self, url: &str) -> Option<Credential> {
        let same_origin = Url::parse(url).ok()?.origin() == Url::parse(&self.endpoint.url).ok()?.origin();
        self.credential.clone().filter(|_| same_origin)
    }
}
