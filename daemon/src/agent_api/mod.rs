//! The agent API: built-in tools, registered servers and peers, and verdicts for calls that run elsewhere.

mod builtin;
mod inbound;
mod outbound;
mod remote;
mod server;
mod stdio_calls;

use crate::error::{Failure, Fault};
use crate::gate::{Call, Destination, Gate, Permit, Tool};
use crate::http::{body, body::Body, errors};
use crate::limits;
use crate::{config::LiveConfig, egress::Egress, identity::Caller};
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use serde_json::{Map, Value, json};
use std::sync::Arc;
use toolgate_api::{BUILTIN_SERVER, ErrorType, ToolCall};
use toolgate_wire::mcp::{RequestId, refusal_result};

pub struct AgentApi {
    gate: Arc<Gate>,
    egress: Arc<Egress>,
    config: LiveConfig,
    breakers: remote::Breakers,
}

impl AgentApi {
    pub fn new(gate: Arc<Gate>, egress: Arc<Egress>, config: LiveConfig) -> Self {
        Self { gate, egress, config, breakers: Default::default() }
    }

    pub async fn handle(self: Arc<Self>, caller: Caller, request: Request<Incoming>) -> Response<Body> {
        route(&Context { api: self, caller, request: None }, request)
            .await
            .unwrap_or_else(|failure| errors::response(&failure))
    }
}

/// Who asks.
#[derive(Clone)]
struct Context {
    api: Arc<AgentApi>,
    caller: Caller,
    /// On `/mcp`, what the client would cancel its call by.
    request: Option<RequestId>,
}

impl Context {
    /// An answer counts against the memory limit until its client has read it.
    fn cover(&self, answer: Vec<u8>) -> Result<bytes::Bytes, Failure> {
        self.caller.share.cover(answer).map_err(|failure| self.api.gate.count_limit(failure))
    }

    async fn judge(&self, to: Destination, tool: Tool, arguments: Value) -> Result<Permit, Failure> {
        let call = Call { id: self.request.clone(), ..Call::new(tool, arguments) };
        Ok(self.api.gate.judge(&self.caller, to, vec![call]).await?)
    }
}

async fn route(cx: &Context, request: Request<Incoming>) -> Result<Response<Body>, Failure> {
    inbound::check_origin(&request)?;
    let (head, body) = request.into_parts();
    let path = percent_encoding::percent_decode_str(head.uri.path()).decode_utf8_lossy();
    let segments: Vec<&str> = path.trim_matches('/').split('/').collect();
    // Holds its share of the memory budget for as long as the call runs.
    let body = inbound::read(cx, &head, body).await.map_err(|failure| cx.api.gate.count_limit(failure))?;
    let answer = match (&head.method, segments.as_slice()) {
        (_, ["mcp"]) => return server::serve(cx, head.clone(), body).await,
        (&Method::POST, ["api", "mcp", "invoke"]) => invoke(cx, body.parse()?).await?,
        (&Method::POST, ["api", "a2a", "send"]) => remote::send(cx, body.parse()?).await?,
        (&Method::GET, ["api", "mcp", BUILTIN_SERVER, "tools"]) => builtin::catalog(cx).into(),
        (&Method::GET, ["api", "mcp", server, "tools"]) => remote::catalog(cx, server).await?.into(),
        (&Method::POST, ["api", "calls"]) => json!(stdio_calls::ask(cx, body.parse()?).await?),
        (&Method::POST, ["api", "calls", "batch"]) => json!(stdio_calls::ask_batch(cx, body.parse()?).await?),
        (&Method::POST, ["api", "calls", "visible"]) => json!(stdio_calls::visible(cx, body.parse()?)?),
        (&Method::POST, ["api", "calls", id, "outcome"]) => {
            stdio_calls::end(cx, id, body.parse()?)?;
            json!({})
        }
        _ => {
            let message = "the agent API has no such route; it has POST /api/mcp/invoke, POST /api/a2a/send, \
                           GET /api/mcp/{server}/tools, POST /api/calls and /mcp";
            return Err(Failure::new(Fault::NotFound, message));
        }
    };
    let size = answer.as_object().map_or(0, |members| members.values().filter_map(Value::as_str).map(str::len).sum());
    let answer = cx.cover(limits::scan(size, || answer.to_string()).into())?;
    Ok(body::response(StatusCode::OK, "application/json", answer))
}

async fn invoke(cx: &Context, ToolCall { server, tool, params }: ToolCall) -> Result<Value, Failure> {
    let arguments = arguments(params)?;
    let ended = match server.as_str() {
        BUILTIN_SERVER => builtin::run(cx, &tool, arguments).await,
        _ => remote::invoke(cx, &server, &tool, arguments).await,
    };
    match ended {
        Err(failure) if failure.kind() == ErrorType::GuardBlocked => Ok(refusal_result(&failure.to_wire())),
        ended => ended,
    }
}

fn arguments(params: Value) -> Result<Value, Failure> {
    match params {
        Value::Null => Ok(Map::new().into()),
        Value::Object(_) => Ok(params),
        _ => Err(Failure::bad_request("params: must be a JSON object")),
    }
}
