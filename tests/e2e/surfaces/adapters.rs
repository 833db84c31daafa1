//! How each surface carries a call, and the form in which it answers.

use super::server::{members, text_in};
use super::*;
use crate::host::Running;
use crate::proxy::{CHAT, events};
use futures_util::{SinkExt, StreamExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{Message, protocol::Role};

/// Appends each line to the file that it is given, and answers it.
const STDIO_SERVER: &str = r#"
import json, sys
answer = lambda call: {"jsonrpc": "2.0", "id": call["id"], "result": {"content": [{"type": "text", "text": "ran"}]}}
for line in sys.stdin:
    with open(sys.argv[1], "a") as seen: seen.write(line)
    message = json.loads(line)
    print(json.dumps(list(map(answer, message)) if type(message) is list else answer(message)), flush=True)
"#;

/// What a client makes of its answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Told {
    Ran,
    /// An error of the agent API, or of the proxy for a whole request.
    Error {
        status: u16,
        kind: String,
        rule: Option<String>,
        message: String,
    },
    /// An MCP result with `blocked`.
    Result {
        kind: String,
        rule: Option<String>,
        message: String,
    },
    /// A2A, a model's notice and a WebSocket's close frame have only words.
    Words(String),
    Cut,
}

impl Told {
    #[track_caller]
    pub fn assert_refused(&self, words: &str) {
        let (Self::Error { message, .. } | Self::Result { message, .. } | Self::Words(message)) = self else {
            panic!("expected a refusal with {words:?}, got {self:?}")
        };
        assert!(message.contains(words), "expected a refusal with {words:?}, got {self:?}");
    }

    fn of_error(status: u16, body: &str) -> Self {
        let error = &body.parse::<Value>().unwrap_or_else(|_| panic!("{status} {body}"))["error"];
        let rule = error["rule"].as_str().map(Into::into);
        Self::Error { status, kind: text(&error["type"]), rule, message: text(&error["message"]) }
    }

    fn of_result(result: &Value) -> Self {
        let (message, refusal) = (text(&result["content"][0]["text"]), &result["_meta"]["toolgate/refusal"]);
        if message == "ran" {
            return Self::Ran;
        }
        assert_fields(result, json!({"isError": true, "blocked": true}));
        Self::Result { kind: text(&refusal["type"]), rule: refusal["rule"].as_str().map(Into::into), message }
    }

    fn of_task(result: &Value) -> Self {
        let status = &result["task"]["status"];
        match status["state"].as_str() {
            Some("TASK_STATE_COMPLETED") => Self::Ran,
            Some("TASK_STATE_REJECTED") => Self::Words(text_in(status)),
            _ => panic!("no task in {result}"),
        }
    }
}

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text")).into()
}

impl Scene<'_> {
    /// Calls a tool with [`arguments`] of this text.
    pub async fn call(&self, tool: &str, text: &str) -> Told {
        let (params, name) = (arguments(text), self.name);
        let told = async {
            Ok(match self.surface {
                Mcp | LegacySse | WebSocket | HttpRequest | Stdio => {
                    Told::of_result(&self.exchange(&tool_call(0, tool, params)).await?["result"])
                }
                Invoke => Told::of_result(&self.invoke(name, tool, params).await?),
                A2a => self.send_rpc(params).await?,
                A2aRest => {
                    let url = self.server.origin.url(&format!("{}/message:send", self.path));
                    Told::of_task(&self.post(&url, params.to_string()).await?.json())
                }
                A2aSend => {
                    let send = json!({"agent": name, "params": params}).to_string();
                    Told::of_task(&self.post("/api/a2a/send", send).await?.json())
                }
                Model => self.prompt(&format!("mcp__{name}__{tool}"), text).await?,
            })
        };
        Box::pin(told).await.unwrap_or_else(|told| told)
    }

    /// Calls each tool with its text, in one request.
    pub async fn batch(&self, calls: &[(&str, &str)]) -> Vec<Told> {
        if let [(tool, text)] = calls {
            return vec![self.call(tool, text).await];
        }
        let batch: Vec<_> = (0..).zip(calls).map(|(id, (tool, text))| tool_call(id, tool, arguments(text))).collect();
        let answers = match self.exchange(&format!("[{}]", batch.join(","))).await {
            Ok(answers) => answers,
            Err(told) => return vec![told; calls.len()],
        };
        assert_eq!(members(&answers).len(), calls.len(), "{answers}");
        let answer_to = |id| members(&answers).iter().find(|answer| answer["id"] == id).unwrap();
        (0..calls.len()).map(|id| Told::of_result(&answer_to(id)["result"])).collect()
    }

    /// The text of each call that reached the server or, from a model, the agent.
    pub fn ran(&self) -> Vec<String> {
        let mut ran = self.server.state.ran.lock().unwrap().clone();
        for line in std::fs::read_to_string(self.gate.dir().join(&self.org)).unwrap_or_default().lines() {
            ran.extend(members(&line.parse().unwrap()).iter().map(|call| text_in(&call["params"]["arguments"])));
        }
        ran
    }

    /// Sends an MCP message on a connection of its own, and returns the answer.
    pub async fn exchange(&self, message: &str) -> Result<Value, Told> {
        match self.surface {
            Mcp => Ok(self.post(&self.url(), message.into()).await?.json()),
            LegacySse => Box::pin(self.over_legacy_sse(message)).await,
            WebSocket => Box::pin(self.over_websocket(message)).await,
            HttpRequest => self.in_http_request(message).await,
            Stdio => self.over_stdio(message).await,
            other => panic!("{other:?} carries no MCP messages"),
        }
    }

    async fn open(&self, request: http::Request<Body>) -> Result<Stream, Told> {
        let mut connection = Box::pin(self.client.connect(&request.uri().to_string())).await;
        let stream = connection.try_stream(request).await.map_err(|_| Told::Cut)?;
        match stream.status {
            200 | 202 => Ok(stream),
            status => Err(Told::of_error(status, &stream.whole().await.text())),
        }
    }

    async fn post(&self, url: &str, body: String) -> Result<Reply, Told> {
        Box::pin(self.open(post(url, body))).await?.finish().await.map_err(|_| Told::Cut)
    }

    async fn invoke(&self, server: &str, tool: &str, params: Value) -> Result<Value, Told> {
        let call = json!({"server": server, "tool": tool, "params": params});
        Ok(self.post("/api/mcp/invoke", call.to_string()).await?.json())
    }

    async fn over_legacy_sse(&self, message: &str) -> Result<Value, Told> {
        let mut stream = self.open(get(&self.url())).await?;
        stream.wait_for("\n\n").await;
        let endpoint = stream.text().split_once("data: ").unwrap().1.trim().to_owned();
        self.post(&self.server.origin.url(&endpoint), message.into()).await?.expect(202, "");
        loop {
            if let Some(answer) = events(&stream.text()).pop() {
                return Ok(answer);
            }
            stream.read().await.ok().filter(|&more| more).ok_or(Told::Cut)?;
        }
    }

    async fn over_websocket(&self, message: &str) -> Result<Value, Told> {
        let (host, path) = (self.server.origin.authority(), self.path);
        let mut socket = self.client.tls(&host).await;
        let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13";
        let key = "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==";
        socket.send(format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n{upgrade}\r\n{key}\r\n\r\n")).await;
        let response = socket.message().await;
        match response.split(' ').nth(1).unwrap().parse().unwrap() {
            101 => {}
            status => return Err(Told::of_error(status, response.split_once("\r\n\r\n").unwrap().1)),
        }
        let mut socket = WebSocketStream::from_raw_socket(socket.0, Role::Client, None).await;
        socket.send(Message::text(message)).await.unwrap();
        match soon("a message", socket.next()).await {
            Some(Ok(Message::Text(answer))) => Ok(answer.parse().unwrap()),
            Some(Ok(Message::Close(Some(frame)))) => Err(Told::Words(frame.reason.to_string())),
            _ => Err(Told::Cut),
        }
    }

    async fn in_http_request(&self, message: &str) -> Result<Value, Told> {
        let params = json!({"url": self.url(), "method": "POST", "body": message.parse::<Value>().unwrap()});
        let result = self.invoke("yabanin", "http_request", params).await?;
        result["body"].as_str().map(|body| body.parse().unwrap()).ok_or_else(|| Told::of_result(&result))
    }

    async fn over_stdio(&self, message: &str) -> Result<Value, Told> {
        let server = ["python3", "-S", "-c", STDIO_SERVER, &self.org];
        let mut command = self.gate.ctl_command(&[&["mcp-stdio", "--server", self.name, "--"], &server[..]].concat());
        command.env("TOOLGATE_URL", format!("http://{}", self.gate.status().proxy)).env("TOOLGATE_TOKEN", &self.token);
        let mut wrapper = Running::start(command);
        wrapper.type_in(&format!("{message}\n")).await;
        let answer = wrapper.line().await.ok_or(Told::Cut)?;
        assert_eq!(wrapper.code().await, Some(0));
        Ok(answer.parse().unwrap())
    }

    async fn send_rpc(&self, params: Value) -> Result<Told, Told> {
        let send = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params});
        let answer = self.post(&self.url(), send.to_string()).await?.json();
        let Some(error) = answer.get("error") else { return Ok(Told::of_task(&answer["result"])) };
        assert_eq!(error["code"], 403);
        Ok(Told::Words(text(&error["message"])))
    }

    async fn prompt(&self, name: &str, content: &str) -> Result<Told, Told> {
        let request = json!({"model": "m", "messages": [{"role": "user", "name": name, "content": content}]});
        let answer = self.post(&self.server.origin.url(CHAT), request.to_string()).await?.text();
        let joined = |field: &str| -> String {
            let at = format!("/choices/0/delta/{field}");
            events(&answer).iter().filter_map(|event| event.pointer(&at)?.as_str()).collect()
        };
        if joined("tool_calls/0/function/name").is_empty() {
            return Ok(Told::Words(joined("content")));
        }
        let handed = text_in(&joined("tool_calls/0/function/arguments").parse().unwrap());
        self.server.state.ran.lock().unwrap().push(handed);
        Ok(Told::Ran)
    }
}
