//! Why something did not happen, as an agent is told.

use crate::http::body::{self, Body};
use http::{HeaderValue, Response, StatusCode, header};
use std::{fmt, time::Duration};
use toolgate_api::{AgentError, AgentErrorDetail, CallStatus, ErrorType};

#[derive(Clone, Debug)]
pub struct Refusal {
    pub kind: ErrorType,
    /// Names the cause and, where there is one, the fix.
    pub message: String,
    /// What the audit trail says instead, where the message may quote a call's arguments.
    pub recorded: Option<Box<str>>,
    pub rule: Option<String>,
    pub retry_after: Option<Duration>,
    /// The kind's own status, unless HTTP has a more exact one.
    pub status: StatusCode,
    /// The config key of the limit that was passed, for the metrics.
    pub limit: Option<&'static str>,
}

impl Refusal {
    pub fn new(kind: ErrorType, message: impl Into<String>) -> Self {
        let status = StatusCode::from_u16(kind.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        Self { kind, message: message.into(), recorded: None, rule: None, retry_after: None, status, limit: None }
    }

    /// `key` is a config key, such as `limits.memory`.
    pub fn past_limit(kind: ErrorType, what: impl fmt::Display, key: &'static str) -> Self {
        let (section, name) = key.split_once('.').unwrap_or_default();
        let message = format!("{what}; the setting is [{section}] {name} in Toolgate's config");
        Self { limit: Some(key), ..Self::new(kind, message) }
    }

    pub fn by_rule(self, rule: impl Into<String>) -> Self {
        Self { rule: Some(rule.into()), ..self }
    }

    pub fn recorded_as(self, reason: impl Into<Box<str>>) -> Self {
        Self { recorded: Some(reason.into()), ..self }
    }

    /// For a request that may hold a call and cannot be judged. A parser's own words stand in brackets.
    pub fn unreadable(why: impl fmt::Display) -> Self {
        let message = format!("Toolgate refused the request: {why}.");
        let unquoted = message.split(['(', '"']).next().unwrap_or_default().trim_end().to_owned();
        Self::new(ErrorType::BadRequest, message).recorded_as(unquoted)
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub fn audit_status(&self) -> CallStatus {
        match self.kind {
            ErrorType::GuardBlocked => CallStatus::Blocked,
            ErrorType::PolicyDenied | ErrorType::RateLimited | ErrorType::SsrfBlocked | ErrorType::Authentication => {
                CallStatus::Denied
            }
            _ => CallStatus::Failed,
        }
    }

    /// The agent API's form: `{"error": {"type", "message"}}`.
    pub fn to_json(&self) -> String {
        let error = AgentErrorDetail { kind: self.kind, message: self.message.clone(), rule: self.rule.clone() };
        serde_json::to_string(&AgentError { error }).unwrap_or_default()
    }

    pub fn to_response(&self) -> Response<Body> {
        self.response_with("application/json", self.to_json().into_bytes())
    }

    pub fn response_with(&self, content_type: &'static str, content: Vec<u8>) -> Response<Body> {
        let mut response = body::response(self.status, content_type, content);
        if let Some(wait) = self.retry_after {
            response.headers_mut().insert(header::RETRY_AFTER, whole_seconds(wait).into());
        }
        let challenge = match self.status {
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => (header::PROXY_AUTHENTICATE, "Basic realm=\"toolgate\""),
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer realm=\"toolgate\""),
            _ => return response,
        };
        response.headers_mut().insert(challenge.0, HeaderValue::from_static(challenge.1));
        response
    }

    /// The form that goes into an MCP result or a model's answer, where a used-up quota is a policy denial.
    pub fn to_wire(&self) -> toolgate_wire::Refusal {
        let kind = if self.kind == ErrorType::RateLimited { ErrorType::PolicyDenied } else { self.kind };
        toolgate_wire::Refusal { kind: kind.as_str(), rule: self.rule.clone(), message: self.message.clone() }
    }
}

/// Rounded up, so that a retry at that time succeeds.
pub fn whole_seconds(wait: Duration) -> u64 {
    wait.as_secs() + u64::from(wait.subsec_nanos() > 0)
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

/// An error and its causes, outermost first.
pub fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// The innermost cause, which is the one that tells a person something.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
