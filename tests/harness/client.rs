//! An agent's side: a client that goes through the proxy.

use crate::{Body, Raw, Reply, Stream, get, post, soon, tls};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Uri};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use std::net::SocketAddr;

/// Anonymous and on HTTP/1.1 unless told otherwise. It trusts the daemon's CA alone.
#[derive(Clone)]
pub struct Client {
    proxy: SocketAddr,
    roots: String,
    token: Option<String>,
    h2: bool,
    headers: HeaderMap,
}

impl Client {
    pub(crate) fn new(proxy: SocketAddr, roots: String) -> Self {
        Self { proxy, roots, token: None, h2: false, headers: HeaderMap::new() }
    }

    pub fn with_token(self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Speaks h2 inside TLS.
    pub fn with_h2(self) -> Self {
        Self { h2: true, ..self }
    }

    /// Adds a header to every request.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.append(HeaderName::try_from(name).unwrap(), value.try_into().unwrap());
        self
    }

    /// Trusts the origins' CA in place of the daemon's, so only an unopened tunnel works.
    pub fn pinned(self) -> Self {
        Self { roots: tls::origin_ca_pem(), ..self }
    }

    pub async fn get(&self, url: &str) -> Reply {
        self.send(get(url)).await
    }

    /// Posts `application/json`.
    pub async fn post(&self, url: &str, content: impl Into<Bytes>) -> Reply {
        self.send(post(url, content)).await
    }

    /// Sends a request on a new connection. An `https` URL goes by CONNECT, an `http` one by plain proxying, and a
    /// bare path straight to the agent API, with the token as Bearer.
    pub async fn send(&self, request: Request<Body>) -> Reply {
        self.stream(request).await.whole().await
    }

    /// As [`Self::send`], but returns as soon as the head has arrived.
    pub async fn stream(&self, request: Request<Body>) -> Stream {
        self.connect(&request.uri().to_string()).await.try_stream(request).await.unwrap()
    }

    /// A connection for several requests to the origin of `url`.
    pub async fn connect(&self, url: &str) -> Connection {
        let uri: Uri = url.parse().unwrap();
        let mut headers = self.headers.clone();
        let value = |text: String| HeaderValue::try_from(text).unwrap();
        let socket = match uri.scheme_str() {
            Some("https") => self.tls(uri.authority().unwrap().as_str()).await,
            Some(_) => {
                headers.extend(self.basic().map(|basic| (PROXY_AUTHORIZATION, value(basic))));
                self.raw().await
            }
            None => {
                headers.extend(self.token.as_ref().map(|token| (AUTHORIZATION, value(format!("Bearer {token}")))));
                headers.entry(HOST).or_insert(value(self.proxy.to_string()));
                self.raw().await
            }
        };
        let h2 = self.h2 && uri.scheme_str() == Some("https");
        Connection { headers, ..Connection::over(socket, h2).await }
    }

    /// A socket to the proxy's port.
    pub async fn raw(&self) -> Raw {
        Raw::connect(self.proxy).await
    }

    /// The head of a CONNECT, with the token if there is one.
    pub fn connect_request(&self, authority: &str) -> String {
        let credentials = self.basic().map(|basic| format!("Proxy-Authorization: {basic}\r\n")).unwrap_or_default();
        format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{credentials}\r\n")
    }

    /// A socket on which a CONNECT was accepted.
    pub async fn tunnel(&self, authority: &str) -> Raw {
        let mut socket = self.raw().await;
        socket.send(self.connect_request(authority)).await;
        let head = socket.head().await;
        assert!(head.starts_with("HTTP/1.1 200"), "CONNECT was answered {head}");
        socket
    }

    /// A tunnel in which TLS is established.
    pub async fn tls(&self, authority: &str) -> Raw {
        let name = authority.rsplit_once(':').map_or(authority, |(host, _)| host).to_owned().try_into().unwrap();
        let connector = tls::connector(&self.roots, if self.h2 { "h2" } else { "http/1.1" });
        Raw::new(soon("a TLS handshake", connector.connect(name, self.tunnel(authority).await.0)).await.unwrap())
    }

    fn basic(&self) -> Option<String> {
        self.token.as_ref().map(|token| format!("Basic {}", BASE64_STANDARD.encode(format!("agent:{token}"))))
    }
}

pub struct Connection {
    sender: Sender,
    headers: HeaderMap,
}

enum Sender {
    H1(http1::SendRequest<Body>),
    H2(http2::SendRequest<Body>),
}

impl Connection {
    /// Speaks HTTP on any socket.
    pub async fn over(socket: Raw, h2: bool) -> Self {
        let io = TokioIo::new(socket.0);
        let sender = if h2 {
            let (sender, connection) = http2::handshake(TokioExecutor::new(), io).await.unwrap();
            tokio::spawn(connection);
            Sender::H2(sender)
        } else {
            let (sender, connection) = http1::handshake(io).await.unwrap();
            tokio::spawn(connection);
            Sender::H1(sender)
        };
        Self { sender, headers: HeaderMap::new() }
    }

    pub async fn send(&mut self, request: Request<Body>) -> Reply {
        self.try_stream(request).await.unwrap().whole().await
    }

    pub async fn try_stream(&mut self, mut request: Request<Body>) -> hyper::Result<Stream> {
        for (name, value) in &self.headers {
            request.headers_mut().entry(name).or_insert(value.clone());
        }
        let exchange = async {
            match &mut self.sender {
                Sender::H2(sender) => sender.send_request(request).await,
                Sender::H1(sender) => {
                    let uri = request.uri().clone();
                    let host = uri.authority().map_or("localhost", |authority| authority.as_str());
                    request.headers_mut().entry(HOST).or_insert(host.try_into().unwrap());
                    if uri.scheme_str() == Some("https") {
                        *request.uri_mut() = uri.path_and_query().unwrap().clone().into();
                    }
                    sender.ready().await?;
                    sender.send_request(request).await
                }
            }
        };
        soon("a response head", exchange).await.map(Stream::new)
    }

    pub fn is_closed(&self) -> bool {
        match &self.sender {
            Sender::H1(sender) => sender.is_closed(),
            Sender::H2(sender) => sender.is_closed(),
        }
    }
}
