//! Calls to registered MCP servers and A2A peers.
//!
//! The client is our own, because it has to speak legacy SSE, leave only under a permit, and return results whole.

mod breaker;
mod link;
mod peer;
mod session;

pub use breaker::Breakers;
pub use session::Sessions;

use super::outbound::{self, Outbound};
use super::{Context, bad_request, upstream};
use crate::gate::{Call, Visit};
use crate::{error::Refusal, state::Registered};
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use link::{Link, Reply};
use serde_json::Value;
use std::time::Instant;
use toolgate_api::{Callee, Credential, ErrorType, PeerSend};
use toolgate_policy::HostPort;
use toolgate_wire::mcp::ListedTool;
use url::Url;

/// A registry entry, ready to be dialled.
struct Remote {
    key: breaker::Key,
    url: Url,
    target: HostPort,
    credential: HeaderMap,
    trusted: bool,
}

enum Work<'a> {
    Call { tool: &'a str, arguments: Value },
    Send { params: Value },
}

pub async fn invoke(cx: &Context, server: &str, tool: &str, arguments: Value) -> Result<Value, Refusal> {
    if tool.is_empty() {
        return Err(bad_request("tool: must not be empty"));
    }
    let remote = Remote::server(cx, server)?;
    // Class rules go by a trusted server's annotations, so they are read before the verdict.
    if remote.trusted && !cx.daemon.tools.breakers.is_open(&remote.key) && session::list_is_due(cx, &remote) {
        let _ = list(cx, &remote).await;
    }
    let mut out = remote.judge(cx, remote.tool(tool), arguments).await?;
    let arguments = out.permit.take_arguments();
    let reply = remote.attempt(&mut out, Work::Call { tool, arguments }).await;
    remote.end(out, reply, |result| result["isError"] == true)
}

pub async fn send(cx: &Context, PeerSend { agent, params }: PeerSend) -> Result<Value, Refusal> {
    let snapshot = cx.daemon.state.snapshot();
    let entry = snapshot.org(&cx.caller.agent.org).and_then(|org| org.peer(&agent));
    let remote = Remote::new(cx, entry.ok_or_else(|| unregistered("agent", "peer", &agent))?)?;
    let callee = Callee::A2a { host: Some(remote.target.host.to_string()), peer: Some(agent) };
    let mut out = remote.judge(cx, callee, super::arguments(params)?).await?;
    let params = out.permit.take_arguments();
    let reply = remote.attempt(&mut out, Work::Send { params }).await;
    remote.end(out, reply, peer::has_failed)
}

/// A server's tools, without those that policy denies the caller.
pub async fn catalog(cx: &Context, server: &str) -> Result<Vec<Value>, Refusal> {
    let remote = Remote::server(cx, server)?;
    let mut tools = list(cx, &remote).await?;
    tools
        .retain(|tool| tool["name"].as_str().is_some_and(|name| cx.daemon.gate.offers(&cx.caller, &remote.tool(name))));
    Ok(tools)
}

/// A list is no call: it is recorded as a request, and the circuit breaker does not count it.
async fn list(cx: &Context, remote: &Remote) -> Result<Vec<Value>, Refusal> {
    let gate = &cx.daemon.gate;
    let visit = Visit { target: &remote.target, method: &Method::POST, path: Some(remote.url.path()) };
    let mut out = Outbound::new(cx, gate.visit(&cx.daemon.state.snapshot(), &cx.caller, &visit)?);
    let listed = out.deadline.run(session::list(&mut Link::new(&mut out, remote))).await;
    let tools = out.end(listed)?;
    for tool in &tools {
        let hint = |name| tool["annotations"][name].as_bool();
        let listed = ListedTool {
            name: tool["name"].as_str().unwrap_or_default().into(),
            read_only: hint("readOnlyHint"),
            destructive: hint("destructiveHint"),
            open_world: hint("openWorldHint"),
        };
        gate.learn(&cx.caller, remote.name(), &listed);
    }
    Ok(tools)
}

impl Remote {
    fn server(cx: &Context, name: &str) -> Result<Self, Refusal> {
        let snapshot = cx.daemon.state.snapshot();
        let entry = snapshot.org(&cx.caller.agent.org).and_then(|org| org.server(name));
        Self::new(cx, entry.ok_or_else(|| unregistered("server", "server", name))?)
    }

    fn new(cx: &Context, Registered { endpoint, credential }: &Registered) -> Result<Self, Refusal> {
        let unusable =
            |what| upstream(format!("the {what} of '{}' cannot be used; an admin must set it anew", endpoint.name));
        let url = endpoint.url.parse().map_err(|_| unusable("URL"))?;
        let credential = credential.iter().map(credential_header).collect::<Option<_>>();
        Ok(Self {
            key: (cx.caller.agent.org.clone(), endpoint.name.clone(), endpoint.url.clone()),
            target: outbound::target_of(&url)?,
            url,
            credential: credential.ok_or_else(|| unusable("credential"))?,
            trusted: endpoint.trusted,
        })
    }

    fn name(&self) -> &str {
        &self.key.1
    }

    fn tool(&self, name: &str) -> Callee {
        Callee::Mcp { tool: name.into(), host: Some(self.target.host.to_string()), server: Some(self.name().into()) }
    }

    async fn judge<'a>(&self, cx: &'a Context, callee: Callee, arguments: Value) -> Result<Outbound<'a>, Refusal> {
        let call = Call {
            callee,
            arguments: arguments.into(),
            target: Some(self.target.clone()),
            path: Some(self.url.path().into()),
        };
        Ok(Outbound::new(cx, cx.daemon.gate.judge(&cx.caller, call).await?))
    }

    async fn attempt(&self, out: &mut Outbound<'_>, work: Work<'_>) -> Result<Reply, Refusal> {
        let breakers = &out.cx.daemon.tools.breakers;
        out.check_host(&self.target)?;
        breakers.admit(&self.key, Instant::now())?;
        let (deadline, mut link) = (out.deadline, Link::new(out, self));
        let reply = match work {
            Work::Call { tool, arguments } => deadline.run(session::call(&mut link, tool, arguments)).await,
            Work::Send { params } => deadline.run(peer::send(&mut link, params)).await,
        };
        breakers.note(&self.key, reply.as_ref().err().map(|refusal| refusal.kind), Instant::now());
        reply
    }

    /// An endpoint's own words go to the caller, but not into the record: they may quote the arguments.
    fn end(&self, out: Outbound, reply: Result<Reply, Refusal>, failed: fn(&Value) -> bool) -> Result<Value, Refusal> {
        match reply {
            Ok(Reply::Result(result)) if failed(&result) => {
                out.permit.fail("the result is an error");
                Ok(result)
            }
            Ok(Reply::Error { code, message }) => {
                out.permit.fail(format!("error {code}"));
                Err(upstream(format!("'{}' answered with error {code}: {:.2000}", self.name(), self.redacted(message))))
            }
            reply => out.end(reply.and_then(|reply| reply.into_result(self))),
        }
    }

    /// Servers quote a credential that they reject.
    fn redacted(&self, text: String) -> String {
        let secrets = self.credential.values().filter_map(|value| value.to_str().ok()?.split_whitespace().last());
        secrets.fold(text, |text, secret| text.replace(secret, "[credential]"))
    }
}

fn credential_header(Credential { header, secret }: &Credential) -> Option<(HeaderName, HeaderValue)> {
    let (name, mut value): (_, HeaderValue) = match header {
        Some(name) => (name.parse().ok()?, secret.parse().ok()?),
        None => (header::AUTHORIZATION, format!("Bearer {secret}").parse().ok()?),
    };
    value.set_sensitive(true);
    Some((name, value))
}

fn unregistered(parameter: &str, registry: &str, name: &str) -> Refusal {
    let message = format!(
        "{parameter}: '{name:.64}' is not registered in this org; an admin adds it with `toolgatectl {registry} add`"
    );
    Refusal::new(ErrorType::NotFound, message)
}
