//! An org's rules, compiled: from a call to a verdict.

mod explain;
mod hosts;
mod index;
mod names;
mod precedence;
mod registry;

pub(crate) use names::{A2A, BUILTIN, MCP};

use crate::validate::{self, Invalid};
use crate::{HostPort, Limit};
use hosts::HostRules;
use index::{Index, Rule};
use names::Name;
use precedence::Match;
use registry::Registry;
use std::collections::{HashMap, HashSet};
use toolgate_api::{Action, Callee, EVERY_AGENT, Endpoint, Hints, HostRule, Policy, RULES_FILE_VERSION, RulesFile};

// For each org.
pub const MAX_POLICIES: usize = 50_000;
pub const MAX_HOST_RULES: usize = 10_000;
pub const MAX_REGISTRY_ENTRIES: usize = 1_000;

#[derive(Default)]
pub struct Rulebook {
    by_subject: HashMap<String, Index>,
    hosts: HostRules,
    servers: Registry,
    peers: Registry,
}

pub struct Ruling<'a> {
    pub action: Action,
    /// `None` when no rule matches, which allows.
    pub rule: Option<&'a Policy>,
    pub limit: Option<Limit>,
    /// What the rules saw the call as.
    pub names: Vec<String>,
}

/// One reading of a call, and the rule that decides it.
struct Decision<'a> {
    names: Vec<Name>,
    winner: Option<Match<'a>>,
}

impl Decision<'_> {
    fn action(&self) -> Action {
        self.winner.map_or(Action::Allow, |winner| winner.rule.policy.action)
    }

    fn strictness(&self) -> u8 {
        match self.action() {
            Action::Allow => 0,
            Action::Ask => 1,
            Action::Deny => 2,
        }
    }
}

impl Rulebook {
    /// Checks every entry, disabled ones too.
    pub fn compile(file: &RulesFile) -> Result<Self, Invalid> {
        if file.version != RULES_FILE_VERSION {
            let message = format!("this Toolgate reads version {RULES_FILE_VERSION}, not {}", file.version);
            return Err(Invalid::new("version", message));
        }
        let mut by_subject: HashMap<String, Vec<Rule>> = HashMap::new();
        for (policy, limit) in
            checked("policies", MAX_POLICIES, &file.policies, |policy| &policy.name, validate::limit_of)?
        {
            if policy.enabled {
                by_subject.entry(policy.subject.clone()).or_default().push(Rule::new(policy, limit));
            }
        }
        let registry = |list, entries| {
            checked(list, MAX_REGISTRY_ENTRIES, entries, |entry| &entry.name, validate::place_of).map(Registry::new)
        };
        Ok(Self {
            by_subject: by_subject.into_iter().map(|(subject, rules)| (subject, Index::new(rules))).collect(),
            hosts: HostRules::new(checked(
                "hosts",
                MAX_HOST_RULES,
                &file.hosts,
                |rule| &rule.name,
                validate::pattern_of,
            )?),
            servers: registry("servers", &file.servers)?,
            peers: registry("peers", &file.peers)?,
        })
    }

    pub fn rule_on(&self, agent: &str, callee: &Callee, hints: Hints) -> Ruling<'_> {
        let decision = self.decide(agent, callee, hints);
        let (action, rule) = (decision.action(), decision.winner.map(|winner| winner.rule));
        let names = decision.names.into_iter().map(|name| name.text).collect();
        Ruling { action, rule: rule.map(|rule| &rule.policy), limit: rule.and_then(|rule| rule.limit), names }
    }

    /// False only if no tool rule could stop or hold any call of this agent.
    pub fn could_refuse(&self, agent: &str) -> bool {
        self.indexes(agent).any(|index| index.could_refuse)
    }

    pub fn host_rule(&self, agent: &str, target: &HostPort) -> Option<&HostRule> {
        self.hosts.winner(agent, target)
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

    fn decide(&self, agent: &str, callee: &Callee, hints: Hints) -> Decision<'_> {
        let decide = |callee: &Callee| {
            let names = self.names_of(callee);
            Decision { winner: precedence::winner(&self.matches(agent, &names, hints)), names }
        };
        let whole = decide(callee);
        // The real call names its method and is judged again, so one allowed method is enough here.
        let by_method = names::with_each_method(callee, &whole.names).map(|callee| decide(&callee));
        if let Some(mildest) = by_method.min_by_key(Decision::strictness) {
            return mildest;
        }
        // Nothing is judged again when a vendor may call any tool of a server, so one refused tool is enough.
        match callee {
            Callee::HostedMcp { label, host, server, tool: None } if whole.action() != Action::Deny => {
                let (label, host, server) = (|| label.clone(), || host.clone(), || server.clone());
                let with_tool = |tool| Callee::HostedMcp { label: label(), host: host(), server: server(), tool };
                let named = self.refused_tools_under(agent, &whole.names).map(|tool| decide(&with_tool(Some(tool))));
                let strictest = named.max_by_key(Decision::strictness);
                strictest.filter(|strictest| strictest.strictness() > whole.strictness()).unwrap_or(whole)
            }
            _ => whole,
        }
    }

    fn indexes(&self, agent: &str) -> impl Iterator<Item = &Index> + use<'_> {
        let own = self.by_subject.get(agent).filter(|_| agent != EVERY_AGENT);
        own.into_iter().chain(self.by_subject.get(EVERY_AGENT))
    }

    /// A rule appears once for each name that it matches.
    fn matches(&self, agent: &str, names: &[Name], hints: Hints) -> Vec<Match<'_>> {
        let mut matches = Vec::new();
        for index in self.indexes(agent) {
            for (position, name) in names.iter().enumerate() {
                index.visit_prefixes_of(&name.text, |rule| matches.extend(Match::of(rule, name, position, hints)));
            }
        }
        matches
    }

    /// For each deny or ask rule on a part of one of these servers, a tool name that it covers.
    fn refused_tools_under(&self, agent: &str, servers: &[Name]) -> impl Iterator<Item = String> + use<> {
        let mut tools = Vec::new();
        for server in servers.iter().filter(|name| name.is_qualified()) {
            let rules = self.indexes(agent).flat_map(|index| index.starting_with(&server.text));
            let refusals = rules.filter(|rule| rule.policy.action != Action::Allow);
            tools.extend(refusals.filter_map(|rule| rule.policy.tool.strip_prefix(&server.text)).map(String::from));
        }
        tools.into_iter()
    }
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
