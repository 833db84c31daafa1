//! The MCP client's side of the handshake, in whichever revision a server speaks.

use super::{Remote, breaker, link::Link, reply::Reply};
use crate::{agent_api::Context, error::Failure, http::MAX_HEADERS};
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use std::{collections::HashSet, convert::Infallible, sync::Arc};
use toolgate_wire::mcp::{encode_header, param_text};

/// The last revision with a handshake, and the first without.
const STATEFUL: &str = "2025-11-25";
const STATELESS: &str = "2026-07-28";
const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const REVISION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// The JSON-RPC code for headers that do not repeat the body as the server needs.
const HEADER_MISMATCH: i64 = -32020;

/// For each agent.
const MAX_SESSIONS: usize = 1024;
const MAX_PAGES: usize = 100;
const MAX_TOOLS: usize = 10_000;
/// How often a call is repeated for a server that is not done, and the pauses before that, as in the official SDKs.
const MAX_ROUNDS: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const LIST_EVERY: Duration = Duration::from_secs(60);

/// One for each agent and server, so that what a server keeps for one agent never shows to another.
struct Sessions(Cache<breaker::Key, Arc<Kept>>);

impl Default for Sessions {
    fn default() -> Self {
        Self(Cache::new(MAX_SESSIONS))
    }
}

#[derive(Default)]
struct Kept {
    /// Locked during a handshake, so that calls which start together share one.
    session: tokio::sync::Mutex<Option<Session>>,
    listed: Mutex<Option<Instant>>,
}

#[derive(Clone, PartialEq)]
enum Session {
    /// With the headers that name it.
    Stateful(HeaderMap),
    Stateless,
    /// It lasts as long as its stream, so each call has its own.
    LegacySse,
}

fn slot(cx: &Context, remote: &Remote) -> Arc<Kept> {
    let sessions = cx.api.gate.agent(&cx.caller).table::<Sessions>();
    let Ok(slot) = sessions.0.get_or_insert_with(&remote.key, || Ok::<_, Infallible>(Arc::default()));
    slot
}

pub fn list_is_due(cx: &Context, remote: &Remote) -> bool {
    slot(cx, remote).listed.lock().is_none_or(|listed| listed.elapsed() > LIST_EVERY)
}

pub async fn call(link: &mut Link<'_, '_>, tool: &str, arguments: Value) -> Result<Reply, Failure> {
    let (mut params, mut headers) = (json!({"name": tool, "arguments": arguments}), HeaderMap::new());
    let (session, mut reply) = first_request(link, "tools/call", &params).await?;
    if session == Session::Stateless && matches!(reply, Reply::Error { code: HEADER_MISMATCH, .. }) {
        // Only the tool's schema says which arguments its server wants as headers too.
        if let Some(listed) = list(link).await?.iter().find(|listed| listed["name"] == tool) {
            repeat_params(&listed["inputSchema"], &params["arguments"], &mut headers);
        }
        reply = stateless(link, "tools/call", &params, headers.clone()).await?;
    }
    let mut rounds = 0;
    while let Reply::Result(result) = &mut reply
        && result["resultType"] == "input_required"
    {
        let asks = result["inputRequests"].as_object().is_some_and(|requests| !requests.is_empty());
        if asks || !result["requestState"].is_string() {
            let what = "needs input (elicitation, sampling or roots), which the agent API cannot give; \
                        call it through the proxy, with an MCP client that can";
            return Ok(Reply::Unfinished(what.into()));
        }
        if rounds == MAX_ROUNDS {
            return Ok(Reply::Unfinished(format!("had not finished the call after {MAX_ROUNDS} more rounds")));
        }
        params["requestState"] = result["requestState"].take();
        tokio::time::sleep(LONGEST_PAUSE.min(FIRST_PAUSE * (1 << rounds))).await;
        rounds += 1;
        reply = match &session {
            Session::Stateless => stateless(link, "tools/call", &params, headers.clone()).await?,
            session => session.request(link, "tools/call", &params).await?,
        };
    }
    Ok(reply)
}

pub async fn list(link: &mut Link<'_, '_>) -> Result<Vec<Value>, Failure> {
    let slot = slot(link.out.cx, link.remote);
    let listed = pages(link).await;
    *slot.listed.lock() = Some(Instant::now());
    listed
}

async fn pages(link: &mut Link<'_, '_>) -> Result<Vec<Value>, Failure> {
    let (session, mut reply) = first_request(link, "tools/list", &json!({})).await?;
    let (mut tools, mut seen) = (Vec::new(), HashSet::new());
    for _ in 0..MAX_PAGES {
        let mut page = reply.into_result(link.remote)?;
        let listed = page.get_mut("tools").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
        // An empty cursor is a cursor. A server that means "no more" by it starts again, or calls it invalid.
        let names: Vec<_> = listed.iter().map(|tool| &tool["name"]).collect();
        if !seen.insert(json!([page["nextCursor"], names]).to_string()) {
            return Ok(tools);
        }
        tools.extend(listed);
        let Some(cursor) = page["nextCursor"].as_str() else { return Ok(tools) };
        if tools.len() > MAX_TOOLS {
            break;
        }
        reply = session.request(link, "tools/list", &json!({"cursor": cursor})).await?;
        if cursor.is_empty() && matches!(reply, Reply::Error { .. }) {
            return Ok(tools);
        }
    }
    Err(link.broken(&format!("lists more than {MAX_TOOLS} tools or {MAX_PAGES} pages")))
}

/// Uses the session that is kept, or makes one. If the server has forgotten it, the request did not run, and is repeated.
async fn first_request(link: &mut Link<'_, '_>, method: &str, params: &Value) -> Result<(Session, Reply), Failure> {
    let slot = slot(link.out.cx, link.remote);
    let kept = slot.session.lock().await.clone().filter(|session| *session != Session::LegacySse);
    if let Some(session) = &kept {
        let reply = session.request(link, method, params).await?;
        let has_id = matches!(session, Session::Stateful(headers) if headers.contains_key(SESSION_ID));
        // With no id to forget, a bare rejection may mean another revision now. Any other, such as 429, is the answer.
        let forgotten = match link.last.status().as_u16() {
            400 | 404 if has_id => true,
            400 | 404 | 405 | 410 => matches!(reply, Reply::Rejected { .. }),
            _ => false,
        };
        if !forgotten {
            return Ok((session.clone(), reply));
        }
    }
    let mut current = slot.session.lock().await;
    let session = match current.take() {
        Some(Session::LegacySse) if open_legacy(link).await? => Session::LegacySse,
        Some(newer) if newer != Session::LegacySse && Some(&newer) != kept.as_ref() => newer,
        _ => connect(link).await?,
    };
    *current = Some(session.clone());
    drop(current);
    let reply = session.request(link, method, params).await?;
    Ok((session, reply))
}

/// Most servers still take `initialize`, so it goes first.
async fn connect(link: &mut Link<'_, '_>) -> Result<Session, Failure> {
    link.headers.clear();
    let refused = match initialize(link).await? {
        Reply::Result(_) => return Ok(Session::Stateful(link.headers.clone())),
        refused => refused,
    };
    if !matches!(link.last.status().as_u16(), 401 | 403 | 429) {
        if let Reply::Result(_) = Session::Stateless.request(link, "server/discover", &json!({})).await? {
            return Ok(Session::Stateless);
        }
        if open_legacy(link).await? {
            return Ok(Session::LegacySse);
        }
    }
    let failure = refused.into_result(link.remote).err().unwrap_or_else(|| link.broken("is no MCP server"));
    Err(failure.reworded(|why| format!("the MCP handshake failed: {why}")))
}

async fn open_legacy(link: &mut Link<'_, '_>) -> Result<bool, Failure> {
    link.headers.clear();
    Ok(link.open_legacy().await? && initialize(link).await?.into_result(link.remote).map(|_| true)?)
}

async fn initialize(link: &mut Link<'_, '_>) -> Result<Reply, Failure> {
    let params = json!({"protocolVersion": STATEFUL, "capabilities": {}, "clientInfo": client_info()});
    let reply = link.request("initialize", &params).await?;
    if let Reply::Result(result) = &reply {
        link.headers.extend(link.last.headers().get(SESSION_ID).map(|id| (SESSION_ID, id.clone())));
        link.headers.extend(result["protocolVersion"].as_str().and_then(header_value).map(|value| (REVISION, value)));
        link.post(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await?;
    }
    Ok(reply)
}

impl Session {
    async fn request(&self, link: &mut Link<'_, '_>, method: &str, params: &Value) -> Result<Reply, Failure> {
        match self {
            Self::Stateless => return stateless(link, method, params, HeaderMap::new()).await,
            Self::Stateful(headers) => link.headers.clone_from(headers),
            Self::LegacySse => {}
        }
        link.request_in_session(method, params).await
    }
}

async fn stateless(
    link: &mut Link<'_, '_>,
    method: &str,
    params: &Value,
    headers: HeaderMap,
) -> Result<Reply, Failure> {
    link.headers = headers;
    for (name, text) in
        [(REVISION.as_str(), Some(STATELESS)), ("mcp-method", Some(method)), ("mcp-name", params["name"].as_str())]
    {
        link.headers.extend(name.parse::<HeaderName>().ok().zip(text.and_then(header_value)));
    }
    let mut params = params.clone();
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": client_info(),
    });
    link.request(method, &params).await
}

/// Parsing has bounded the depth.
fn repeat_params(schema: &Value, arguments: &Value, headers: &mut HeaderMap) {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let name =
            property["x-mcp-header"].as_str().and_then(|name| format!("mcp-param-{name}").parse::<HeaderName>().ok());
        let value = param_text(&arguments[key]).and_then(|text| header_value(&text));
        headers.extend(name.zip(value).filter(|_| headers.len() < MAX_HEADERS));
        repeat_params(property, &arguments[key], headers);
    }
}

fn header_value(text: &str) -> Option<HeaderValue> {
    encode_header(text).parse().ok()
}

fn client_info() -> Value {
    json!({"name": "toolgate", "version": env!("CARGO_PKG_VERSION")})
}
