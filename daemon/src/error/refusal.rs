//! A decision: a rule, an admin or a check said no.

use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Refusal {
    pub ground: Ground,
    pub rule: Option<String>,
    /// Whether that is a tool rule with a condition.
    pub by_condition: bool,
    /// Names the cause and, where there is one, the fix.
    pub message: String,
    /// What the audit trail says instead, where the message may quote a call's arguments.
    pub recorded: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ground {
    /// A tool rule, a host rule or an admin.
    Policy,
    Quota {
        retry_after: Duration,
    },
    Budget,
    Guard,
    /// The address check.
    Address,
    /// The caller is no agent that is served.
    Identity,
    /// The request names another host than the one that was judged.
    Misdirected,
}

impl Refusal {
    pub fn new(ground: Ground, message: impl Into<String>) -> Self {
        Self { ground, rule: None, by_condition: false, message: message.into(), recorded: None }
    }

    pub fn by_rule(self, rule: impl Into<String>) -> Self {
        Self { rule: Some(rule.into()), ..self }
    }
}
