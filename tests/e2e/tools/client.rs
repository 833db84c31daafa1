//! The daemon as an MCP client, where it does what the official SDKs do.

use super::*;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

const SSE: &str = "text/event-stream";

/// Registers `notes`: a server with sessions, which answers as the mock does wherever `special` does not.
async fn notes(gate: &Toolgate, special: impl Fn(&Seen) -> Option<Response<Body>> + Send + Sync + 'static) -> Origin {
    let server = Origin::start(Transport::Tls, move |seen| {
        let mut response = special(seen).unwrap_or_else(|| Origin::answer_mcp(seen));
        response.headers_mut().insert("mcp-session-id", 7.into());
        response
    });
    let server = server.await;
    register(gate, "server", "notes", &server.url("/mcp")).await;
    server
}

async fn run(gate: &Toolgate, tool: &str) -> Reply {
    invoke(&gate.client(), "notes", tool, json!({"a": 1})).await
}

fn reply_to(seen: &Seen, key: &str, value: Value) -> Option<Response<Body>> {
    Some(answer(200, &[], json!({"jsonrpc": "2.0", "id": seen.json()["id"], key: value}).to_string()))
}

fn sent(server: &Origin, method: &str) -> Vec<Seen> {
    server.seen().into_iter().filter(|seen| seen.json()["method"] == method).collect()
}

#[tokio::test]
async fn an_empty_cursor_is_followed_and_a_server_that_means_the_end_by_it_is_listed_once() {
    type Pages = fn(Option<&str>) -> Option<(&'static str, Option<&'static str>)>;
    let servers: [Pages; 3] = [
        |cursor| Some(if cursor.is_none() { ("a", Some("")) } else { ("b", None) }),
        |cursor| Some(if cursor == Some("2") { ("b", Some("")) } else { ("a", Some("2")) }),
        |cursor| cursor.map_or(Some(("a", Some("2"))), |cursor| (cursor == "2").then_some(("b", Some("")))),
    ];
    for pages in servers {
        let gate = dialling("").await;
        let list = move |seen: &Seen| match pages(seen.json()["params"]["cursor"].as_str()) {
            _ if seen.json()["method"] != "tools/list" => None,
            Some((name, next)) => reply_to(seen, "result", json!({"tools": [{"name": name}], "nextCursor": next})),
            None => reply_to(seen, "error", json!({"code": -32602, "message": "invalid cursor"})),
        };
        let _server = notes(&gate, list).await;
        assert_eq!(names(&result(gate.client().get("/api/mcp/notes/tools").await)), ["a", "b"]);
    }
}

#[tokio::test]
async fn a_call_is_repeated_with_its_state_and_one_that_needs_input_is_an_error() {
    let gate = dialling("").await;
    let server = notes(&gate, |seen| {
        let params = &seen.json()["params"];
        let (state, inputs) = match (params["name"].as_str()?, params["requestState"].as_str()) {
            ("slow", None) => ("one", json!(null)),
            ("slow", Some("one")) => ("two", json!({})),
            ("endless", _) => ("more", json!(null)),
            ("asks", _) => ("asked", json!({"name": {"method": "elicitation/create", "params": {}}})),
            _ => return None,
        };
        reply_to(
            seen,
            "result",
            json!({"resultType": "input_required", "requestState": state, "inputRequests": inputs}),
        )
    });
    let server = server.await;

    run(&gate, "slow").await.expect(200, "ran slow");
    let last = sent(&server, "tools/call").pop().unwrap().json();
    assert_eq!(last["params"], json!({"name": "slow", "arguments": {"a": 1}, "requestState": "two"}));
    assert_error(&run(&gate, "endless").await, 502, "upstream", "10 more rounds");
    assert_eq!(calls_at(&server).len(), 3 + 11);
    for _ in 0..6 {
        assert_error(&run(&gate, "asks").await, 502, "upstream", "needs input");
    }
    let first = [("mcp:notes:slow", "completed"), ("mcp:notes:endless", "failed")];
    assert_calls(&gate, &[&first, &[("mcp:notes:asks", "failed"); 6][..]].concat()).await;
}

#[tokio::test]
async fn a_429_is_passed_on_and_costs_neither_the_session_nor_the_breaker() {
    let gate = dialling("").await;
    let busy =
        |seen: &Seen| (seen.json()["params"]["name"] == "busy").then(|| answer(429, &[("retry-after", "9")], ""));
    let server = notes(&gate, busy).await;
    for _ in 0..6 {
        assert_error(&run(&gate, "busy").await, 502, "upstream", "429 Too Many Requests; try again in 9 s");
    }
    run(&gate, "read").await.expect(200, "ran read");
    assert_eq!((sent(&server, "initialize").len(), calls_at(&server).len()), (1, 7));
}

#[tokio::test]
async fn a_stream_is_resumed_after_a_cut_a_half_event_and_a_failed_try() {
    const START: &str = "id: 1\nretry: 1\ndata:\n\nid:\ndata:\n\nid: 2\ndata: {\"jsonrpc\"";
    let (gate, id, resumes) = (dialling("").await, Mutex::new(Value::Null), AtomicUsize::new(0));
    let server = notes(&gate, move |seen| {
        let events = |text: String| Some(answer(200, &[("content-type", SSE)], text));
        if seen.json()["method"] == "tools/call" {
            *id.lock().unwrap() = seen.json()["id"].take();
            return events(START.into());
        }
        assert_eq!(seen.headers.get("last-event-id")?, "1");
        match resumes.fetch_add(1, SeqCst) {
            0 => Some(answer(503, &[], "")),
            1 => {
                let (mut feed, body) = drip();
                // Once this much has been taken, the head has left.
                tokio::spawn(async move {
                    for _ in 0..64 {
                        feed.send(format!(":{}\n\n", " ".repeat(1 << 16))).await;
                    }
                    feed.abort();
                });
                Some(respond(SSE, body))
            }
            2 => events(format!("data: {}\n\n", json!({"id": *id.lock().unwrap(), "result": {"resumed": true}}))),
            _ => Some(answer(503, &[], "")),
        }
    });
    let server = server.await;
    assert_eq!(result(run(&gate, "read").await), json!({"resumed": true}));
    assert_error(&run(&gate, "read").await, 502, "upstream", "without an answer");
    assert_eq!((calls_at(&server).len(), server.seen().iter().filter(|seen| seen.method == "GET").count()), (2, 5));
}

#[tokio::test]
async fn a_server_is_told_when_the_caller_leaves_or_its_time_is_up() {
    let (gate, feeds) = (dialling("").await, Arc::new(Mutex::new(Vec::new())));
    let hang = move |seen: &Seen| {
        let (feed, body) = (seen.json()["params"]["name"] == "hang").then(drip)?;
        feeds.lock().unwrap().push(feed);
        Some(respond(SSE, body))
    };
    let server = notes(&gate, hang).await;
    let cancels_last_call = async |count| {
        until("a cancellation", async || sent(&server, "notifications/cancelled").len() == count).await;
        let cancel = sent(&server, "notifications/cancelled").pop().unwrap();
        assert_eq!(cancel.json()["params"]["requestId"], sent(&server, "tools/call").pop().unwrap().json()["id"]);
        assert_eq!(cancel.headers["mcp-session-id"], "7");
    };
    run(&gate, "read").await.expect(200, "ran read");

    let (mut caller, call) = (gate.client().raw().await, json!({"server": "notes", "tool": "hang"}).to_string());
    let fields = format!("Host: {}\r\nContent-Type: application/json", gate.status().proxy);
    caller.send(format!("POST {INVOKE} HTTP/1.1\r\n{fields}\r\nContent-Length: {}\r\n\r\n{call}", call.len())).await;
    until("the call", async || calls_at(&server).len() == 2).await;
    drop(caller);
    cancels_last_call(1).await;

    gate.reload(&format!("{LOOPBACK}timeouts.tool = '3s'")).await;
    assert_error(&run(&gate, "hang").await, 504, "timeout", "[timeouts] tool");
    cancels_last_call(2).await;
}
