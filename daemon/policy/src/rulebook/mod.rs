//! An org's rules, compiled: from a call to a verdict.

mod contest;
mod explain;
mod group;
mod hosts;
mod index;
mod judge;
mod names;
mod precedence;
mod question;
mod reading;
mod recorded;
mod records;
mod registry;
mod rule;
mod ruling;
mod warnings;

pub(crate) use hosts::CompiledHostRule;
pub(crate) use names::{A2A, BUILTIN, MCP};
pub use question::Asked;
pub use reading::{Details, model_call};
pub(crate) use rule::Rule;
pub use ruling::{Actor, Demand, Ruling, ToolCall};

use crate::validate::{self, Invalid};
use crate::{HostPort, RequestLine};
use hosts::HostRules;
use index::Index;
use reading::Mappings;
use registry::Registry;
use std::collections::{HashMap, HashSet};
use toolgate_api::{EVERY_AGENT, Endpoint, HostRule, RULES_FILE_VERSION, RulesFile};

// For each org.
pub const MAX_POLICIES: usize = 50_000;
pub const MAX_HOST_RULES: usize = 10_000;
pub const MAX_REGISTRY_ENTRIES: usize = 1_000;
pub const MAX_TOOL_MAPPINGS: usize = 1_000;

type BySubject = HashMap<String, Index>;

#[derive(Default)]
pub struct Rulebook {
    enabled: BySubject,
    /// Only `explain` looks here.
    disabled: BySubject,
    hosts: HostRules,
    servers: Registry,
    peers: Registry,
    tools: Mappings,
}

impl Rulebook {
    /// Checks every entry, disabled ones too.
    pub fn compile(file: &RulesFile) -> Result<Self, Invalid> {
        if !(1..=RULES_FILE_VERSION).contains(&file.version) {
            let message = format!("this Toolgate reads versions 1 to {RULES_FILE_VERSION}, not {}", file.version);
            return Err(Invalid::new("version", message));
        }
        let rules = checked("policies", MAX_POLICIES, &file.policies, |policy| &policy.name, Rule::compile)?;
        let (enabled, disabled) = rules.into_iter().map(|(_, rule)| rule).partition(|rule| rule.policy.enabled);
        let hosts = checked("hosts", MAX_HOST_RULES, &file.hosts, |rule| &rule.name, CompiledHostRule::compile)?;
        let registry = |list, entries| {
            checked(list, MAX_REGISTRY_ENTRIES, entries, |entry| &entry.name, validate::place_of).map(Registry::new)
        };
        let tools = file.tools.as_deref().unwrap_or_default();
        checked("tools", MAX_TOOL_MAPPINGS, tools, |tool| &tool.name, validate::check_tool_mapping)?;
        Ok(Self {
            enabled: by_subject(enabled),
            disabled: by_subject(disabled),
            hosts: HostRules::new(hosts.into_iter().map(|(_, rule)| rule)),
            servers: registry("servers", &file.servers)?,
            peers: registry("peers", &file.peers)?,
            tools: Mappings::new(tools),
        })
    }

    /// False only if no tool rule could stop or hold any call of this agent.
    pub fn could_refuse(&self, agent: &str) -> bool {
        self.indexes(agent).any(|index| index.could_refuse)
    }

    /// Whether a deny or ask rule with a condition binds this agent.
    pub fn could_refuse_by_condition(&self, agent: &str) -> bool {
        self.indexes(agent).any(|index| index.refuses_by_condition)
    }

    pub fn could_ask(&self, agent: &str) -> bool {
        self.indexes(agent).any(|index| index.asks)
    }

    /// The rule for a request or, with none, for a connection. A connection has no rule where that depends on its
    /// requests: it is let in, and read.
    pub fn host_rule(&self, agent: &str, target: &HostPort, request: Option<RequestLine>) -> Option<&HostRule> {
        self.hosts.winner(agent, target, request)
    }

    pub fn server_at(&self, target: &HostPort, path: &str) -> Option<&Endpoint> {
        self.servers.at(target, path)
    }

    /// A2A's REST binding puts its methods under the peer's URL.
    pub fn peer_at(&self, target: &HostPort, path: &str) -> Option<&Endpoint> {
        self.peers.at_or_above(target, path)
    }

    pub fn is_peer_url(&self, target: &HostPort, path: &str) -> bool {
        self.peers.at(target, path).is_some()
    }

    fn indexes(&self, agent: &str) -> impl Iterator<Item = &Index> + use<'_> {
        indexes_in(&self.enabled, agent)
    }
}

fn indexes_in<'a>(rules: &'a BySubject, agent: &str) -> impl Iterator<Item = &'a Index> + use<'a> {
    let own = rules.get(agent).filter(|_| agent != EVERY_AGENT);
    own.into_iter().chain(rules.get(EVERY_AGENT))
}

fn by_subject(rules: Vec<Rule>) -> BySubject {
    let mut by_subject: HashMap<String, Vec<Rule>> = HashMap::new();
    rules.into_iter().for_each(|rule| by_subject.entry(rule.policy.subject.clone()).or_default().push(rule));
    by_subject.into_iter().map(|(subject, rules)| (subject, Index::new(rules))).collect()
}

/// Each entry with what `check` made of it. An error's field is its place in the file.
fn checked<'a, T, C>(
    list: &str,
    limit: usize,
    entries: &'a [T],
    name: fn(&T) -> &String,
    check: fn(&T) -> Result<C, Invalid>,
) -> Result<Vec<(&'a T, C)>, Invalid> {
    if entries.len() > limit {
        return Err(Invalid::new(list, format!("an org may have at most {limit}. Merge some with a star")));
    }
    let mut names = HashSet::with_capacity(entries.len());
    let mut check_one = |entry: &'a T| match check(entry)? {
        made if names.insert(name(entry)) => Ok((entry, made)),
        _ => Err(Invalid::new("name", format!("{:?} is used twice. Rename one of them", name(entry)))),
    };
    entries.iter().enumerate().map(|(at, entry)| check_one(entry).map_err(|bad| bad.within(list, at))).collect()
}
