//! Calls that wait for an admin.

use crate::Surface;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub id: String,
    pub org: String,
    pub agent: String,
    pub task: Option<String>,
    pub surface: Surface,
    pub tool: String,
    /// The `ask` rule.
    pub rule: String,
    /// The command, path or address that met it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    pub host: Option<String>,
    pub arguments: Value,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

impl Approval {
    /// For where a secret may not go.
    pub fn without_arguments(&self) -> Self {
        let [id, org, agent, tool, rule] =
            [&self.id, &self.org, &self.agent, &self.tool, &self.rule].map(String::clone);
        let (task, host) = (self.task.clone(), self.host.clone());
        Self { id, org, agent, task, tool, rule, host, part: None, arguments: Value::Null, ..*self }
    }
}

/// An agent's calls of one tool under one rule, approved for a period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StandingApproval {
    /// That of the call with which it was given.
    pub id: String,
    pub org: String,
    pub agent: String,
    pub tool: String,
    pub rule: String,
    pub actor: String,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    /// Replaces the call's arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    /// Also approves this agent's further calls of this tool under this rule, for so long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub for_seconds: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reject {
    /// Shown to the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}
