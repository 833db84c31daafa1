//! The agent API, on the proxy's port.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The name under which the agent API answers through the proxy.
pub const AGENT_API_HOST: &str = "toolgate.internal";
/// Names the task for the audit trail. Never forwarded.
pub const TASK_HEADER: &str = "x-yabanin-task";

crate::words! {
    ErrorType {
        PolicyDenied = "policy_denied",
        GuardBlocked = "guard_blocked",
        RateLimited = "rate_limited",
        BudgetSpent = "budget_spent",
        Authentication = "authentication_error",
        AgentOnly = "agent_only",
        SsrfBlocked = "ssrf_blocked",
        BadRequest = "bad_request",
        TooLarge = "too_large",
        NotFound = "not_found",
        Upstream = "upstream",
        Unavailable = "unavailable",
        Timeout = "timeout",
    }
}

impl ErrorType {
    pub fn http_status(self) -> u16 {
        match self {
            Self::SsrfBlocked | Self::BadRequest => 400,
            Self::Authentication => 401,
            Self::BudgetSpent => 402,
            Self::PolicyDenied | Self::GuardBlocked | Self::AgentOnly => 403,
            Self::NotFound => 404,
            Self::TooLarge => 413,
            Self::RateLimited => 429,
            Self::Upstream => 502,
            Self::Unavailable => 503,
            Self::Timeout => 504,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentError {
    pub error: AgentErrorDetail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentErrorDetail {
    #[serde(rename = "type")]
    pub kind: ErrorType,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
}

/// The body of `POST /api/mcp/invoke` and `POST /api/calls`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolCall {
    pub server: String,
    pub tool: String,
    /// The tool's arguments.
    #[serde(default)]
    pub params: Value,
}

/// The body of `POST /api/a2a/send`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PeerSend {
    pub agent: String,
    pub params: Value,
}

/// The answer to `POST /api/calls` when the call may run. A refusal is an [`AgentError`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallAllowed {
    /// Names the call in `POST /api/calls/{id}/outcome`.
    pub id: String,
    /// The arguments that an admin approved in place of the call's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub params: Option<Value>,
}

/// The body of `POST /api/calls/batch`: calls that run together or not at all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallBatch {
    pub server: String,
    pub calls: Vec<BatchedCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BatchedCall {
    pub tool: String,
    #[serde(default)]
    pub params: Value,
    /// Of a further round of input.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub request_state: String,
}

/// One entry for each call of the batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BatchVerdict {
    Allowed(Vec<CallAllowed>),
    /// Null for a call that only shares the batch with a refused one.
    Refused(Vec<Option<AgentErrorDetail>>),
}

crate::words! {
    Ending {
        Completed = "completed",
        Failed = "failed",
    }
}

/// The body of `POST /api/calls/{id}/outcome`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallOutcome {
    pub status: Ending,
    /// Set if the server asked for input: its `requestState`, or empty if it gave none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_state: Option<String>,
}

/// The body of `POST /api/calls/visible`, and its answer, in which the denied tools are left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolNames {
    pub server: String,
    pub tools: Vec<String>,
    /// For pinning: each of the tools as its server listed it, in JSON.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub definitions: Vec<String>,
    /// Whether the list ends with this page.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub last_page: bool,
    /// The server's own. The answer has them only if the agent may see them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
}
