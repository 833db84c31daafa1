//! One origin that is an MCP server on every transport, an A2A peer and a model.

use crate::proxy::{CHAT, SSE, call_chunk, last_chunks};
use futures_util::{SinkExt, StreamExt};
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use std::sync::{Arc, Mutex};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{Message, handshake::derive_accept_key, protocol::Role};
use toolgate_tests::*;

/// A call's arguments. A2A needs this shape and the others take any, so all use it.
pub fn arguments(text: &str) -> Value {
    json!({"message": {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": text}]}})
}

pub fn text_in(arguments: &Value) -> String {
    arguments["message"]["parts"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {arguments}")).into()
}

/// The members of a batch, or the one message.
pub fn members(message: &Value) -> &[Value] {
    message.as_array().map_or(std::slice::from_ref(message), Vec::as_slice)
}

pub struct Server {
    pub origin: Origin,
    pub state: Arc<State>,
}

#[derive(Default)]
pub struct State {
    /// The text of each call that arrived.
    pub ran: Mutex<Vec<String>>,
    legacy_streams: tokio::sync::Mutex<Vec<Feed>>,
}

impl Server {
    pub async fn start() -> Self {
        let state = Arc::<State>::default();
        let shared = state.clone();
        Self { origin: Origin::serve(Transport::Tls, move |request| shared.clone().answer(request)).await, state }
    }
}

impl State {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        if request.headers().contains_key("upgrade") {
            return self.upgrade(request);
        }
        if request.method() == Method::GET {
            let ((mut feed, body), mut streams) = (drip(), self.legacy_streams.lock().await);
            feed.send(format!("event: endpoint\ndata: /messages?session={}\n\n", streams.len())).await;
            streams.push(feed);
            return respond(SSE, body);
        }
        let (head, body) = request.into_parts();
        let message: Value = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or_default();
        let json = |answer: Value| respond("application/json", full(answer.to_string()));
        if head.uri.path() == CHAT {
            // The model makes the call that the prompt spells.
            let (name, text) = (&message["messages"][0]["name"], &message["messages"][0]["content"]);
            let call = call_chunk(0, name.as_str().unwrap(), &arguments(text.as_str().unwrap()).to_string());
            return respond(SSE, full(call + &last_chunks()));
        }
        if head.uri.path().ends_with("/message:send") {
            return json(self.run_task(&message));
        }
        let session = head.uri.query().and_then(|query| query.strip_prefix("session=")?.parse::<usize>().ok());
        match (self.reply(&message), session) {
            (Some(reply), None) => return json(reply),
            (Some(reply), Some(id)) => self.legacy_streams.lock().await[id].send(format!("data: {reply}\n\n")).await,
            (None, _) => {}
        }
        Response::builder().status(202).body(full("")).unwrap()
    }

    fn upgrade(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let accept = derive_accept_key(request.headers()["sec-websocket-key"].as_bytes());
        tokio::spawn(async move {
            let io = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
            let mut socket = WebSocketStream::from_raw_socket(io, Role::Server, None).await;
            while let Message::Text(text) = socket.next().await?.ok()? {
                socket.send(Message::text(self.reply(&text.parse().ok()?)?.to_string())).await.ok()?;
            }
            Some(())
        });
        let head = Response::builder().status(101).header("connection", "Upgrade").header("upgrade", "websocket");
        head.header("sec-websocket-accept", accept).body(full("")).unwrap()
    }

    /// `None` for a notification.
    fn reply(&self, message: &Value) -> Option<Value> {
        if let Value::Array(batch) = message {
            return batch.iter().map(|member| self.reply(member)).collect();
        }
        let params = &message["params"];
        let result = match message["method"].as_str()? {
            "SendMessage" => self.run_task(params),
            "tools/call" => {
                self.ran.lock().unwrap().push(text_in(&params["arguments"]));
                json!({"content": [{"type": "text", "text": "ran"}], "isError": params["name"] == "fail"})
            }
            "tools/list" => json!({"tools": [{"name": "read"}, {"name": "wipe"}]}),
            _ => json!({"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}),
        };
        Some(json!({"jsonrpc": "2.0", "id": message.get("id")?, "result": result}))
    }

    fn run_task(&self, params: &Value) -> Value {
        self.ran.lock().unwrap().push(text_in(params));
        json!({"task": {"id": "t", "status": {"state": "TASK_STATE_COMPLETED"}}})
    }
}
