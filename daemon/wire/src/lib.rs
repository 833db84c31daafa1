//! Turns bytes into tool calls, and verdicts into bytes. Owns no socket, clock, file or runtime.

pub mod a2a;
pub mod json;
pub mod mcp;
pub mod model;
pub mod request;
pub mod sse;

use serde_json::Value;

/// What the gate said of one call.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Allow,
    /// An admin approved the call with these arguments in place of its own.
    Edit(Value),
    Refuse(Refusal),
}

/// Why a call was refused, in the words that the agent will read.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// The agent API's error type, such as `policy_denied` or `guard_blocked`.
    pub kind: &'static str,
    pub rule: Option<String>,
    /// Names the tool and the reason.
    pub message: String,
}
