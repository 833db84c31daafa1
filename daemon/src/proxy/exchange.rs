//! One proxied request that host rules have let in: read it, judge what it holds, send it, and filter its answer.

use super::request::{
    body::{self, Held, Intake},
    calls,
    headers::{self, ErrorFormat},
    waiting,
};
use super::response::{
    mcp::McpReply,
    model,
    pump::{self, Filter, Mode},
    relay::relay,
};
use super::{Place, Proxy, connection::Connection, ledger::Ledger, websocket};
use crate::daemon::{Daemon, Settings};
use crate::gate::{Caller, Gate, Permit};
use crate::http::{
    body::Body,
    timed_body::{FromClient, FromUpstream},
};
use crate::limits::{self, Slot};
use crate::{error::Refusal, identity::AgentKey};
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, Version, header, request::Parts};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{pin::pin, sync::Arc};
use toolgate_api::{ErrorType, Surface};
use toolgate_policy::HostPort;
use toolgate_wire::model::Api;
use toolgate_wire::request::{self, Calls, Head, Reading};
use url::Url;

const MCP_METHOD: HeaderName = HeaderName::from_static("mcp-method");
const MCP_NAME: HeaderName = HeaderName::from_static("mcp-name");

/// What stays the same for as long as a request and its response last.
pub struct Exchange {
    pub proxy: Arc<Proxy>,
    pub settings: Arc<Settings>,
    pub caller: Caller,
    pub target: HostPort,
    pub secure: bool,
    /// As the client sent it.
    pub uri: Uri,
    pub errors: ErrorFormat,
    pub _slot: Slot<AgentKey>,
}

impl Exchange {
    pub fn daemon(&self) -> &Daemon {
        &self.proxy.daemon
    }

    pub fn model_api(&self) -> Option<Api> {
        if let ErrorFormat::Model(api) = self.errors { Some(api) } else { None }
    }

    pub fn place(&self) -> Place<'_> {
        Place { daemon: self.daemon(), caller: &self.caller, target: &self.target, path: self.uri.path() }
    }

    /// Resolves a URL that the upstream's answer names.
    pub fn resolve(&self, reference: &str) -> Option<Url> {
        let scheme = if self.secure { "https" } else { "http" };
        Url::parse(&format!("{scheme}://{}{}", self.target, self.uri.path())).ok()?.join(reference).ok()
    }

    pub fn refuse(&self, ledger: Ledger, refusal: &Refusal) -> Response<Body> {
        ledger.refuse(refusal);
        self.errors.refusal(refusal)
    }
}

/// A request that is ready to leave.
pub struct Outgoing {
    pub head: Parts,
    pub body: Body,
    /// Set while an upload keeps moving.
    pub uploading: Option<Arc<AtomicBool>>,
    pub lists_tools: bool,
}

impl Outgoing {
    pub fn new(head: Parts, body: Body) -> Self {
        Self { head, body, uploading: None, lists_tools: false }
    }
}

enum Found {
    NoCall(Outgoing),
    Calls(Calls, Parts, Held),
}

pub async fn run(
    exchange: Arc<Exchange>,
    connection: &Connection,
    permit: Permit,
    head: Parts,
    body: FromClient,
) -> Response<Body> {
    let mut ledger = Ledger::new(permit);
    if websocket::is_upgrade(&head) {
        return Box::pin(websocket::open(exchange, connection, ledger, head)).await;
    }
    let outgoing = match read(&exchange, &ledger.request, head, body).await {
        Ok(Found::NoCall(outgoing)) => outgoing,
        Ok(Found::Calls(calls, head, held)) => return waiting::attend(exchange, ledger, calls, head, held).await,
        Err(refusal) => return exchange.refuse(ledger, &refusal),
    };
    if calls::is_grpc_send(&outgoing.head, &ledger.request)
        && let Err(response) = Box::pin(calls::judge_grpc(&exchange, &mut ledger)).await
    {
        return *response;
    }
    forward(exchange, ledger, outgoing).await
}

async fn read(
    exchange: &Arc<Exchange>,
    permit: &Permit,
    mut head: Parts,
    mut body: FromClient,
) -> Result<Found, Refusal> {
    headers::for_upstream(&mut head, &exchange.target, exchange.secure)?;
    if body.is_end_stream() {
        return Ok(Found::NoCall(Outgoing::new(head, Body::default())));
    }
    let uploading = Some(body.watch());
    let passing = |head, body| Ok(Found::NoCall(Outgoing { uploading, ..Outgoing::new(head, body) }));
    if permit.is_tunnel() {
        return passing(head, body.boxed_unsync());
    }
    let is_call = request::carries_calls(&wire_head(&head)?);
    if !is_call && head.version == Version::HTTP_2 && headers::lists(&head.headers, header::CONTENT_TYPE, calls::GRPC) {
        let screened = body::screen(exchange.clone(), head.headers.clone(), body);
        return passing(head, screened);
    }
    let mut held = match body::take(exchange, &head.headers, body, is_call).await? {
        Intake::Passing(body) => return passing(head, body),
        Intake::Held(held) => held,
    };
    if let Some(api) = exchange.model_api() {
        Box::pin(model::judge_request(exchange, api, &mut head, &mut held)).await?;
    }
    Ok(match read_held(&head, &held)? {
        Reading::Calls(calls) => Found::Calls(calls, head, held),
        reading => {
            let lists_tools = matches!(reading, Reading::Mcp);
            Found::NoCall(Outgoing { lists_tools, ..Outgoing::new(head, held.into_body()) })
        }
    })
}

fn read_held(head: &Parts, held: &Held) -> Result<Reading, Refusal> {
    let wire_head = wire_head(head)?;
    limits::scan(held.content().len(), || {
        if held.decoded.is_some() && matches!(request::read(&Head::default(), &held.raw), Ok(Reading::Calls(_))) {
            return Err(Refusal::unreadable(
                "the body is a tool call as it stands, whatever its Content-Encoding says",
            ));
        }
        request::read(&wire_head, held.content()).map_err(Refusal::unreadable)
    })
}

fn wire_head(head: &Parts) -> Result<Head<'_>, Refusal> {
    // Servers disagree on which of two lines counts, and on what odd bytes mean.
    let only = |name: HeaderName| {
        let mut lines = head.headers.get_all(&name).iter();
        let Some(first) = lines.next() else { return Ok(None) };
        match str::from_utf8(first.as_bytes()) {
            Ok(text) if lines.all(|line| line == first) => Ok(Some(text)),
            _ => Err(Refusal::new(ErrorType::BadRequest, format!("Send one {name} header, as UTF-8 text."))),
        }
    };
    let (content_type, mcp_method, mcp_name) = (only(header::CONTENT_TYPE)?, only(MCP_METHOD)?, only(MCP_NAME)?);
    Ok(Head { path: head.uri.path(), content_type, mcp_method, mcp_name })
}

/// Sends a request whose calls, if it has any, have their permits in the ledger.
pub async fn forward(exchange: Arc<Exchange>, mut ledger: Ledger, mut outgoing: Outgoing) -> Response<Body> {
    let inspects = !ledger.request.is_tunnel();
    let mut filter = inspects.then(|| filter_for(&exchange, &ledger, outgoing.lists_tools)).flatten();
    if matches!(filter, Some((_, Mode::Rewrite))) {
        headers::ask_for_identity(&mut outgoing.head);
    }
    let is_get = outgoing.head.method == Method::GET;
    let (mut head, body) = match send(&exchange, &ledger.request, outgoing).await {
        Ok(response) => response.into_parts(),
        Err(refusal) => return exchange.refuse(ledger, &refusal),
    };
    ledger.note_head(head.status, &head.headers);
    headers::strip_hop_by_hop(&mut head.headers);
    head.version = Version::HTTP_11;

    let opens_stream = is_get && headers::is_event_stream(&head.headers, header::CONTENT_TYPE);
    if inspects && opens_stream && exchange.model_api().is_none() {
        filter = Some((Box::new(McpReply::for_get(exchange.clone(), ledger.open_calls())), Mode::Rewrite));
    }
    let body = FromUpstream::new(body, exchange.settings.config.timeouts.upstream_idle);
    match filter {
        Some((filter, mode)) if !body.is_end_stream() => pump::filter(exchange, ledger, head, body, filter, mode).await,
        _ => Response::from_parts(head, relay(exchange, ledger, body)),
    }
}

fn filter_for(exchange: &Arc<Exchange>, ledger: &Ledger, lists_tools: bool) -> Option<(Box<dyn Filter>, Mode)> {
    if let Some(api) = exchange.model_api() {
        let snapshot = exchange.daemon().state.snapshot();
        let holds = Gate::could_refuse(&snapshot, &exchange.caller, Surface::Model);
        let answer = model::Answer::new(exchange.clone(), api, (!holds).then_some(snapshot));
        return Some((Box::new(answer), if holds { Mode::Rewrite } else { Mode::Observe }));
    }
    let open_calls = ledger.open_calls();
    (lists_tools || open_calls.is_some()).then(|| {
        let reply: Box<dyn Filter> = Box::new(McpReply::new(exchange.clone(), open_calls));
        (reply, if lists_tools { Mode::Rewrite } else { Mode::Observe })
    })
}

pub async fn send(exchange: &Exchange, permit: &Permit, outgoing: Outgoing) -> Result<Response<Incoming>, Refusal> {
    let Outgoing { mut head, body, uploading, .. } = outgoing;
    // Left to itself, hyper sends no body of unknown length with a GET, and no trailers after one of known length.
    let has_trailers = head.headers.contains_key(header::TRAILER);
    if !body.is_end_stream()
        && !head.headers.contains_key(header::CONTENT_LENGTH)
        && (has_trailers || body.size_hint().exact().is_none())
    {
        head.headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    let expected_api = exchange.model_api().filter(|_| !permit.is_tunnel() && headers::may_be_api_client(&head));
    let patience = exchange.settings.config.timeouts.upstream_headers;
    let mut sending = pin!(exchange.settings.egress.proxied.send(permit, Request::from_parts(head, body)));
    let response = loop {
        match tokio::time::timeout(patience, &mut sending).await {
            Ok(response) => break response?,
            Err(_) if uploading.as_ref().is_some_and(|moved| moved.swap(false, Relaxed)) => {}
            Err(_) => {
                let what =
                    format!("{} did not answer within {}", exchange.target, humantime::format_duration(patience));
                return Err(Refusal::past_limit(ErrorType::Timeout, what, "timeouts.upstream_headers"));
            }
        }
    };
    let problem = if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        "a demand for proxy credentials; see [egress] upstream_proxy in Toolgate's config"
    } else if !headers::is_plainly_framed(response.headers()) {
        "a Transfer-Encoding other than chunked"
    } else if expected_api.is_some_and(|api| model::redirects_out_of_sight(exchange, api, &response)) {
        "a redirect to a path whose answer Toolgate would not check for tool calls"
    } else {
        return Ok(response);
    };
    Err(Refusal::new(ErrorType::Upstream, format!("{} answered with {problem}", exchange.target)))
}
