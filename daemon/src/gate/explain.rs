//! What a call would get, from the decision that a real one meets. Nothing is charged, asked or recorded.

use super::decide::{self, Facts, Next};
use super::{Call, Destination, Gate, HttpTarget, Tool, naming};
use crate::identity::ANONYMOUS;
use crate::state::{OrgSnapshot, Snapshot};
use http::Method;
use jiff::Timestamp;
use toolgate_api::{Action, Agent, Callee, Explanation};
use toolgate_policy::{Asked, HostPort};

impl Gate {
    fn standing_approver(
        &self,
        org: &OrgSnapshot,
        agent: &std::sync::Arc<Agent>,
        call: &decide::CallDecision,
    ) -> Option<String> {
        let state = self.agents.of(crate::identity::AgentKey::of(agent));
        call.asks()
            .map(|ask| state.standing.read().approver(org, &call.callee, &ask.rule))
            .collect::<Option<Vec<_>>>()?
            .pop()
    }

    pub fn explain(&self, rules: &Snapshot, org_name: &str, org: &OrgSnapshot, mut asked: Asked) -> Explanation {
        let stored = rules.agent(org_name, &asked.agent);
        asked.workspace = asked.workspace.or_else(|| stored?.workspace.clone());
        asked.home = asked.home.or_else(|| stored?.home.clone());
        let agent = Agent {
            id: asked.agent.clone(),
            org: org_name.into(),
            uid: None,
            frozen: false,
            workspace: asked.workspace.clone(),
            home: asked.home.clone(),
            created_at: stored.map_or(Timestamp::UNIX_EPOCH, |stored| stored.created_at),
        };
        let to = destination(org, &asked).unwrap_or(Destination::Local);
        self.with_facts(rules, &agent, &to, |facts| {
            let facts = Facts { names_only: asked.arguments.is_none(), labels: &asked.labels, ..facts };
            let calls = [Call::new(Tool::Named(asked.callee.clone()), asked.arguments.clone().unwrap_or_default())];
            // An agent that does not exist yet is judged as if it did.
            let decision = match stored {
                Some(_) => decide::decide(rules, &facts, &to, &calls),
                None => decide::decide_in(rules, org, &facts, &to, &calls),
            };
            let call = decision.calls.first();
            let waived = decision.waived.as_ref().or(call.and_then(|call| call.waived.as_ref()));
            let (outcome, outcome_reason) = match (call.map(|call| &call.next), &decision.refusal) {
                (Some(Next::Refuse(failure)), _) => (Action::Deny, Some(failure.message().into())),
                (_, Some(refusal)) => (Action::Deny, Some(refusal.message.clone())),
                (Some(Next::Ask), _) => match call
                    .zip(stored.or((asked.agent == ANONYMOUS.id).then(|| &*ANONYMOUS)))
                    .and_then(|(call, agent)| self.standing_approver(org, agent, call))
                {
                    Some(actor) => (Action::Allow, Some(format!("{actor} has approved such calls for a period."))),
                    None => (Action::Ask, None),
                },
                _ => (
                    Action::Allow,
                    waived.map(|waived| format!("In monitor mode it runs. Or else: {}", waived.message)),
                ),
            };
            let details = decide::Arguments { org, facts: &facts, checked: &calls[0].arguments };
            let mut call = asked.call(naming::hints(org, facts.hints, &asked.callee));
            call.details = call.details.and(Some(&details));
            Explanation { mode: org.mode, outcome, outcome_reason, ..org.rulebook.explain(&asked.actor(), &call) }
        })
    }
}

/// Where the call would go, for the host rules.
fn destination(org: &OrgSnapshot, Asked { callee, arguments, .. }: &Asked) -> Option<Destination> {
    let argument = |name: &str| arguments.as_ref()?[name].as_str();
    let (method, url) = match callee {
        Callee::Mcp { server: Some(name), .. } => ("POST", org.server(name)?.endpoint.url.clone()),
        Callee::A2a { peer: Some(name), .. } => ("POST", org.peer(name)?.endpoint.url.clone()),
        // A word with no dot is more likely a stdio server's name than a host.
        Callee::Mcp { host, .. } | Callee::A2a { host, .. } => {
            let host = host.as_ref().filter(|host| host.contains(['.', ':']) || *host == "localhost")?;
            ("POST", format!("https://{host}/"))
        }
        Callee::Builtin { tool, .. } if tool == "dns_lookup" => {
            return HostPort::parse(argument("host")?, Some(443)).ok().map(Destination::Lookup);
        }
        Callee::Builtin { tool, method } => {
            (method.as_deref().unwrap_or(if tool == "http_head" { "HEAD" } else { "GET" }), argument("url")?.into())
        }
        Callee::Model { .. } | Callee::Hosted { .. } | Callee::HostedMcp { .. } => return None,
    };
    let method: Method = method.to_ascii_uppercase().parse().ok()?;
    HttpTarget::of(method, &url.parse().ok()?).ok().map(Into::into)
}
