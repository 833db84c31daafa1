//! Calls to registered MCP servers and A2A peers.
//!
//! The client is our own, because it has to speak legacy SSE, leave only under a permit, and return results whole.

mod breaker;
mod link;
mod peer;
mod reply;
mod session;

pub use breaker::Breakers;

use super::{Context, outbound::Outbound};
use crate::error::{Failure, Fault};
use crate::gate::{Destination, HttpTarget, Tool};
use crate::state::Registered;
use http::{Method, StatusCode};
use link::Link;
use reply::Reply;
use serde_json::Value;
use std::time::Instant;
use toolgate_api::{Credential, ErrorType, PeerSend};
use toolgate_wire::mcp::{ListedTool, Observer};
use url::Url;

/// A registry entry, ready to be dialled.
struct Remote {
    key: breaker::Key,
    url: Url,
    to: Destination,
    credential: Option<Credential>,
    trusted: bool,
}

enum Work<'a> {
    Call { tool: &'a str, arguments: Value },
    Send { params: Value },
}

pub async fn invoke(cx: &Context, server: &str, tool: &str, arguments: Value) -> Result<Value, Failure> {
    if tool.is_empty() {
        return Err(Failure::bad_request("tool: must not be empty"));
    }
    let remote = Remote::server(cx, server)?;
    // Class rules and pins go by the server's list, so it is read before the verdict.
    let needs_list = remote.trusted || cx.api.gate.is_pinned(&cx.caller, &remote.to);
    if needs_list && !cx.api.breakers.is_open(&remote.key) && session::list_is_due(cx, &remote) {
        let _ = list(cx, &remote).await;
    }
    let mut out = Outbound::new(cx, cx.judge(remote.to.clone(), Tool::Mcp(tool.into()), arguments).await?);
    let arguments = out.permit.take_arguments();
    let reply = remote.attempt(&mut out, Work::Call { tool, arguments }).await;
    remote.end(out, reply, |result| result["isError"] == true)
}

pub async fn send(cx: &Context, PeerSend { agent, params }: PeerSend) -> Result<Value, Failure> {
    let snapshot = cx.api.gate.rules();
    let entry = snapshot.org(&cx.caller.agent.org).and_then(|org| org.peer(&agent));
    let remote = Remote::new(cx, entry.ok_or_else(|| unregistered("agent", "peer", &agent))?)?;
    let mut out = Outbound::new(cx, cx.judge(remote.to.clone(), Tool::Peer, super::arguments(params)?).await?);
    let params = out.permit.take_arguments();
    let reply = remote.attempt(&mut out, Work::Send { params }).await;
    remote.end(out, reply, peer::has_failed)
}

/// A server's tools, without those that policy denies the caller.
pub async fn catalog(cx: &Context, server: &str) -> Result<Vec<Value>, Failure> {
    list(cx, &Remote::server(cx, server)?).await
}

/// A list is no call: it is recorded as a request, and the circuit breaker does not count it.
async fn list(cx: &Context, remote: &Remote) -> Result<Vec<Value>, Failure> {
    let mut out = Outbound::new(cx, cx.api.gate.admit(&cx.caller, remote.to.clone())?);
    let listed = out.deadline.run(session::list(&mut Link::new(&mut out, remote))).await;
    let (mut replies, mut tools) = (out.permit.replies(), out.end(listed)?);
    tools.retain(|tool| ListedTool::of(tool).is_some_and(|tool| replies.lists(&tool)));
    replies.list_ended();
    Ok(tools)
}

impl Remote {
    fn server(cx: &Context, name: &str) -> Result<Self, Failure> {
        let snapshot = cx.api.gate.rules();
        let entry = snapshot.org(&cx.caller.agent.org).and_then(|org| org.server(name));
        Self::new(cx, entry.ok_or_else(|| unregistered("server", "server", name))?)
    }

    fn new(cx: &Context, Registered { endpoint, credential }: &Registered) -> Result<Self, Failure> {
        if endpoint.stdio {
            return Err(Failure::bad_request(format!("server: '{}' runs on stdio, beside its client", endpoint.name)));
        }
        let unusable = |what| {
            Failure::upstream(format!("the {what} of '{}' cannot be used; an admin must set it anew", endpoint.name))
        };
        let url = endpoint.url.parse().map_err(|_| unusable("URL"))?;
        Ok(Self {
            key: (cx.caller.agent.org.clone(), endpoint.name.clone(), endpoint.url.clone()),
            to: HttpTarget { entry: Some(endpoint.name.clone()), ..HttpTarget::of(Method::POST, &url)? }.into(),
            url,
            credential: credential.clone(),
            trusted: endpoint.trusted,
        })
    }

    fn name(&self) -> &str {
        &self.key.1
    }

    async fn attempt(&self, out: &mut Outbound<'_>, work: Work<'_>) -> Result<Reply, Failure> {
        let breakers = &out.cx.api.breakers;
        breakers.admit(&self.key, Instant::now())?;
        let (deadline, mut link) = (out.deadline, Link::new(out, self));
        let reply = match work {
            Work::Call { tool, arguments } => deadline.run(session::call(&mut link, tool, arguments)).await,
            Work::Send { params } => deadline.run(peer::send(&mut link, params)).await,
        };
        // The breaker is every agent's, so an answer about this one call, or about its pace, does not count.
        let failed = match &reply {
            Ok(reply) => reply.blames_the_entry().then_some(ErrorType::Upstream),
            Err(_) if link.last.status() == StatusCode::TOO_MANY_REQUESTS => None,
            Err(failure) => Some(failure.kind()),
        };
        breakers.note(&self.key, failed, Instant::now());
        reply
    }

    /// An endpoint's own words go to the caller, but not into the record: they may quote the arguments.
    fn end(&self, out: Outbound, reply: Result<Reply, Failure>, failed: fn(&Value) -> bool) -> Result<Value, Failure> {
        match reply {
            Ok(Reply::Result(result)) if failed(&result) => {
                out.permit.fail(Failure::upstream("the result is an error"));
                Ok(result)
            }
            Ok(Reply::Error { code, message }) => {
                out.permit.fail(Failure::upstream(format!("error {code}")));
                Err(Failure::upstream(format!("'{}' answered with error {code}: {:.2000}", self.name(), message)))
            }
            reply => out.end(reply.and_then(|reply| reply.into_result(self))),
        }
    }
}

fn unregistered(parameter: &str, registry: &str, name: &str) -> Failure {
    let message = format!(
        "{parameter}: '{name:.64}' is not registered in this org; an admin adds it with `toolgatectl {registry} add`"
    );
    Failure::new(Fault::NotFound, message)
}
