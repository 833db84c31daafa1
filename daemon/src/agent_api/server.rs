//! `/mcp`: the built-in tools for any MCP client. rmcp speaks the protocol, with no sessions.

use super::{Context, builtin, inbound::JsonBody};
use crate::error::Failure;
use crate::http::body::{self, Body};
use crate::{gate::Destination, http::keep_alive};
use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderValue, Request, Response, header, request::Parts};
use http_body_util::{BodyExt, Full};
use hyper::body::Frame;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use rmcp::{ErrorData, RoleServer, ServerHandler, service::RequestContext};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use toolgate_api::{BUILTIN_SERVER, ErrorType};
use toolgate_wire::{json::tree::Node, mcp, sse};

pub async fn serve(cx: &Context, head: Parts, body: JsonBody) -> Result<Response<Body>, Failure> {
    let streams = crate::http::headers::is_event_stream(&head.headers, header::ACCEPT);
    let interval = cx.api.config.get().timeouts.keep_alive;
    cx.api.gate.note_message(&cx.caller, &Destination::Local, None, &body.bytes);
    let mut answer = answer(cx.clone(), head, body).boxed();
    let whole = |response: Response<Bytes>| {
        let (head, content) = response.into_parts();
        Ok(Response::from_parts(head, body::full(cx.cover(content.into())?)))
    };
    if !streams {
        return whole(answer.await);
    }
    let cx = cx.clone();
    Ok(match timeout(interval, &mut answer).await {
        Ok(response) => whole(response)?,
        // The call is slow, or waits for an admin.
        Err(_) => keep_alive::event_stream(interval, answer, async move |response: Response<Bytes>, events| {
            let mut event = Vec::new();
            sse::write(Some("message"), response.body(), &mut event);
            events.send(Frame::data(cx.cover(event)?)).await;
            Ok(())
        }),
    })
}

async fn answer(cx: Context, mut head: Parts, mut body: JsonBody) -> Response<Bytes> {
    // rmcp runs the call in a task of its own, which must end when the client leaves.
    let left = CancellationToken::new();
    let _leave = left.clone().drop_guard();
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(body.bytes.len() + 1)
        .disable_allowed_hosts();
    let server = Server { cx, left };
    let service =
        StreamableHttpService::new(move || Ok(server.clone()), Arc::new(NeverSessionManager::default()), config);

    head.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    let request = Request::from_parts(head, Full::new(Bytes::from(std::mem::take(&mut body.bytes))));
    let (mut head, body) = service.handle(request).await.into_parts();
    let Ok(body) = body.collect().await;
    let body = body.to_bytes();
    head.headers.remove(header::CONTENT_LENGTH);
    Response::from_parts(head, marked_blocked(&body).unwrap_or(body))
}

/// rmcp's result has no field for `blocked`.
fn marked_blocked(message: &[u8]) -> Option<Bytes> {
    let mut message = Node::parse(message).ok()?;
    let result = message.at(&["result"]).ok()??;
    result.at(&["_meta", mcp::REFUSAL_KEY]).ok()??;
    result.set("blocked", Value::Bool(true)).ok()?;
    result.set("resultType", "complete").ok()?;
    Some(message.to_string().into())
}

#[derive(Clone)]
struct Server {
    cx: Context,
    left: CancellationToken,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(BUILTIN_SERVER, env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = ListToolsResult::with_all_items(typed(builtin::catalog(&self.cx).into())?);
        Ok(tools.with_ttl_ms(0).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let cx = Context { request: mcp::RequestId::parse(&json!(request.id).to_string()), ..self.cx.clone() };
        let run = builtin::run(&cx, &call.name, call.arguments.unwrap_or_default().into());
        let ended = self.left.run_until_cancelled(run).await;
        let result = match ended.ok_or_else(|| ErrorData::internal_error("the client left", None))? {
            Ok(result) => return Ok(CallToolResult::structured(result).into()),
            Err(failure) if failure.kind() == ErrorType::NotFound => {
                return Err(ErrorData::invalid_params(failure.to_string(), None));
            }
            Err(Failure::Fault { message, .. }) => {
                json!({"content": [{"type": "text", "text": message}], "isError": true, "resultType": "complete"})
            }
            Err(failure) => mcp::refusal_result(&failure.to_wire()),
        };
        typed::<CallToolResult>(result).map(Into::into)
    }
}

fn typed<T: DeserializeOwned>(value: Value) -> Result<T, ErrorData> {
    serde_json::from_value(value).map_err(|error| ErrorData::internal_error(error.to_string(), None))
}
