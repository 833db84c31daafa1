//! Orgs and their agents.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const DEFAULT_ORG: &str = "default";
/// The agent that callers with no credentials are, where that is allowed.
pub const ANONYMOUS_AGENT: &str = "anonymous";

crate::words! {
    #[derive(Default)]
    Mode {
        #[default]
        Enforce = "enforce",
        /// Tool and host rules record what they would have refused, and refuse nothing.
        Monitor = "monitor",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Org {
    pub name: String,
    pub mode: Mode,
    pub agents: usize,
    pub policies: usize,
    /// Its rules come from the fleet, and cannot be changed on this host.
    #[serde(default)]
    pub managed: bool,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOrg {
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RemoveOrg {
    /// Remove the org's agents with it.
    pub force: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ModeSetting {
    pub mode: Mode,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Agent {
    pub id: String,
    pub org: String,
    pub uid: Option<u32>,
    pub frozen: bool,
    /// What `$WORKSPACE` and `~` stand for in rules, unless a token has its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAgent {
    pub id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentPatch {
    #[serde(default, deserialize_with = "crate::nullable", skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Option<String>>,
    #[serde(default, deserialize_with = "crate::nullable", skip_serializing_if = "Option::is_none")]
    pub home: Option<Option<String>>,
}

/// The only time that a token is shown.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AgentToken {
    pub id: String,
    pub org: String,
    pub token: String,
    /// Names the token in routes and records. It is no secret.
    pub token_id: String,
    /// For a further token: the run that it stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// Set when adding this agent ended anonymous access.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
}

/// A further token for an agent, as `env` and `run` mint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewAgentToken {
    /// 30 days if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_seconds: Option<u64>,
    /// The token lives only while a request to its `hold` route stays open.
    pub lease: bool,
    /// What `$WORKSPACE` and `~` stand for in the calls made with it. Left out, the agent's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
}

/// A token that an operator made, in place of all that the agent has.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OwnToken {
    pub token: String,
}
