//! Tool policies, presets and host rules.

use crate::{Conditions, HostConditions, PartVerdict};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

/// The subject that stands for every agent of an org.
pub const EVERY_AGENT: &str = "*";
pub const DEFAULT_PRIORITY: i64 = 100;

crate::words! {
    Action {
        Allow = "allow",
        Deny = "deny",
        Ask = "ask",
        /// For a rule that only marks. It is never a verdict.
        Watch = "watch",
    }
}

crate::words! {
    /// Narrows a deny or ask rule by a tool's MCP annotations.
    ToolClass {
        Destructive = "destructive",
        Writes = "writes",
        OpenWorld = "open-world",
    }
}

/// A tool policy as an admin writes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub name: String,
    #[serde(default = "every_agent", alias = "agent")]
    pub subject: String,
    /// A tool name, with an optional trailing `*`.
    pub tool: String,
    pub action: Action,
    /// From 0 to 1000; the lower wins.
    #[serde(default = "default_priority")]
    pub priority: i64,
    #[serde(default = "crate::yes")]
    pub enabled: bool,
    /// Calls for each agent on an allow rule, such as `10/min`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<ToolClass>,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub when: Conditions,
    /// The labels that a matching call gives its run, if it passes.
    #[serde(default, deserialize_with = "crate::conditions::one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<String>,
}

impl Policy {
    /// An enabled rule for every agent, at the default priority.
    pub fn new(name: impl Into<String>, action: Action, tool: impl Into<String>) -> Self {
        let (name, tool, subject, when) = (name.into(), tool.into(), every_agent(), Conditions::default());
        Self {
            name,
            subject,
            tool,
            action,
            priority: DEFAULT_PRIORITY,
            enabled: true,
            limit: None,
            class: None,
            when,
            marks: Vec::new(),
        }
    }
}

/// A stored rule or registry entry: its own fields, and when they were written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Row<T> {
    #[serde(flatten)]
    pub value: T,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
}

/// A rule as it was just stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Saved<T> {
    #[serde(flatten)]
    pub value: T,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Timestamp,
    /// Why it may not do what its author meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl<T> Saved<T> {
    pub fn new(Row { value, created_at, updated_at }: Row<T>, warnings: Vec<String>) -> Self {
        Self { value, created_at, updated_at, warnings }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyPatch {
    #[serde(alias = "agent", skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    #[serde(default, deserialize_with = "crate::nullable", skip_serializing_if = "Option::is_none")]
    pub limit: Option<Option<String>>,
    #[serde(default, deserialize_with = "crate::nullable", skip_serializing_if = "Option::is_none")]
    pub class: Option<Option<ToolClass>>,
    /// Replaces all of the rule's conditions.
    #[serde(default, deserialize_with = "crate::nullable", skip_serializing_if = "Option::is_none")]
    pub when: Option<Option<Conditions>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marks: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Preset {
    pub name: String,
    pub description: String,
    pub policies: Vec<Policy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PresetApplied {
    pub preset: String,
    pub created: usize,
    pub skipped_existing: usize,
}

/// "What happens if this agent calls this tool?"
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    /// A bare name, or one that starts with `mcp:`, `a2a:`, `yabanin:` or `local:`.
    pub tool: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The registered server or the host that offers the tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// Left out, the call is judged by its names alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    /// The agent's directory, which is its workspace too. Left out, the one that was set for the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
    /// The labels that the run has.
    #[serde(default, deserialize_with = "crate::conditions::one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// A policy that is not saved, to be tried among the others or in its namesake's place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<Policy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    /// The tool rules' verdict.
    pub action: Action,
    /// The winner; null when no rule matches.
    pub rule: Option<String>,
    /// Why the winner won.
    pub reason: String,
    /// The names that rules see the call as.
    pub names: Vec<String>,
    /// Every matching rule, the winner first.
    pub matches: Vec<MatchedPolicy>,
    pub mode: crate::Mode,
    /// What a real call would get, after a freeze, host rules, monitor mode and the guard.
    pub outcome: Action,
    /// What the agent would be told, or why the outcome is not the verdict.
    pub outcome_reason: Option<String>,
    pub parts: Vec<PartVerdict>,
    /// The labels that the call would give its run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<String>,
    /// The rules that would match if they were switched on.
    pub disabled: Vec<Policy>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MatchedPolicy {
    #[serde(flatten)]
    pub policy: Policy,
    /// The name that the pattern matched.
    pub matched: String,
    /// Why it lost; null for the winner.
    pub lost_because: Option<String>,
}

crate::words! {
    HostAction {
        Allow = "allow",
        Deny = "deny",
        /// Relay the bytes without interception.
        Tunnel = "tunnel",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HostRule {
    pub name: String,
    #[serde(default = "every_agent", alias = "agent")]
    pub subject: String,
    /// A host, `*.suffix` or `*`, with an optional port.
    pub host: String,
    pub action: HostAction,
    #[serde(default, skip_serializing_if = "HostConditions::is_empty")]
    pub when: HostConditions,
}

impl HostRule {
    /// A rule for every agent and request.
    pub fn new(name: impl Into<String>, action: HostAction, host: impl Into<String>) -> Self {
        Self { name: name.into(), subject: every_agent(), host: host.into(), action, when: HostConditions::default() }
    }
}

fn every_agent() -> String {
    EVERY_AGENT.into()
}

fn default_priority() -> i64 {
    DEFAULT_PRIORITY
}
