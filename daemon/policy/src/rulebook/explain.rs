//! Answers "what happens if this agent calls this tool?", and checks a file's expected verdicts.

use super::names::{A2A, BUILTIN, MCP};
use super::precedence::{Fit, Match};
use super::{Rulebook, registry::Registry};
use crate::validate::{Invalid, quoted};
use std::collections::HashSet;
use toolgate_api::{
    ANONYMOUS_AGENT, BUILTIN_SERVER, Callee, Expectation, Explanation, HTTP_METHODS, HTTP_REQUEST, Hints,
    MatchedPolicy, Mode, Question,
};

impl Rulebook {
    /// The call that an admin means. A bare name is taken as a model's call, so an agent's spelling works too.
    pub fn callee_of(&self, Question { tool, server, .. }: &Question) -> Result<Callee, Invalid> {
        if tool.is_empty() {
            return Err(Invalid::new("tool", "is empty. Give a tool's name"));
        }
        if let Some(server) = server {
            return Ok(self.tool_on(server, tool));
        }
        if let Some(rest) = tool.strip_prefix(MCP) {
            let form = || Invalid::new("tool", format!("{} names no tool. Write mcp:SERVER:TOOL", quoted(tool)));
            let (server, tool) = rest.split_once(':').ok_or_else(form)?;
            return Ok(self.tool_on(server, tool));
        }
        Ok(match (tool.strip_prefix(BUILTIN), tool.strip_prefix(A2A)) {
            (Some(tool), _) => self.tool_on(BUILTIN_SERVER, tool),
            (_, Some(peer)) => {
                let (host, peer) = locate(&self.peers, peer);
                Callee::A2a { host, peer }
            }
            _ => Callee::Model { name: tool.clone(), namespace: None, method: None },
        })
    }

    fn tool_on(&self, server: &str, tool: &str) -> Callee {
        if server != BUILTIN_SERVER {
            let (host, server) = locate(&self.servers, server);
            return Callee::Mcp { tool: tool.into(), host, server };
        }
        match tool.strip_prefix("http_").filter(|method| HTTP_METHODS.contains(method)) {
            Some(method) => Callee::Builtin { tool: HTTP_REQUEST.into(), method: Some(method.into()) },
            None => Callee::Builtin { tool: tool.into(), method: None },
        }
    }

    pub fn explain(&self, agent: &str, callee: &Callee, hints: Hints) -> Explanation {
        let decision = self.decide(agent, callee, hints);
        let mut matches = self.matches(agent, &decision.names, hints);
        let wins = |found: &Match| decision.winner.is_some_and(|winner| winner.rank == found.rank);
        matches.sort_by_key(|found| (!wins(found), found.rank));
        let mut seen = HashSet::new();
        matches.retain(|found| seen.insert(found.rank.name));

        let lost_because = |loser: &Match| Some(why_it_lost(loser, matches.first().filter(|_| !wins(loser))?));
        let reason = match matches.as_slice() {
            [] => "No rule matches, so the call is allowed.".into(),
            [only] => format!("'{}' is the only rule that matches.", only.rank.name),
            [winner, next, ..] => {
                format!("'{}' wins over '{}': {}.", winner.rank.name, next.rank.name, why_it_lost(next, winner))
            }
        };
        let names: Vec<_> = decision.names.iter().map(|name| name.text.clone()).collect();
        let listed = matches.iter().map(|found| MatchedPolicy {
            policy: found.rule.policy.clone(),
            matched: names.get(found.position).cloned().unwrap_or_default(),
            lost_because: lost_because(found),
        });
        let (matches, rule) = (listed.collect(), decision.winner.map(|winner| winner.rank.name.to_owned()));
        Explanation { action: decision.action(), rule, reason, names, matches, mode: Mode::Enforce }
    }

    /// No annotations are known without a daemon, so every tool has the cautious defaults.
    pub fn unmet(&self, expectations: &[Expectation]) -> Vec<Invalid> {
        let check = |(at, Expectation { tool, agent, server, action }): (usize, &Expectation)| {
            let callee = match self.callee_of(&Question { tool: tool.clone(), agent: None, server: server.clone() }) {
                Ok(callee) => callee,
                Err(invalid) => return Some(invalid.within("expect", at)),
            };
            let ruling = self.rule_on(agent.as_deref().unwrap_or(ANONYMOUS_AGENT), &callee, Hints::default());
            let cause = ruling.rule.map_or("no rule matches".into(), |rule| format!("rule '{}'", rule.name));
            let message = format!("{} should be {action}, and is {} ({cause})", quoted(tool), ruling.action);
            (ruling.action != *action).then(|| Invalid::new(format!("expect[{at}]"), message))
        };
        expectations.iter().enumerate().filter_map(check).collect()
    }

    /// A recorded call as these registries would name it. `place` is where it went, if that was recorded.
    pub(crate) fn renamed(&self, callee: &Callee, place: Option<(&crate::HostPort, &str)>) -> Callee {
        let mut callee = callee.clone();
        let (registry, entry, found) = match &mut callee {
            Callee::Mcp { host: Some(_), server, .. } => {
                (&self.servers, server, place.and_then(|(target, path)| self.server_at(target, path)))
            }
            Callee::A2a { host: Some(_), peer } => {
                (&self.peers, peer, place.and_then(|(target, path)| self.peer_at(target, path)))
            }
            _ => return callee,
        };
        *entry = entry.take().filter(|name| registry.has(name)).or(found.map(|found| found.name.clone()));
        callee
    }
}

/// The host and the registered name that a word stands for. An unregistered word is a host, or a stdio server.
fn locate(registry: &Registry, word: &str) -> (Option<String>, Option<String>) {
    match registry.host_of(word) {
        Some(host) => (Some(host), Some(word.into())),
        None => (Some(word.into()), None),
    }
}

fn why_it_lost(loser: &Match, winner: &Match) -> String {
    let (lost, won) = (loser.rank, winner.rank);
    if lost < won {
        "an allow that names no server never beats a deny or ask that names this one".into()
    } else if lost.fit != won.fit {
        match (won.fit, lost.fit) {
            (Fit::Star(fewer), Fit::Star(more)) => {
                format!("a star that covers {fewer} characters beats one for {more}")
            }
            (Fit::Exact, _) => "an exact name beats a star".into(),
            _ => "any other pattern beats *".into(),
        }
    } else if lost.names_no_server != won.names_no_server {
        "a pattern that names the server beats one that does not".into()
    } else if lost.for_every_agent != won.for_every_agent {
        "a rule for this agent beats one for every agent".into()
    } else if lost.priority != won.priority {
        format!("priority {} comes before {}", won.priority, lost.priority)
    } else {
        "all else is equal, and the smaller name wins".into()
    }
}
