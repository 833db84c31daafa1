//! How a request or a call ends when it does not succeed.

use super::{Ground, Refusal};
use std::{fmt, time::Duration};
use toolgate_api::{AgentErrorDetail, ErrorType};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.message())]
pub enum Failure {
    Refused(Refusal),
    /// Nobody said no.
    Fault {
        fault: Fault,
        message: String,
        /// What the audit trail says instead, where the message may quote a call's arguments.
        recorded: Option<Box<str>>,
        /// The config key of the limit that was passed, for the metrics.
        limit: Option<&'static str>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    BadRequest,
    /// By its own client.
    Cancelled,
    UnknownCoding,
    UnknownFraming,
    /// A WebSocket whose frames cannot be judged.
    NeedsHttp,
    NotAnAgent,
    NotFound,
    TooLarge,
    TooManyOpen,
    SlowClient,
    Upstream,
    Timeout,
    Unavailable,
    BreakerOpen {
        retry_after: Duration,
    },
}

impl Failure {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self::Fault { fault, message: message.into(), recorded: None, limit: None }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(Fault::BadRequest, message)
    }

    pub fn upstream(message: impl Into<String>) -> Self {
        Self::new(Fault::Upstream, message)
    }

    /// `key` is a config key, such as `limits.memory`.
    pub fn past_limit(fault: Fault, what: impl fmt::Display, key: &'static str) -> Self {
        let (section, name) = key.split_once('.').unwrap_or_default();
        let message = format!("{what}; the setting is [{section}] {name} in Toolgate's config");
        Self::Fault { fault, message, recorded: None, limit: Some(key) }
    }

    /// For a request that may hold a call and cannot be judged. `cause` is `why` without what that quotes of it.
    pub fn unreadable(why: impl fmt::Display, cause: impl fmt::Display) -> Self {
        let [message, recorded] =
            [&why as &dyn fmt::Display, &cause].map(|why| format!("Toolgate refused the request: {why}."));
        Self::Fault { fault: Fault::BadRequest, message, recorded: Some(recorded.into()), limit: None }
    }

    pub fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        let (Self::Refused(Refusal { message, .. }) | Self::Fault { message, .. }) = &mut self;
        *message = reword(message);
        self
    }

    pub fn message(&self) -> &str {
        let (Self::Refused(Refusal { message, .. }) | Self::Fault { message, .. }) = self;
        message
    }

    /// The reason for the audit trail and the log.
    pub fn recorded(&self) -> &str {
        let (Self::Refused(Refusal { recorded, .. }) | Self::Fault { recorded, .. }) = self;
        recorded.as_deref().unwrap_or(self.message())
    }

    pub fn rule(&self) -> Option<&str> {
        if let Self::Refused(refusal) = self { refusal.rule.as_deref() } else { None }
    }

    /// Whether a tool rule with a condition refused, or asked in vain.
    pub fn is_by_condition(&self) -> bool {
        matches!(self, Self::Refused(Refusal { by_condition: true, .. }))
    }

    pub fn limit(&self) -> Option<&'static str> {
        if let Self::Fault { limit, .. } = self { *limit } else { None }
    }

    /// For the one who counts it: a failure may end several permits.
    pub fn take_limit(&mut self) -> Option<&'static str> {
        if let Self::Fault { limit, .. } = self { limit.take() } else { None }
    }

    /// What agents know it as.
    pub fn kind(&self) -> ErrorType {
        match self {
            Self::Refused(refusal) => match refusal.ground {
                Ground::Policy | Ground::Misdirected => ErrorType::PolicyDenied,
                Ground::Quota { .. } => ErrorType::RateLimited,
                Ground::Budget => ErrorType::BudgetSpent,
                Ground::Guard => ErrorType::GuardBlocked,
                Ground::Address => ErrorType::SsrfBlocked,
                Ground::Identity => ErrorType::Authentication,
            },
            Self::Fault { fault, .. } => match fault {
                Fault::BadRequest
                | Fault::Cancelled
                | Fault::UnknownCoding
                | Fault::UnknownFraming
                | Fault::NeedsHttp => ErrorType::BadRequest,
                Fault::NotAnAgent => ErrorType::AgentOnly,
                Fault::NotFound => ErrorType::NotFound,
                Fault::TooLarge => ErrorType::TooLarge,
                Fault::Upstream => ErrorType::Upstream,
                Fault::Timeout | Fault::SlowClient => ErrorType::Timeout,
                Fault::Unavailable | Fault::TooManyOpen | Fault::BreakerOpen { .. } => ErrorType::Unavailable,
            },
        }
    }

    /// The agent API's form.
    pub fn detail(&self) -> AgentErrorDetail {
        AgentErrorDetail { kind: self.kind(), message: self.message().into(), rule: self.rule().map(Into::into) }
    }

    /// The form that goes into an MCP result or a model's answer, where a used-up quota is a policy denial.
    pub fn to_wire(&self) -> toolgate_wire::Refusal {
        let AgentErrorDetail { kind, message, rule } = self.detail();
        let kind = if kind == ErrorType::RateLimited { ErrorType::PolicyDenied } else { kind };
        toolgate_wire::Refusal { kind: kind.as_str(), rule, message }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<toolgate_wire::request::Unreadable> for Failure {
    fn from(why: toolgate_wire::request::Unreadable) -> Self {
        Self::unreadable(&why, why.without_quotes())
    }
}
