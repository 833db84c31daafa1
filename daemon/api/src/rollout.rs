//! Rules as a file, and what surrounds it: differences, replay and history.

use crate::{Action, Budget, Endpoint, HostRule, LOCAL, LeakMode, LeakSection, Policy, Question, ToolMapping};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

/// The newest. Version 2 adds conditions, the `local:` names, and the sections from `tools` on.
pub const RULES_FILE_VERSION: u32 = 2;

/// An org's policies, host rules, registries and tool mappings. It holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RulesFile {
    pub version: u32,
    #[serde(default)]
    pub policies: Vec<Policy>,
    #[serde(default)]
    pub hosts: Vec<HostRule>,
    #[serde(default)]
    pub servers: Vec<Endpoint>,
    #[serde(default)]
    pub peers: Vec<Endpoint>,
    /// Left out, the org's stay as they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<ToolMapping>>,
    /// Left out, the org's stays as it is.
    #[serde(default, skip_serializing_if = "LeakSection::is_left_out")]
    pub leaks: LeakSection,
    /// Left out, the org's stay as they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budgets: Option<Vec<Budget>>,
    /// Verdicts that these rules must give, or the file is refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expect: Vec<Expectation>,
}

impl Default for RulesFile {
    fn default() -> Self {
        let (policies, hosts, servers, peers, tools, leaks, budgets, expect) = Default::default();
        Self { version: 1, policies, hosts, servers, peers, tools, leaks, budgets, expect }
    }
}

impl RulesFile {
    /// With the lowest version that holds it, so that an older Toolgate takes all that it would read rightly, and no more.
    pub fn in_lowest_version(mut self) -> Self {
        let is_new = self.policies.iter().any(|policy| !policy.when.is_empty() || policy.tool.starts_with(LOCAL))
            || self.policies.iter().any(|policy| !policy.marks.is_empty())
            || self.servers.iter().any(|server| server.pinned || server.stdio)
            || self.budgets.as_ref().is_some_and(|budgets| !budgets.is_empty())
            || self.hosts.iter().any(|rule| !rule.when.is_empty())
            || self.tools.as_ref().is_some_and(|tools| !tools.is_empty())
            || self.leaks.0.is_some_and(|mode| mode != LeakMode::Off);
        self.leaks.0.take_if(|_| !is_new);
        self.tools.take_if(|_| !is_new);
        self.budgets.take_if(|_| !is_new);
        Self { version: if is_new { 2 } else { 1 }, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    pub tool: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    /// The agent's directory and workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
    /// The labels that the run has.
    #[serde(default, deserialize_with = "crate::conditions::one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    pub action: Action,
}

impl Expectation {
    pub fn question(&self) -> Question {
        let Self { tool, agent, server, arguments, cwd, home, after, .. } = self.clone();
        Question { tool, agent, server, arguments, cwd, home, after, draft: None }
    }
}

/// One thing that a change adds (`before` is null), removes (`after` is null) or alters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// `policy`, `host`, `server`, `peer`, `tool`, `mode`, `agent`, `token`, `org`, `guard` and so on.
    pub kind: String,
    pub name: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// What `apply` or `rollback` did, or what `diff` says that `apply` would do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub revision: u64,
    pub changes: Vec<Difference>,
    /// Why new or changed rules may not do what their author meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Revision {
    pub revision: u64,
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    pub actor: String,
    pub operation: String,
    pub changes: Vec<Difference>,
}

/// One line of a replay's answer: `progress` lines, then the `report` or an `error`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplayLine {
    /// In bytes of the audit trail.
    Progress {
        done: u64,
        total: u64,
    },
    Report(ReplayReport),
    Error(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReplayReport {
    pub calls: u64,
    pub unchanged: u64,
    pub changed: u64,
    /// Records that lack what a verdict needs.
    pub unjudged: u64,
    pub changes: Vec<VerdictChange>,
    /// Whether `changes` was cut at its limit. The counts are always whole.
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VerdictChange {
    pub agent: String,
    pub tool: String,
    pub before: Action,
    pub after: Action,
    /// The draft's deciding rule.
    pub rule: Option<String>,
    pub count: u64,
}
