//! JSON-RPC over HTTP to one registered endpoint. An answer is a JSON document or an event in a stream.

use super::{Remote, reply::Reply};
use crate::agent_api::outbound::{self, MAX_REDIRECTS, Outbound};
use crate::error::Fault;
use crate::http::body::Received;
use crate::{config, error::Failure, gate::Permit, http::decoded_body::DecodedBody, limits};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Response, header};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use toolgate_wire::{json::parse_unique, sse};
use url::Url;

const METHOD_NOT_FOUND: i64 = -32601;
/// Before resuming a stream whose server named no delay of its own.
const RESUME_AFTER: Duration = Duration::from_millis(500);
const SHORTEST_DELAY: Duration = Duration::from_millis(50);
/// In a row, as in the official SDKs.
const MAX_FAILED_RESUMES: usize = 2;

pub struct Link<'a, 'b> {
    pub out: &'a mut Outbound<'b>,
    pub remote: &'a Remote,
    /// Where messages go.
    pub url: Url,
    /// Sent with each of them.
    pub headers: HeaderMap,
    /// The status and headers of the last answer to a request.
    pub last: Response<()>,
    /// In legacy SSE, the stream on which every answer comes.
    legacy: Option<Events>,
    /// The request whose server is told if nobody waits for the answer any more.
    cancellable: Option<u64>,
}

impl<'a, 'b> Link<'a, 'b> {
    pub fn new(out: &'a mut Outbound<'b>, remote: &'a Remote) -> Self {
        Self {
            out,
            remote,
            url: remote.url.clone(),
            headers: HeaderMap::new(),
            last: Response::default(),
            legacy: None,
            cancellable: None,
        }
    }

    pub async fn request(&mut self, method: &str, params: &Value) -> Result<Reply, Failure> {
        self.exchange(next_id(), method, params).await
    }

    /// In a session, a server does not take a closed connection for a cancellation.
    pub async fn request_in_session(&mut self, method: &str, params: &Value) -> Result<Reply, Failure> {
        let id = *self.cancellable.insert(next_id());
        let reply = self.exchange(id, method, params).await;
        self.cancellable = None;
        reply
    }

    async fn exchange(&mut self, id: u64, method: &str, params: &Value) -> Result<Reply, Failure> {
        let response = self.post(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).await?;
        let status = response.status();
        (*self.last.status_mut(), *self.last.headers_mut()) = (status, response.headers().clone());

        let events = match self.legacy.take() {
            Some(events) if status.is_success() => events,
            _ if status.is_success() && is_event_stream(&response) => self.events(response)?,
            _ => {
                return match self.document(response).await?.and_then(Reply::of) {
                    Some(reply @ Reply::Error { .. }) => Ok(reply),
                    Some(reply) if status.is_success() => Ok(reply),
                    _ if status.is_success() => Err(self.broken("answered with something other than JSON-RPC")),
                    _ => Ok(Reply::rejected(&self.last)),
                };
            }
        };
        self.await_reply(events, id).await
    }

    /// Fails unless the endpoint takes the request, or rejects it with a 4xx status.
    pub async fn post(&mut self, message: &Value) -> Result<Response<Received>, Failure> {
        self.send(Method::POST, HeaderMap::new(), Some(message.to_string().into())).await
    }

    /// `None` if the body is no JSON.
    pub async fn document(&mut self, response: Response<Received>) -> Result<Option<Value>, Failure> {
        let bytes = DecodedBody::of(response)?.up_to(self.limit(), &mut self.out.held).await?;
        if bytes.len() > self.limit() {
            return Err(too_large());
        }
        Ok(parse(&bytes))
    }

    /// Opens a legacy SSE stream. Returns whether the endpoint has one.
    pub async fn open_legacy(&mut self) -> Result<bool, Failure> {
        let response = self.send(Method::GET, HeaderMap::new(), None).await?;
        if !response.status().is_success() || !is_event_stream(&response) {
            return Ok(false);
        }
        let mut events = Events { legacy: true, ..self.events(response)? };
        while let Some((name, data)) = events.next(self.out).await? {
            if name == b"endpoint" {
                self.url = self.within_origin(self.url.join(String::from_utf8_lossy(&data).trim()))?;
                self.legacy = Some(events);
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn await_reply(&mut self, mut events: Events, id: u64) -> Result<Reply, Failure> {
        loop {
            let data = match events.next(self.out).await {
                Ok(Some((_, data))) => data,
                Err(failure) if failure.limit().is_some() || !events.can_resume() => return Err(failure),
                Ok(None) | Err(_) => {
                    events = self.resume(events).await?;
                    continue;
                }
            };
            let messages = match parse(&data) {
                Some(Value::Array(batch)) => batch,
                message => message.into_iter().collect(),
            };
            for message in messages {
                if let (Some(method), Some(id)) = (message.get("method"), message.get("id")) {
                    // No capability was declared, so only a ping has an answer.
                    let error = json!({"code": METHOD_NOT_FOUND, "message": "Toolgate does not support this method"});
                    let (key, value) = if method == "ping" { ("result", json!({})) } else { ("error", error) };
                    self.post(&json!({"jsonrpc": "2.0", "id": id, key: value})).await?;
                } else if message["id"] == id
                    && let Some(reply) = Reply::of(message)
                {
                    self.legacy = events.legacy.then_some(events);
                    return Ok(reply);
                }
            }
        }
    }

    /// A server may close a stream early, or the network cut it. The client then asks for the rest.
    async fn resume(&mut self, ended: Events) -> Result<Events, Failure> {
        let last_id = ended.last_id.clone().filter(|_| ended.can_resume());
        for last_id in std::iter::repeat_n(last_id, MAX_FAILED_RESUMES).flatten() {
            tokio::time::sleep(ended.retry.max(SHORTEST_DELAY)).await;
            let headers = HeaderMap::from_iter([(http::HeaderName::from_static("last-event-id"), last_id)]);
            match self.send(Method::GET, headers, None).await {
                Ok(response) if response.status().is_success() && is_event_stream(&response) => {
                    return Ok(Events { last_id: ended.last_id, retry: ended.retry, ..self.events(response)? });
                }
                Err(refused @ Failure::Refused(_)) => return Err(refused),
                _ => {}
            }
        }
        Err(self.broken("closed its stream without an answer"))
    }

    async fn send(
        &mut self,
        method: Method,
        mut headers: HeaderMap,
        json: Option<Bytes>,
    ) -> Result<Response<Received>, Failure> {
        self.add_own(&mut headers, json.is_some());
        for _ in 0..=MAX_REDIRECTS {
            let mut hop = self.permit_for(method.clone())?;
            let response = self.out.send(&mut hop, headers.clone(), json.clone()).await?;
            let status = response.status();
            match outbound::redirect(&self.url, &response) {
                Some(next) if json.is_none() || status.as_u16() >= 307 => self.url = self.within_origin(next)?,
                _ if status.is_success() || status.is_client_error() => return Ok(response),
                _ => return Err(self.broken(&format!("answered {status}"))),
            }
        }
        Err(self.broken("redirects too many times"))
    }

    fn add_own(&self, headers: &mut HeaderMap, posts: bool) {
        let accept = if posts { "application/json, text/event-stream" } else { "text/event-stream" };
        headers.insert(header::ACCEPT, HeaderValue::from_static(accept));
        headers.extend(self.headers.clone());
    }

    fn permit_for(&mut self, method: Method) -> Result<Permit, Failure> {
        let mut hop = self.out.permit_for(method, &self.url)?;
        hop.secrets().credential.clone_from(&self.remote.credential);
        Ok(hop)
    }

    /// The credential and the verdict are for the registered host alone.
    fn within_origin(&self, url: Result<Url, url::ParseError>) -> Result<Url, Failure> {
        let url = url.ok().filter(|url| url.origin() == self.remote.url.origin() && url.username().is_empty());
        url.ok_or_else(|| self.broken("points to another host, which is not followed; an admin should check its URL"))
    }

    fn events(&self, response: Response<Received>) -> Result<Events, Failure> {
        let (pieces, framer) = (DecodedBody::of(response)?, sse::Framer::new(self.limit()));
        Ok(Events { pieces, framer, legacy: false, last_id: None, retry: RESUME_AFTER })
    }

    fn limit(&self) -> usize {
        config::bytes(self.out.config.limits.held_call)
    }

    pub fn broken(&self, what: &str) -> Failure {
        Failure::upstream(format!("'{}' {what}", self.remote.name()))
    }
}

impl Drop for Link<'_, '_> {
    /// The caller has left, or its time is up.
    fn drop(&mut self) {
        let Some(id) = self.cancellable else { return };
        let Ok(hop) = self.permit_for(Method::POST) else { return };
        let params = json!({"requestId": id, "reason": "The caller no longer waits for the answer."});
        let message = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
        let mut headers = HeaderMap::new();
        self.add_own(&mut headers, true);
        self.out.send_and_leave(hop, headers, message.to_string().into());
    }
}

/// Calls share a session, in which no id may be used twice.
fn next_id() -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    NEXT_ID.fetch_add(1, Relaxed)
}

struct Events {
    pieces: DecodedBody,
    framer: sse::Framer,
    legacy: bool,
    last_id: Option<HeaderValue>,
    retry: Duration,
}

impl Events {
    fn can_resume(&self) -> bool {
        self.last_id.is_some() && !self.legacy
    }

    /// The next event's name and data.
    async fn next(&mut self, out: &mut Outbound<'_>) -> Result<Option<(Vec<u8>, Vec<u8>)>, Failure> {
        let mut read = |event: sse::Event, is_whole: bool| {
            // Resuming after an event that was cut short would lose it.
            if let Some(id) = event.field("id").filter(|id| is_whole && !id.is_empty()) {
                self.last_id = HeaderValue::from_bytes(id).ok();
            }
            if let Some(millis) =
                event.field("retry").and_then(|digits| str::from_utf8(digits).ok()?.parse::<u32>().ok())
            {
                self.retry = Duration::from_millis(millis.into());
            }
            (event.field("event").unwrap_or_default().to_vec(), event.data().unwrap_or_default().into_owned())
        };
        loop {
            if let Some(event) = self.framer.next_event().map_err(|_| too_large())? {
                return Ok(Some(read(event, true)));
            }
            let Some(piece) = self.pieces.next().await? else {
                return Ok(self.framer.finish().map(|event| read(event, false)));
            };
            out.held.resize(self.framer.held() + piece.len())?;
            self.framer.push(&piece);
        }
    }
}

fn is_event_stream(response: &Response<Received>) -> bool {
    crate::http::headers::is_event_stream(response.headers(), header::CONTENT_TYPE)
}

fn parse(bytes: &[u8]) -> Option<Value> {
    limits::scan(bytes.len(), || parse_unique(bytes.strip_prefix(sse::BOM).unwrap_or(bytes)).ok())
}

fn too_large() -> Failure {
    Failure::past_limit(Fault::Upstream, "the answer is too large", "limits.held_call")
}
