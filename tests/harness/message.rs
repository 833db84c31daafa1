//! Requests, responses and bodies, whole or a piece at a time.

use crate::soon;
use bytes::Bytes;
use http::{HeaderMap, Request, Response, header::CONTENT_TYPE};
use http_body_util::channel::{Channel, Sender};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::body::Incoming;
use serde_json::{Value, json};
use std::{fmt, io};

pub type Body = BoxBody<Bytes, io::Error>;

pub fn full(content: impl Into<Bytes>) -> Body {
    Full::new(content.into()).map_err(|never| match never {}).boxed()
}

/// A body that the test writes. It ends when the feed is dropped.
pub fn drip() -> (Feed, Body) {
    let (sender, body) = Channel::new(1);
    (Feed(sender), body.boxed())
}

pub struct Feed(Sender<Bytes, io::Error>);

impl Feed {
    pub async fn send(&mut self, piece: impl Into<Bytes>) {
        assert!(self.try_send(piece).await, "the body's reader is gone");
    }

    /// False once the reader is gone.
    pub async fn try_send(&mut self, piece: impl Into<Bytes>) -> bool {
        soon("room in the body", self.0.send_data(piece.into())).await.is_ok()
    }

    pub async fn end_with(mut self, trailers: HeaderMap) {
        self.0.send_trailers(trailers).await.unwrap();
    }

    /// Cuts the connection or resets the stream.
    pub fn abort(self) {
        self.0.abort(io::Error::other("cut by the test"));
    }
}

pub fn get(url: &str) -> Request<Body> {
    Request::get(url).body(full("")).unwrap()
}

/// A POST of `application/json`.
pub fn post(url: &str, content: impl Into<Bytes>) -> Request<Body> {
    Request::post(url).header(CONTENT_TYPE, "application/json").body(full(content)).unwrap()
}

/// A 200.
pub fn respond(content_type: &str, body: Body) -> Response<Body> {
    Response::builder().header(CONTENT_TYPE, content_type).body(body).unwrap()
}

/// An MCP `tools/call` request.
pub fn tool_call(id: impl Into<Value>, tool: &str, arguments: Value) -> String {
    let params = json!({"name": tool, "arguments": arguments});
    json!({"jsonrpc": "2.0", "id": id.into(), "method": "tools/call", "params": params}).to_string()
}

/// A whole response.
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: HeaderMap,
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// Null for an empty body.
    #[track_caller]
    pub fn json(&self) -> Value {
        if self.body.is_empty() {
            return Value::Null;
        }
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Asserts the status, and that the body holds `text`.
    #[track_caller]
    pub fn expect(&self, status: u16, text: &str) -> &Self {
        assert!(self.status == status && self.text().contains(text), "expected {status} with {text:?}, got {self:?}");
        self
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?} {:.2000}", self.status, self.headers, self.text())
    }
}

/// A response whose body is still arriving. Dropping it is the client leaving.
pub struct Stream {
    pub status: u16,
    pub headers: HeaderMap,
    body: Incoming,
    received: Vec<u8>,
    trailers: HeaderMap,
}

impl Stream {
    pub fn new(response: Response<Incoming>) -> Self {
        let (head, body) = response.into_parts();
        Self { status: head.status.as_u16(), headers: head.headers, body, received: vec![], trailers: HeaderMap::new() }
    }

    /// All that has been read so far.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.received).into_owned()
    }

    /// Reads one more piece. False at the end.
    pub async fn read(&mut self) -> hyper::Result<bool> {
        let Some(frame) = soon("more of the body", self.body.frame()).await.transpose()? else { return Ok(false) };
        self.received.extend(frame.data_ref().into_iter().flatten());
        self.trailers.extend(frame.into_trailers().unwrap_or_default());
        Ok(true)
    }

    /// Reads until `text` has arrived.
    pub async fn wait_for(&mut self, text: &str) {
        while !self.text().contains(text) {
            let more = self.read().await;
            assert!(matches!(more, Ok(true)), "{more:?} before {text:?}, after {:.2000}", self.text());
        }
    }

    /// Reads to the end. The error of a body that was cut holds the text that came before.
    pub async fn finish(mut self) -> Result<Reply, String> {
        while self.read().await.map_err(|_| self.text())? {}
        Ok(Reply { status: self.status, headers: self.headers, body: self.received.into(), trailers: self.trailers })
    }

    pub async fn whole(self) -> Reply {
        self.finish().await.unwrap_or_else(|text| panic!("the body was cut after {text:.2000}"))
    }
}
