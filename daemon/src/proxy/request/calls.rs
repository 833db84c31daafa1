//! What follows from the verdicts on MCP calls and A2A sends: an answer in the server's place, or an edited request.

use super::{Outgoing, body::Held};
use crate::gate::{Call, LegacyStream, Permit, Refused, Tool};
use crate::http::{body, body::Body, headers};
use crate::proxy::exchange::Exchange;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header, request::Parts};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;
use std::sync::Arc;
use toolgate_api::ErrorType;
use toolgate_wire::request::{Answer, Calls};
use toolgate_wire::{Verdict, a2a};

pub const GRPC: &str = "application/grpc";
const GRPC_MESSAGE: header::HeaderName = header::HeaderName::from_static("grpc-message");
const GRPC_ESCAPES: &AsciiSet = &CONTROLS.add(b'%');

pub type Judged = Result<Permit, Refused>;

/// A request that holds calls, while they are judged.
pub struct Carrier {
    pub exchange: Arc<Exchange>,
    pub calls: Calls,
    pub head: Parts,
    pub held: Held,
    /// The legacy SSE stream that its answers come on.
    pub stream: Option<Arc<LegacyStream>>,
}

impl Carrier {
    pub fn calls_for_the_gate(&mut self) -> Vec<Call> {
        Call::all_in(&mut self.calls, self.head.headers.keys().any(is_param_header))
    }

    pub async fn conclude(self: Box<Self>, judged: Judged) -> Response<Body> {
        let Self { exchange, calls, mut head, mut held, stream } = *self;
        let mut permit = match judged {
            Ok(permit) => permit,
            Err(why) => return refused(why.answer(&calls), stream.as_deref()),
        };
        let edits = permit.take_edits();
        if let Some(edited) = calls.edited(held.content(), &edits) {
            held.replace(&mut head.headers, edited);
            mirror_edit(&mut head.headers, &calls, &edits);
        }
        let outgoing = Outgoing { lists_tools: calls.has_other_requests(), ..Outgoing::new(head, held.into_body()) };
        drop(calls);
        super::forward(exchange, permit, outgoing).await
    }
}

/// A legacy client ignores the answer to its POST, and waits on its stream.
fn refused(answer: Answer, stream: Option<&LegacyStream>) -> Response<Body> {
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
pub async fn judge_grpc(permit: Permit) -> Result<Permit, Box<Response<Body>>> {
    permit.carry(vec![Call::new(Tool::Peer, Value::Null)]).await.map_err(|Refused { failure, .. }| {
        let mut response = body::response(StatusCode::OK, GRPC, "");
        let code = match failure.kind() {
            ErrorType::RateLimited => 8,
            ErrorType::Unavailable => 14,
            _permission_denied => 7,
        };
        response.headers_mut().insert("grpc-status", code.into());
        let message = utf8_percent_encode(failure.message(), GRPC_ESCAPES).to_string();
        response.headers_mut().extend(HeaderValue::try_from(message).map(|text| (GRPC_MESSAGE, text)));
        Box::new(response)
    })
}
