//! Says so when a valid rule will not do what its author probably meant.

use super::contest::Stance;
use super::precedence::{Held, Match};
use super::question::stand_in;
use super::{A2A, Asked, Rule, Rulebook, explain::why_it_lost};
use crate::RequestLine;
use crate::advice::{Registered, doubt_about};
use crate::host::{Host, HostPattern, HostPort, Hosts};
use serde_json::{Value, json};
use toolgate_api::{BUILTIN_SERVER, Hints, HostAction, HostRule, LOCAL, LocalKind, Policy, Question, RulesFile};

/// For one file.
const MAX_WARNINGS: usize = 20;
/// Of one rule's commands or paths, how many are tried.
const MAX_SAMPLES: usize = 16;
/// Stands where a star does, in a name or word that no other rule gives.
const FILLER: &str = "…";

impl Rulebook {
    /// For a policy that is among these rules.
    pub fn warnings_about(&self, policy: &Policy) -> Vec<String> {
        let pattern = self.doubt_about_pattern(&policy.tool);
        pattern.into_iter().chain(self.unmapped(policy)).chain(self.overridden(policy)).collect()
    }

    /// For the rules of this file that `is_new` picks, by their list and name.
    pub fn warnings_in(&self, file: &RulesFile, is_new: impl Fn(&str, &str) -> bool) -> Vec<String> {
        let registered = self.registered();
        let policies = file.policies.iter().filter(|policy| is_new("policy", &policy.name)).flat_map(|policy| {
            let doubt = doubt_about(&policy.tool, &registered).map(|doubt| format!("{}: {doubt}", policy.tool));
            let warnings = doubt.into_iter().chain(self.unmapped(policy)).chain(self.overridden(policy));
            warnings.map(|warning| format!("policy {}, {warning}", policy.name))
        });
        let hosts = file.hosts.iter().filter(|rule| is_new("host", &rule.name));
        let hosts =
            hosts.filter_map(|rule| Some(format!("host rule {}, {}", rule.name, self.warning_about_host(rule)?)));
        policies.chain(hosts).take(MAX_WARNINGS).collect()
    }

    pub fn warnings_about_question(&self, Question { tool, server, .. }: &Question) -> Vec<String> {
        let warning = match (server.as_deref(), LocalKind::named(tool)) {
            (Some(BUILTIN_SERVER), _) => self.doubt_about_pattern(&format!("{BUILTIN_SERVER}:{tool}")),
            (Some(server), _) => self.doubt_about_pattern(&format!("mcp:{server}:{tool}")),
            (None, Some(kind)) => Some(format!("{tool} stands for many tools. This answer is for {}", stand_in(kind))),
            (None, None) => self.doubt_about_pattern(tool),
        };
        warning.into_iter().collect()
    }

    pub fn doubt_about_pattern(&self, pattern: &str) -> Option<String> {
        doubt_about(pattern, &self.registered()).map(|doubt| format!("{pattern}: {doubt}"))
    }

    fn registered(&self) -> Registered {
        Registered { servers: self.servers.names(), peers: self.peers.names() }
    }

    fn unmapped(&self, policy: &Policy) -> Option<String> {
        let Policy { tool, when, .. } = policy;
        let needs_parts = !when.command.is_empty() || !when.path.is_empty();
        let asked = self.sample(policy, None).filter(|_| needs_parts && !tool.ends_with('*'))?;
        (!self.is_mapped(&asked.callee)).then(|| {
            let fix = format!("toolgatectl tool add {tool} --kind KIND --field FIELD");
            format!("{tool}: its calls have no command or path until `{fix}` says where to find one")
        })
    }

    /// Tries the rule on the very name, and the very commands and paths, that it gives.
    fn overridden(&self, policy: &Policy) -> Option<String> {
        let Policy { tool, when, enabled, .. } = policy;
        let rule = Rule::compile(policy).ok().filter(|_| *enabled && policy.action != toolgate_api::Action::Watch)?;
        let is_plain = |text: &&String| !text.contains(['?', '[', '{', '|', '!']);
        let commands =
            when.command.iter().filter(is_plain).map(|text| (text, json!({ "command": text.replace('*', "x") })));
        let paths = when.path.iter().filter(is_plain).map(|text| {
            let path = text.replace("$WORKSPACE", "/workspace").replace("**", FILLER).replace('*', FILLER);
            (text, json!({ "file_path": path }))
        });
        let samples = commands.chain(paths).take(MAX_SAMPLES).map(|(text, arguments)| (text, Some(arguments)));
        samples.chain([(tool, None)]).find_map(|(text, arguments)| {
            let (rival, why) = self.beats(&rule, &self.sample(policy, arguments)?)?;
            Some(format!("{text}: the rule '{}' ({}) overrides it, because {why}", rival.name, rival.action))
        })
    }

    /// The rule that gives this call another verdict than `rule` would, and why.
    fn beats<'a>(&'a self, rule: &'a Rule, asked: &Asked) -> Option<(&'a Policy, String)> {
        let is_hope = asked.arguments.is_none() && rule.condition.is_some();
        let hints = Hints::default();
        let decision = self.decide(&asked.actor(), &asked.call(hints), Stance::Strict);
        let (part, winner) = (decision.deciding()?, decision.winner()?);
        let names = part.contest.names.iter().enumerate();
        let fitting = names.filter(|(_, name)| name.text.starts_with(rule.prefix()));
        let own = fitting.filter_map(|(at, name)| Match::of(rule, name, at, hints)).min_by_key(|found| found.rank)?;
        let (own, winner) = (Held { found: own, doubt: None }, Held { found: winner, doubt: None });
        let loses = match rule.condition {
            None => winner.found.rule.policy.class.is_none(),
            // By its name alone, only a rule without conditions can be in its way.
            Some(_) if is_hope => super::precedence::overall(Some(winner.found), &part.contest.plain, &[own])
                .is_some_and(|overall| overall.found.rank == winner.found.rank),
            Some(_) => {
                part.verdict.doubt.is_none() && part.verdict.held.iter().any(|held| held.found.rank == own.found.rank)
            }
        };
        let (policy, rival) = (&rule.policy, &winner.found.rule.policy);
        let differs = rival.action != policy.action || policy.limit.is_some() && rival.limit != policy.limit;
        (loses && differs).then(|| (rival, why_it_lost(&own, &winner)))
    }

    /// A call of the name that the policy gives.
    fn sample(&self, policy: &Policy, arguments: Option<Value>) -> Option<Asked> {
        let tool = match policy.tool.strip_suffix('*') {
            Some(prefix) if prefix.starts_with(LOCAL) || prefix == A2A => return None,
            Some(prefix) => format!("{prefix}{FILLER}"),
            None => policy.tool.clone(),
        };
        let (cwd, home) = (Some("/workspace".into()), Some("/home/agent".into()));
        self.asked(&Question {
            tool,
            agent: Some(policy.subject.clone()),
            server: None,
            arguments,
            cwd,
            home,
            after: policy.when.after.clone(),
            draft: None,
        })
        .ok()
    }

    /// For a host rule that is among these rules.
    pub fn warning_about_host(&self, rule: &HostRule) -> Option<String> {
        let HostRule { subject, host: written, action, when, .. } = rule;
        let HostPattern { hosts, port } = written.parse().ok()?;
        let host = match hosts {
            Hosts::One(host) => host,
            Hosts::Under(parent) => Host::Name(format!("{FILLER}.{parent}")),
            Hosts::All => Host::Name(FILLER.into()),
        };
        let target = HostPort { host, port: port.unwrap_or(0) };
        let plain = self.hosts.plain_winner(subject, &target);
        if let Some(tunnel) = plain.filter(|plain| plain.action == HostAction::Tunnel)
            && let Some(reader) = self.hosts.could_decide(subject, &target)
        {
            let (tunnel, reader) = (&tunnel.name, &reader.name);
            return Some(format!("{written}: '{reader}' must read its requests, so '{tunnel}' gives it no tunnel"));
        }
        let path = when.path.iter().find(|path| !path.starts_with('!')).map_or("/*", String::as_str);
        let path = path.replace("**", "*").replace('*', FILLER);
        let request = RequestLine { method: when.method.first().map_or(FILLER, String::as_str), path: &path };
        let winner = match when.is_empty() {
            true => plain,
            false => self
                .host_rule(
                    subject,
                    &target,
                    Some(request),
                    &rule.when.after.iter().map(|name| toolgate_api::Label::supposed(name)).collect::<Vec<_>>(),
                )
                .filter(|_| !path.contains(['[', '{'])),
        };
        let rival = winner.filter(|winner| winner.action != *action)?;
        Some(format!("{written}: the host rule '{}' ({}) overrides it", rival.name, rival.action))
    }
}
