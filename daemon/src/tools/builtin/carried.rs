//! The MCP calls and A2A sends in an `http_request`'s body. They are judged as if they had come through the proxy.

use crate::gate::{Call, Permit};
use crate::tools::{Context, bad_request, outbound};
use crate::{budget, refusal::Refusal};
use bytes::Bytes;
use http::StatusCode;
use toolgate_api::Callee;
use toolgate_wire::mcp::{ListedTool, Observer, ReplyFilter, RequestId};
use toolgate_wire::request::{self, Head, Reading, Target};
use url::Url;

#[derive(Default)]
pub struct Carried {
    /// `None` if the body is no MCP or A2A.
    names: Option<Names>,
    permits: Vec<(Option<RequestId>, Permit)>,
}

/// What rules call the URL.
struct Names {
    host: String,
    server: Option<String>,
    peer: Option<String>,
}

impl Names {
    fn callee(&self, target: &Target) -> Callee {
        let host = Some(self.host.clone());
        match target {
            Target::Tool(tool) => Callee::Mcp { tool: tool.clone(), host, server: self.server.clone() },
            Target::Peer => Callee::A2a { host, peer: self.peer.clone() },
        }
    }
}

impl Carried {
    /// Puts an approval's edits into `body`.
    pub async fn judge(cx: &Context, url: &Url, body: &mut Option<Bytes>) -> Result<Self, Refusal> {
        let Some(body) = body else { return Ok(Self::default()) };
        let reading = budget::scan(body.len(), || request::read(&Head { path: url.path(), ..Head::default() }, body));
        let calls = match reading.map_err(|unreadable| bad_request(format!("body: {unreadable}")))? {
            Reading::Other => return Ok(Self::default()),
            Reading::Mcp => None,
            Reading::Calls(calls) => Some(calls),
        };
        let (target, snapshot) = (outbound::target_of(url)?, cx.daemon.state.snapshot());
        let rulebook = snapshot.org(&cx.caller.agent.org).map(|org| &org.rulebook);
        let names = Names {
            host: target.host.to_string(),
            server: rulebook.and_then(|rules| rules.server_at(&target, url.path())).map(|entry| entry.name.clone()),
            peer: rulebook.and_then(|rules| rules.peer_at(&target, url.path())).map(|entry| entry.name.clone()),
        };
        let (mut carried, mut verdicts) = (Self::default(), Vec::new());
        for found in calls.iter().flat_map(|calls| &calls.calls) {
            let (callee, arguments) = (names.callee(&found.target), found.arguments.clone());
            let judged = cx
                .daemon
                .gate
                .judge(
                    &cx.caller,
                    Call { callee, arguments, target: Some(target.clone()), path: Some(url.path().into()) },
                )
                .await;
            let mut permit = match judged {
                Ok(permit) => permit,
                Err(refusal) => return Err(carried.refuse(refusal)),
            };
            verdicts.push(permit.verdict());
            carried.permits.push((found.id.clone(), permit));
        }
        if let Some(edited) = calls.and_then(|calls| calls.edited(body, &verdicts)) {
            *body = edited.into();
        }
        Ok(Self { names: Some(names), ..carried })
    }

    pub fn refuse(self, refusal: Refusal) -> Refusal {
        self.permits.into_iter().for_each(|(_, permit)| permit.refuse(&refusal));
        refusal
    }

    pub fn fail(self, reason: &str) {
        self.permits.into_iter().for_each(|(_, permit)| permit.fail(reason));
    }

    /// Ends the calls by their answer, and returns it with denied tools hidden.
    pub fn answered(mut self, cx: &Context, status: StatusCode, answer: Vec<u8>) -> Vec<u8> {
        let Some(names) = self.names.take() else { return answer };
        let (mut seen, mut filtered) = (Seen { cx, names, failed: Vec::new() }, Vec::new());
        let mut filter = ReplyFilter::new(usize::MAX);
        let _ = filter.push(&answer, &mut seen, &mut filtered); // Nothing is past that limit.
        filter.end(&mut seen, &mut filtered);
        for (id, mut permit) in self.permits {
            permit.note_http_status(status);
            match status.is_success() && id.is_none_or(|id| !seen.failed.contains(&id)) {
                true => permit.complete(),
                false => permit.fail("the server answered with an error"),
            }
        }
        filtered
    }
}

struct Seen<'a> {
    cx: &'a Context,
    names: Names,
    failed: Vec<RequestId>,
}

impl Observer for Seen<'_> {
    fn lists(&mut self, tool: &ListedTool) -> bool {
        self.cx.daemon.gate.offers(&self.cx.caller, &self.names.callee(&Target::Tool(tool.name.clone())))
    }

    fn answered(&mut self, id: &RequestId, failed: bool) {
        self.failed.extend(failed.then(|| id.clone()));
    }

    fn endpoint(&mut self, _: &str) {}
}
