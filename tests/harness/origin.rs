//! Loopback HTTP servers that record what they see.

use crate::{Body, Feed, Raw, drip, full, respond, soon, tls};
use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, Method, Request, Response, Version};
use http_body_util::BodyExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Plain,
    /// TLS with HTTP/1.1 only.
    Tls,
    /// TLS that also offers h2.
    H2,
}

/// A request as it arrived.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: Method,
    /// With its query.
    pub path: String,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: HeaderMap,
}

impl Seen {
    /// Null if the body is no JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

/// Dropping it closes its port and cuts its connections.
pub struct Origin {
    pub port: u16,
    transport: Transport,
    seen: Arc<Mutex<Vec<Seen>>>,
    connections: Arc<AtomicUsize>,
    feeds: Option<mpsc::UnboundedReceiver<Feed>>,
    _server: JoinSet<()>,
}

impl Origin {
    /// Reads each request whole, records it, and answers with `handler`.
    pub async fn start(
        transport: Transport,
        handler: impl Fn(&Seen) -> Response<Body> + Send + Sync + 'static,
    ) -> Self {
        let (seen, handler) = (Arc::<Mutex<Vec<Seen>>>::default(), Arc::new(handler));
        let record = seen.clone();
        let origin = Self::serve(transport, move |request: Request<Incoming>| {
            let (record, handler) = (record.clone(), handler.clone());
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await.unwrap_or_default();
                let (path, trailers) = (head.uri.path_and_query().unwrap().to_string(), body.trailers().cloned());
                let (method, version, headers) = (head.method, head.version, head.headers);
                let seen = Seen {
                    method,
                    path,
                    version,
                    headers,
                    body: body.to_bytes(),
                    trailers: trailers.unwrap_or_default(),
                };
                record.lock().unwrap().push(seen.clone());
                handler(&seen)
            }
        });
        Self { seen, ..origin.await }
    }

    /// Over TLS, answers everything with this.
    pub async fn fixed(content_type: &'static str, content: impl Into<Bytes>) -> Self {
        let content = content.into();
        Self::start(Transport::Tls, move |_| respond(content_type, full(content.clone()))).await
    }

    /// Over TLS, an MCP server that answers as [`Self::answer_mcp`] does.
    pub async fn mcp() -> Self {
        Self::start(Transport::Tls, Self::answer_mcp).await
    }

    /// Lists the tools `read`, `wipe` and `fail`. A call's result is the text `ran TOOL`, with `isError` for `fail`.
    pub fn answer_mcp(seen: &Seen) -> Response<Body> {
        let answer = |request: &Value| {
            let tool = request["params"]["name"].as_str().unwrap_or_default();
            let result = match request["method"].as_str() {
                Some("initialize") => json!({
                    "protocolVersion": request["params"]["protocolVersion"],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "mock", "version": "1"},
                }),
                Some("tools/list") => {
                    let tools =
                        ["read", "wipe", "fail"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
                    json!({"tools": tools})
                }
                Some("tools/call") => {
                    json!({"content": [{"type": "text", "text": format!("ran {tool}")}], "isError": tool == "fail"})
                }
                _ => json!({}),
            };
            json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
        };
        let answers = match seen.json() {
            Value::Array(batch) => batch.iter().map(answer).collect(),
            single if single.get("id").is_some() => answer(&single),
            _ => return Response::builder().status(202).body(full("")).unwrap(),
        };
        respond("application/json", full(answers.to_string()))
    }

    /// Answers 200 at once, with a body that the test writes: see [`Self::feed`].
    pub async fn dripping(transport: Transport, content_type: &'static str) -> Self {
        let (sender, feeds) = mpsc::unbounded_channel();
        let origin = Self::start(transport, move |_| {
            let (feed, body) = drip();
            let _ = sender.send(feed);
            respond(content_type, body)
        });
        Self { feeds: Some(feeds), ..origin.await }
    }

    /// The body of the next answer of a dripping origin.
    pub async fn feed(&mut self) -> Feed {
        soon("a request", self.feeds.as_mut().expect("a dripping origin").recv()).await.unwrap()
    }

    /// Hands each request over unread and unrecorded, for uploads, upgrades and late answers.
    pub async fn serve<F>(
        transport: Transport,
        handler: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let acceptor = tls::acceptor(if transport == Transport::H2 { &["h2", "http/1.1"] } else { &["http/1.1"] });
        let connections = Arc::<AtomicUsize>::default();
        let count = connections.clone();
        let mut server = JoinSet::new();
        server.spawn(async move {
            let mut open = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                count.fetch_add(1, SeqCst);
                let _ = socket.set_nodelay(true);
                let (acceptor, handler) = (acceptor.clone(), handler.clone());
                open.spawn(async move {
                    let socket = match transport {
                        Transport::Plain => Raw::new(socket),
                        _ => Raw::new(acceptor.accept(socket).await.ok()?),
                    };
                    let service = service_fn(move |request| handler(request).map(Ok::<_, std::io::Error>));
                    let builder = auto::Builder::new(TokioExecutor::new());
                    builder.serve_connection_with_upgrades(TokioIo::new(socket.0), service).await.ok()
                });
            }
        });
        Self { port, transport, seen: Arc::default(), connections, feeds: None, _server: server }
    }

    /// `localhost:PORT`.
    pub fn authority(&self) -> String {
        format!("localhost:{}", self.port)
    }

    pub fn url(&self, path: &str) -> String {
        let scheme = if self.transport == Transport::Plain { "http" } else { "https" };
        format!("{scheme}://{}{path}", self.authority())
    }

    /// The requests so far, oldest first.
    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }
}
