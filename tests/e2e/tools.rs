//! The agent API and `mcp-stdio`. Unless a test says otherwise, `[dial_out]` reaches loopback and nothing else.

mod a2a;
mod bad_input;
mod builtins;
mod carried;
mod client;
mod reach;
mod registry;
mod stdio;

use crate::proxy::{add_host_rule, assert_fields};
use http::Response;
use toolgate_tests::*;

const INVOKE: &str = "/api/mcp/invoke";
const LOOPBACK: &str = r#"
    dial_out.hosts = ["localhost", "127.0.0.1"]
    dial_out.allow_reserved = ["127.0.0.0/8"]
"#;

async fn dialling(toml: &str) -> Toolgate {
    Toolgate::with(&format!("{LOOPBACK}{toml}")).await
}

async fn invoke(client: &Client, server: &str, tool: &str, params: Value) -> Reply {
    client.post(INVOKE, json!({"server": server, "tool": tool, "params": params}).to_string()).await
}

async fn builtin(gate: &Toolgate, tool: &str, params: Value) -> Reply {
    invoke(&gate.client(), "yabanin", tool, params).await
}

async fn fetch(gate: &Toolgate, url: &str) -> Reply {
    builtin(gate, "web_fetch", json!({"url": url})).await
}

async fn post_json(gate: &Toolgate, url: &str, body: Value) -> Reply {
    builtin(gate, "http_request", json!({"url": url, "method": "POST", "body": body})).await
}

/// `registry` is `server` or `peer`.
async fn register(gate: &Toolgate, registry: &str, name: &str, url: &str) {
    gate.ctl(&[registry, "add", name, url]).await.ok();
}

/// Waits for exactly these call records, each a tool and its status, in any order.
async fn assert_calls(gate: &Toolgate, expected: &[(&str, &str)]) {
    let records = gate.records("kind=call", expected.len()).await;
    let text = |value: &'_ Value| value.as_str().unwrap().to_owned();
    let mut found: Vec<_> = records.iter().map(|record| (text(&record["tool"]), text(&record["status"]))).collect();
    let mut expected: Vec<_> = expected.iter().map(|&(tool, status)| (tool.to_owned(), status.to_owned())).collect();
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

#[track_caller]
fn result(reply: Reply) -> Value {
    reply.expect(200, "").json()
}

#[track_caller]
fn assert_error(reply: &Reply, status: u16, kind: &str, text: &str) {
    let error = &reply.expect(status, "").json()["error"];
    assert!(error["type"] == kind && error["message"].as_str().unwrap().contains(text), "{kind}, {text}: {error}");
}

/// The default guard rule refused the call.
#[track_caller]
fn assert_blocked(result: &Value) {
    let refusal = json!({"toolgate/refusal": {"type": "guard_blocked", "rule": "government-domains"}});
    assert_fields(result, json!({"isError": true, "blocked": true, "_meta": refusal}));
}

fn answer(status: u16, headers: &[(&str, &str)], body: impl Into<bytes::Bytes>) -> Response<Body> {
    let head = headers.iter().fold(Response::builder().status(status), |head, &(name, value)| head.header(name, value));
    head.body(full(body)).unwrap()
}

/// Answers `/STATUS?LOCATION` with that redirect.
async fn redirector() -> Origin {
    let redirect = |seen: &Seen| {
        let (status, location) = seen.path[1..].split_once('?').unwrap();
        answer(status.parse().unwrap(), &[("location", location)], "")
    };
    Origin::start(Transport::Tls, redirect).await
}

fn names(tools: &Value) -> Vec<&str> {
    tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

/// The tools that a server was asked to run.
fn calls_at(server: &Origin) -> Vec<Value> {
    let calls = server.seen().into_iter().map(|seen| seen.json()).filter(|message| message["method"] == "tools/call");
    calls.map(|call| call["params"]["name"].clone()).collect()
}
