//! The agent API: built-in tools, registered servers and peers, and verdicts for calls that run elsewhere.

mod builtin;
mod inbound;
mod outbound;
mod remote;
mod server;
mod stdio_calls;

use crate::http::body::{self, Body};
use crate::{daemon::Daemon, error::Refusal, gate::Caller, limits};
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use serde_json::{Map, Value, json};
use std::sync::Arc;
use toolgate_api::{BUILTIN_SERVER, ErrorType, ToolCall};
use toolgate_wire::mcp::refusal_result;

/// What the agent API remembers between requests.
#[derive(Default)]
pub struct Tools {
    breakers: remote::Breakers,
    sessions: remote::Sessions,
    open_calls: stdio_calls::OpenCalls,
}

/// Who asks, and of which daemon.
#[derive(Clone)]
struct Context {
    daemon: Arc<Daemon>,
    caller: Caller,
}

pub async fn handle(daemon: Arc<Daemon>, caller: Caller, request: Request<Incoming>) -> Response<Body> {
    route(&Context { daemon, caller }, request).await.unwrap_or_else(|refusal| refusal.to_response())
}

async fn route(cx: &Context, request: Request<Incoming>) -> Result<Response<Body>, Refusal> {
    inbound::check_origin(&request)?;
    let (head, body) = request.into_parts();
    let path = percent_encoding::percent_decode_str(head.uri.path()).decode_utf8_lossy();
    let segments: Vec<&str> = path.trim_matches('/').split('/').collect();
    // Holds its share of the memory budget for as long as the call runs.
    let body = inbound::read(cx, &head, body).await?;
    let answer = match (&head.method, segments.as_slice()) {
        (_, ["mcp"]) => return server::serve(cx, head.clone(), body).await,
        (&Method::POST, ["api", "mcp", "invoke"]) => invoke(cx, body.parse()?).await?,
        (&Method::POST, ["api", "a2a", "send"]) => remote::send(cx, body.parse()?).await?,
        (&Method::GET, ["api", "mcp", BUILTIN_SERVER, "tools"]) => builtin::catalog(cx).into(),
        (&Method::GET, ["api", "mcp", server, "tools"]) => remote::catalog(cx, server).await?.into(),
        (&Method::POST, ["api", "calls"]) => json!(stdio_calls::ask(cx, body.parse()?).await?),
        (&Method::POST, ["api", "calls", "visible"]) => json!(stdio_calls::visible(cx, body.parse()?)?),
        (&Method::POST, ["api", "calls", id, "outcome"]) => {
            stdio_calls::end(cx, id, body.parse()?)?;
            json!({})
        }
        _ => {
            let message = "the agent API has no such route; it has POST /api/mcp/invoke, POST /api/a2a/send, \
                           GET /api/mcp/{server}/tools, POST /api/calls and /mcp";
            return Err(Refusal::new(ErrorType::NotFound, message));
        }
    };
    let size = answer.as_object().map_or(0, |members| members.values().filter_map(Value::as_str).map(str::len).sum());
    Ok(body::response(StatusCode::OK, "application/json", limits::scan(size, || answer.to_string())))
}

async fn invoke(cx: &Context, ToolCall { server, tool, params }: ToolCall) -> Result<Value, Refusal> {
    let arguments = arguments(params)?;
    let ended = match server.as_str() {
        BUILTIN_SERVER => builtin::run(cx, &tool, arguments).await,
        _ => remote::invoke(cx, &server, &tool, arguments).await,
    };
    match ended {
        Err(refusal) if refusal.kind == ErrorType::GuardBlocked => Ok(refusal_result(&refusal.to_wire())),
        ended => ended,
    }
}

fn arguments(params: Value) -> Result<Value, Refusal> {
    match params {
        Value::Null => Ok(Map::new().into()),
        Value::Object(_) => Ok(params),
        _ => Err(bad_request("params: must be a JSON object")),
    }
}

fn bad_request(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorType::BadRequest, message)
}

fn upstream(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorType::Upstream, message)
}
