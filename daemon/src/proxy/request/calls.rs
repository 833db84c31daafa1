//! MCP calls and A2A sends on the wire: naming them, judging them, and what follows from the verdicts.

use super::{body::Held, headers};
use crate::http::body::{self, Body};
use crate::proxy::{
    exchange::{self, Exchange, Outgoing},
    ledger::Ledger,
    legacy,
};
use crate::{error::Refusal, gate::Permit};
use futures_util::future::{MaybeDone, maybe_done};
use http::{HeaderMap, HeaderValue, Response, StatusCode, header, request::Parts};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;
use std::{future::poll_fn, pin::Pin, sync::Arc, task::Poll};
use toolgate_api::ErrorType;
use toolgate_wire::request::{Answer, Calls, RequestId, Target};
use toolgate_wire::{Verdict, a2a};

pub const GRPC: &str = "application/grpc";
const GRPC_MESSAGE: header::HeaderName = header::HeaderName::from_static("grpc-message");
const GRPC_ESCAPES: &AsciiSet = &CONTROLS.add(b'%');

pub enum Judged {
    Permitted { permits: Vec<(Option<RequestId>, Permit)>, verdicts: Vec<Verdict> },
    Refused(Answer),
}

/// Judges a request's calls side by side. If one is refused, all are, and none waits any longer for approval.
pub async fn judge(
    exchange: &Exchange,
    calls: &mut Calls,
    stream: Option<&legacy::Stream>,
    keep_arguments: bool,
) -> Judged {
    let place = exchange.place();
    let judge_one = |call: &mut toolgate_wire::request::Call| {
        // A refused send's answer quotes its ids.
        let keep = keep_arguments || call.target == Target::Peer;
        let arguments = if keep { call.arguments.clone() } else { std::mem::take(&mut call.arguments) };
        let call = place.call(place.callee(&call.target, stream), arguments);
        maybe_done(Box::pin(exchange.daemon().gate.judge(&exchange.caller, call)))
    };
    let mut judging: Vec<_> = calls.calls.iter_mut().map(judge_one).collect();
    let refusal = poll_fn(|cx| {
        let waiting = judging.iter_mut().filter_map(|one| Pin::new(one).poll(cx).is_pending().then_some(())).count();
        let refusal = judging.iter().find_map(|one| if let MaybeDone::Done(Err(why)) = one { Some(why) } else { None });
        if waiting > 0 && refusal.is_none() { Poll::Pending } else { Poll::Ready(refusal.cloned()) }
    })
    .await;

    let (mut permits, mut verdicts) = (Vec::new(), Vec::new());
    for (call, one) in calls.calls.iter().zip(judging) {
        verdicts.push(match one {
            MaybeDone::Done(Ok(mut permit)) => {
                let verdict = permit.verdict();
                permits.push((call.id.clone(), permit));
                verdict
            }
            MaybeDone::Done(Err(refusal)) => Verdict::Refuse(refusal.to_wire()),
            _withdrawn => Verdict::Allow,
        });
    }
    let Some(refusal) = refusal else { return Judged::Permitted { permits, verdicts } };
    let shared = Refusal::new(ErrorType::PolicyDenied, "Another call in the same batch was refused.");
    permits
        .into_iter()
        .for_each(|(_, permit)| permit.refuse(&Refusal { rule: refusal.rule.clone(), ..shared.clone() }));
    Judged::Refused(calls.refusal(&verdicts))
}

/// A request that holds calls, from its reading to its verdicts.
pub struct Carrier {
    pub exchange: Arc<Exchange>,
    pub ledger: Ledger,
    pub calls: Calls,
    pub head: Parts,
    pub held: Held,
    /// The legacy SSE stream that its answers come on.
    pub stream: Option<Arc<legacy::Stream>>,
}

impl Carrier {
    pub async fn judge(mut self: Box<Self>) -> (Box<Self>, Judged) {
        let mirrors_arguments = self.head.headers.keys().any(is_param_header);
        let judged = judge(&self.exchange, &mut self.calls, self.stream.as_deref(), mirrors_arguments).await;
        (self, judged)
    }

    pub async fn conclude(self: Box<Self>, judged: Judged) -> Response<Body> {
        let Self { exchange, mut ledger, calls, mut head, mut held, stream } = *self;
        let (permits, verdicts) = match judged {
            Judged::Permitted { permits, verdicts } => (permits, verdicts),
            Judged::Refused(answer) => {
                ledger.request.note_answered();
                return refused(answer, stream.as_deref());
            }
        };
        if let Some(edited) = calls.edited(held.content(), &verdicts) {
            held.replace(&mut head.headers, edited);
            mirror_edit(&mut head.headers, &calls, &verdicts);
        }
        ledger.carry(permits, stream.map(|stream| stream.open_calls.clone()));
        let outgoing = Outgoing { lists_tools: calls.has_other_requests(), ..Outgoing::new(head, held.into_body()) };
        drop(calls);
        exchange::forward(exchange, ledger, outgoing).await
    }
}

/// A legacy client ignores the answer to its POST, and waits on its stream.
fn refused(answer: Answer, stream: Option<&legacy::Stream>) -> Response<Body> {
    if let (Some(stream), Some(message)) = (stream, &answer.message)
        && stream.inject(message.clone())
    {
        return accepted();
    }
    body::response(StatusCode::from_u16(answer.status).unwrap_or(StatusCode::OK), answer.content_type, answer.body)
}

pub fn accepted() -> Response<Body> {
    body::response(StatusCode::ACCEPTED, "text/plain", "Accepted")
}

fn is_param_header(name: &header::HeaderName) -> bool {
    name.as_str().starts_with("mcp-param-")
}

fn mirror_edit(headers: &mut HeaderMap, calls: &Calls, verdicts: &[Verdict]) {
    for name in headers.keys().filter(|name| is_param_header(name)).cloned().collect::<Vec<_>>() {
        let old = headers::text(headers, &name).unwrap_or_default();
        let new = calls.edited_param_header(name.as_str(), old, verdicts);
        match new.and_then(|value| HeaderValue::try_from(value).ok()) {
            Some(value) => headers.insert(name, value),
            None => headers.remove(name),
        };
    }
}

pub fn is_grpc_send(head: &Parts, permit: &Permit) -> bool {
    head.method == http::Method::POST && !permit.is_tunnel() && a2a::is_grpc_send(head.uri.path())
}

/// The path names the method. The body is protobuf, which the guard does not read.
pub async fn judge_grpc(exchange: &Exchange, ledger: &mut Ledger) -> Result<(), Box<Response<Body>>> {
    ledger.request.leave_record_to_calls();
    let call = exchange.place().call(exchange.place().peer(), Value::Null);
    let permit = exchange.daemon().gate.judge(&exchange.caller, call).await.map_err(|refusal| {
        let mut response = body::response(StatusCode::OK, GRPC, "");
        let code = match refusal.kind {
            ErrorType::RateLimited => 8,
            ErrorType::Unavailable => 14,
            _permission_denied => 7,
        };
        response.headers_mut().insert("grpc-status", code.into());
        let message = utf8_percent_encode(&refusal.message, GRPC_ESCAPES).to_string();
        response.headers_mut().extend(HeaderValue::try_from(message).map(|text| (GRPC_MESSAGE, text)));
        Box::new(response)
    })?;
    ledger.carry(vec![(None, permit)], None);
    Ok(())
}
