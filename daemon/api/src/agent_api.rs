//! The agent API, on the proxy's port.

use serde::{Deserialize, Serialize};

/// The name under which the agent API answers through the proxy.
pub const AGENT_API_HOST: &str = "toolgate.internal";
/// Names the task for the audit trail. Never forwarded.
pub const TASK_HEADER: &str = "x-yabanin-task";

crate::words! {
    ErrorType {
        PolicyDenied = "policy_denied",
        GuardBlocked = "guard_blocked",
        RateLimited = "rate_limited",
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
