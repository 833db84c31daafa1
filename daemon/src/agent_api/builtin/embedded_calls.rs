//! The MCP calls and A2A sends in an `http_request`'s body. They are judged as if they had come through the proxy.

use crate::agent_api::{Context, bad_request, outbound};
use crate::{error::Refusal, gate::Permit, limits, proxy::Place};
use bytes::Bytes;
use http::StatusCode;
use toolgate_policy::HostPort;
use toolgate_wire::mcp::{ListedTool, Observer, ReplyFilter, RequestId};
use toolgate_wire::request::{self, Head, Reading};
use url::Url;

#[derive(Default)]
pub struct Carried {
    /// The URL's host and path. `None` if the body is no MCP or A2A.
    sent_to: Option<(HostPort, String)>,
    permits: Vec<(Option<RequestId>, Permit)>,
}

fn place<'a>(cx: &'a Context, (target, path): &'a (HostPort, String)) -> Place<'a> {
    Place { daemon: &cx.daemon, caller: &cx.caller, target, path }
}

impl Carried {
    /// Puts an approval's edits into `body`.
    pub async fn judge(cx: &Context, url: &Url, body: &mut Option<Bytes>) -> Result<Self, Refusal> {
        let Some(body) = body else { return Ok(Self::default()) };
        let reading = limits::scan(body.len(), || request::read(&Head { path: url.path(), ..Head::default() }, body));
        let calls = match reading.map_err(|unreadable| bad_request(format!("body: {unreadable}")))? {
            Reading::Other => return Ok(Self::default()),
            Reading::Mcp => None,
            Reading::Calls(calls) => Some(calls),
        };
        let sent_to = (outbound::target_of(url)?, url.path().into());
        let place = place(cx, &sent_to);
        let (mut carried, mut verdicts) = (Self::default(), Vec::new());
        for found in calls.iter().flat_map(|calls| &calls.calls) {
            let call = place.call(place.callee(&found.target, None), found.arguments.clone());
            let mut permit = match cx.daemon.gate.judge(&cx.caller, call).await {
                Ok(permit) => permit,
                Err(refusal) => return Err(carried.refuse(refusal)),
            };
            verdicts.push(permit.verdict());
            carried.permits.push((found.id.clone(), permit));
        }
        if let Some(edited) = calls.and_then(|calls| calls.edited(body, &verdicts)) {
            *body = edited.into();
        }
        Ok(Self { sent_to: Some(sent_to), ..carried })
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
        let Some(sent_to) = self.sent_to.take() else { return answer };
        let (mut seen, mut filtered) = (Seen { place: place(cx, &sent_to), failed: Vec::new() }, Vec::new());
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
    place: Place<'a>,
    failed: Vec<RequestId>,
}

impl Observer for Seen<'_> {
    fn lists(&mut self, tool: &ListedTool) -> bool {
        self.place.daemon.gate.offers(self.place.caller, &self.place.tool(&tool.name, None))
    }

    fn answered(&mut self, id: &RequestId, failed: bool) {
        self.failed.extend(failed.then(|| id.clone()));
    }

    fn endpoint(&mut self, _: &str) {}
}
