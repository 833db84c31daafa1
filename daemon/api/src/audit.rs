//! The audit trail's records, and the questions that can be asked of it.

use crate::{Action, Callee, Difference, Hints, RecordedPart, Surface, Tokens};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

pub const AUDIT_VERSION: u32 = 1;

crate::words! {
    #[derive(Default)]
    RecordKind {
        Call = "call",
        /// A proxied request that held no tool call.
        #[default]
        Request = "request",
        /// A connection relayed without inspection.
        Tunnel = "tunnel",
        Change = "change",
        /// Records that could not be written, or may be missing.
        Gap = "gap",
        /// A call that has been running for a while. Only a query for this kind lists it.
        Began = "began",
    }
}

crate::words! {
    CallStatus {
        Completed = "completed",
        Failed = "failed",
        /// By a policy, a quota, an admin, a host rule or the address check.
        Denied = "denied",
        /// By the guard.
        Blocked = "blocked",
    }
}

/// One line of the trail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Record {
    /// The format's version.
    pub v: u32,
    pub seq: u64,
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    #[serde(flatten)]
    pub event: Event,
    /// SHA-256 over the record before and this one, in hex.
    pub hash: String,
}

/// What happened. The fields up to `rule`, and `revision`, are always present; the others only where they apply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Event {
    pub kind: RecordKind,
    pub org: Option<String>,
    pub agent: Option<String>,
    pub task: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    pub surface: Option<Surface>,
    pub tool: Option<String>,
    pub status: Option<CallStatus>,
    /// The deciding policy, host rule or guard rule.
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What the tool or host rules said, where that was not `allow`. In monitor mode it had no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Action>,
    /// The rules would have refused or held this, but the org was in monitor mode.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub monitored: bool,
    /// Its client left or cancelled while it waited for approval. Its status is `failed`, though it never ran.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
    /// An admin replaced its arguments.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub edited: bool,
    /// The deciding rule's quota was used up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub over_limit: bool,
    /// The revision of the rules that decided, or that a change made.
    pub revision: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,

    /// The names that rules saw.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callee: Option<Callee>,
    /// Only where a trusted server gave some.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hints: Option<Hints>,
    /// Where the rules needed the call read, or the org was in monitor mode.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<RecordedPart>,
    /// What the parts' paths were resolved by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
    /// The size and SHA-256 of the arguments as compact JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments_sha256: Option<String>,
    /// Only with `[audit] arguments = true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// Never with its query.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_status: Option<u16>,

    /// The secrets whose values the daemon put in for their placeholders.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// Those whose placeholders were sent as they are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub placeholders: Vec<String>,
    /// The format of a key that it held, or `secret.NAME`. The key is never recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leak: Option<String>,
    /// The labels that the call gave its run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<String>,
    /// The model that a request asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Left out where its answer gave no counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Tokens>,
    /// Who made a change, or answered an approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Difference>,

    /// Ties a call's record to its `began`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// How many records a gap stands for, as far as that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<u64>,
}

/// Selects records. The answer is the newest `limit` that match, newest first; with `after`, the oldest, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    pub org: Option<String>,
    pub agent: Option<String>,
    pub task: Option<String>,
    pub run: Option<String>,
    /// The record's `tool` or one of its `names`, with an optional trailing `*`.
    pub tool: Option<String>,
    pub status: Option<CallStatus>,
    pub kind: Option<RecordKind>,
    pub surface: Option<Surface>,
    /// Whether only monitor mode let it through.
    pub monitored: Option<bool>,
    /// Whether it was let through, and so completed or failed.
    pub ran: Option<bool>,
    pub withdrawn: Option<bool>,
    /// The record's `tool` and no other name, as `stats` counts it.
    pub exact_tool: Option<String>,
    pub host: Option<String>,
    #[param(value_type = Option<String>)]
    pub since: Option<Timestamp>,
    #[param(value_type = Option<String>)]
    pub until: Option<Timestamp>,
    /// Only records with a lower `seq`: the next page.
    pub before: Option<u64>,
    /// Only records with a higher `seq`: following the trail.
    pub after: Option<u64>,
    pub limit: Option<usize>,
}

impl AuditQuery {
    /// All of a query but its times and sequence numbers. A gap of no org may have swallowed any org's records, so each sees it.
    pub fn matches(&self, event: &Event) -> bool {
        fn is<T: PartialEq>(wanted: &Option<T>, found: &Option<T>) -> bool {
            wanted.is_none() || wanted == found
        }
        let names_tool = |pattern: &String| {
            let mut names = event.tool.iter().chain(&event.names);
            names.any(|name| pattern.strip_suffix('*').map_or(name == pattern, |prefix| name.starts_with(prefix)))
        };
        (is(&self.org, &event.org) || (event.kind == RecordKind::Gap && event.org.is_none()))
            && (self.kind.is_some() || event.kind != RecordKind::Began)
            && is(&self.agent, &event.agent)
            && is(&self.task, &event.task)
            && is(&self.run, &event.run)
            && is(&self.status, &event.status)
            && is(&self.surface, &event.surface)
            && is(&self.kind, &Some(event.kind))
            && is(&self.monitored, &Some(event.monitored))
            && is(
                &self.ran,
                &Some(matches!(event.status, Some(CallStatus::Completed | CallStatus::Failed)) && !event.withdrawn),
            )
            && is(&self.withdrawn, &Some(event.withdrawn))
            && is(&self.exact_tool, &event.tool)
            && is(&self.host, &event.host)
            && self.tool.as_ref().is_none_or(names_tool)
    }
}

/// The part of an org's trail that `stats`, `suggest` and `replay` read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Period {
    #[param(value_type = Option<String>)]
    pub since: Option<Timestamp>,
    #[param(value_type = Option<String>)]
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub ok: bool,
    pub records: u64,
    /// How many of them say that others may be missing.
    #[serde(default)]
    pub gaps: u64,
    pub first_seq: Option<u64>,
    /// The last good record, to compare with the journal.
    pub head_seq: Option<u64>,
    pub head_hash: Option<String>,
    /// The first changed or missing record, and what is wrong with it.
    pub bad_seq: Option<u64>,
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub completed: u64,
    pub failed: u64,
    pub denied: u64,
    pub blocked: u64,
    /// Calls that ran only because of monitor mode. They are among the completed and failed ones.
    pub monitored: u64,
    /// Calls whose client left while they waited. They are in no other count.
    #[serde(default)]
    pub withdrawn: u64,
}

/// Tool calls in a period. Other proxied requests are not counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stats {
    pub calls: u64,
    #[serde(flatten)]
    pub counts: Counts,
    /// completed / (completed + failed); null when both are 0.
    pub success_rate: Option<f64>,
    /// Each list has the busiest first.
    pub tools: Vec<Tally>,
    pub agents: Vec<Tally>,
    pub hosts: Vec<Tally>,
    /// Equal slices of the period, oldest first.
    pub series: Vec<Bucket>,
    pub bucket_seconds: u64,
    /// Requests that were refused before any call in them was read, as by a host rule.
    #[serde(default)]
    pub denied_requests: u64,
    /// Those that only monitor mode let through.
    #[serde(default)]
    pub monitored_requests: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Tally {
    pub name: String,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Bucket {
    #[schema(value_type = String, format = DateTime)]
    pub start: Timestamp,
    #[serde(flatten)]
    pub counts: Counts,
}
