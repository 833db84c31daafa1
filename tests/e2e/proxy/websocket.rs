//! WebSockets are relayed, and a message that holds a call is judged.

use super::*;
use futures_util::{SinkExt, StreamExt};
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, frame::Frame};
use tokio_tungstenite::tungstenite::{Message, client::IntoClientRequest};
use tokio_tungstenite::{WebSocketStream, accept_async, client_async};

pub type Socket = WebSocketStream<tokio::io::BufReader<Box<dyn toolgate_tests::Socket>>>;

/// The agent's end and the server's.
async fn pair(client: &Client) -> (Socket, Socket) {
    pair_at(client, "/socket").await
}

pub async fn pair_at(client: &Client, path: &str) -> (Socket, Socket) {
    let origin = RawOrigin::start().await;
    let mut request = format!("wss://{}{path}", origin.authority()).into_client_request().unwrap();
    request.headers_mut().insert("sec-websocket-extensions", "permessage-deflate".parse().unwrap());
    let agent = client_async(request, client.tls(&origin.authority()).await.0);
    let (agent, server) = tokio::join!(agent, async { accept_async(origin.accept_tls().await.0).await });
    (agent.unwrap().0, server.unwrap())
}

pub async fn next(socket: &mut Socket) -> Message {
    soon("a message", socket.next()).await.unwrap().unwrap()
}

#[tokio::test]
async fn messages_and_the_close_code_pass_both_ways() {
    let gate = denying_wipe("").await;
    let (mut agent, mut server) = pair(&gate.client()).await;
    for message in [Message::text("héllo"), Message::text("{\"a\": 1}"), Message::binary(vec![0xff; 100_000])] {
        let (_, received) = tokio::join!(agent.send(message.clone()), next(&mut server));
        let (_, echoed) = tokio::join!(server.send(received), next(&mut agent));
        assert!(echoed == message);
    }
    let goodbye = Message::Close(Some(CloseFrame { code: CloseCode::Library(4001), reason: "done".into() }));
    server.send(goodbye.clone()).await.unwrap();
    assert_eq!(next(&mut agent).await, goodbye);
    assert_fields(&gate.records("kind=request", 1).await[0], json!({"http_status": 101, "status": "completed"}));
}

#[tokio::test]
async fn a_denied_call_is_answered_and_never_leaves() {
    let gate = denying_wipe("").await;
    let (mut agent, mut server) = pair(&gate.client()).await;
    for message in [Message::text(call("wipe")), Message::binary(call("wipe"))] {
        agent.send(message).await.unwrap();
        assert!(next(&mut agent).await.to_text().unwrap().contains("policy_denied"));
    }
    agent.send(Message::text(call("read"))).await.unwrap();
    assert_eq!(next(&mut server).await, Message::text(call("read")));
    server.send(Message::text(r#"{"jsonrpc":"2.0","id":1,"result":{"content":[]}}"#)).await.unwrap();
    next(&mut agent).await;
    gate.records("kind=call&status=completed", 1).await;
}

#[tokio::test]
async fn an_oversized_message_and_a_new_host_rule_close_the_socket_with_the_cause() {
    let gate = Toolgate::with("limits.json_body = '8 KiB'").await;
    let (mut agent, _server) = pair(&gate.client()).await;
    agent.send(Message::text("x".repeat(9000))).await.unwrap();
    assert!(next(&mut agent).await.to_text().unwrap().contains("json_body"));

    let (mut agent, _server) = pair(&gate.client()).await;
    add_host_rule(&gate, "closed", "deny", "localhost").await;
    assert!(next(&mut agent).await.to_text().unwrap().contains("host rule 'closed'"));
}

#[tokio::test]
async fn a_message_counts_against_the_memory_budget_before_it_is_whole() {
    let gate = Toolgate::with("limits.memory = '64 KiB'").await;
    let (mut agent, _server) = pair(&gate.client()).await;
    let unfinished = Frame::message(vec![b' '; 70_000], OpCode::Data(Data::Text), false);
    agent.send(Message::Frame(unfinished)).await.unwrap();
    assert!(next(&mut agent).await.to_text().unwrap().contains("[limits] memory"));
    until("the memory to be given back", async || gate.metric("toolgate_buffered_bytes").await == 0.0).await;
}

#[tokio::test]
async fn an_upgrade_whose_frames_are_not_judged_gets_426() {
    let (gate, origin) = (denying_wipe("").await, Origin::mcp().await);
    let client = gate.client().with_header("connection", "Upgrade").with_header("upgrade", "websocket");
    client.get(&origin.url(CHAT)).await.expect(426, "HTTP");
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn what_came_before_a_close_reaches_a_slow_reader() {
    let gate = denying_wipe("").await;
    let (mut agent, mut server) = pair(&gate.client()).await;
    for _ in 0..8 {
        server.send(Message::binary(vec![0xff; 2 << 20])).await.unwrap();
    }
    server.close(None).await.unwrap();
    // Longer than the daemon waits for a verdict after a close.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    for _ in 0..8 {
        assert_eq!(next(&mut agent).await.len(), 2 << 20);
    }
    assert!(next(&mut agent).await.is_close());
}

#[tokio::test]
async fn a_reload_that_ends_anonymous_access_ends_an_anonymous_socket() {
    let gate = Toolgate::start().await;
    let (mut agent, mut server) = pair(&gate.client()).await;
    gate.reload("proxy.anonymous = 'deny'").await;
    for end in [&mut agent, &mut server] {
        let last = soon("the socket to end", end.next()).await;
        assert!(matches!(last, None | Some(Err(_) | Ok(Message::Close(_)))), "{last:?}");
    }
}

#[tokio::test]
async fn a_cancel_withdraws_the_call_that_waits_and_one_that_is_queued_behind_it() {
    let gate = Toolgate::start().await;
    gate.add_policy(json!({"name": "ask", "action": "ask", "tool": "pay"})).await;
    let (mut agent, mut server) = pair(&gate.client()).await;
    agent.send(Message::text(call("pay"))).await.unwrap();
    until("the call to wait", async || gate.metric("toolgate_pending_approvals").await == 1.0).await;
    let cancel = r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}"#;
    let cancel_queued = cancel.replace(":1}", ":2}");
    for message in [&tool_call(2, "read", json!({})), &cancel_queued, cancel] {
        agent.send(Message::text(message)).await.unwrap();
    }
    assert_eq!([next(&mut server).await, next(&mut server).await], [&cancel_queued, cancel].map(Message::text));
    assert_eq!(gate.records("kind=call", 1).await[0]["status"], "failed");
}

#[tokio::test]
async fn a_reload_that_ends_its_address_exception_ends_a_socket() {
    let gate = Toolgate::start().await;
    let (mut agent, _server) = pair(&gate.client()).await;
    gate.reload("egress.allow_reserved = []").await;
    assert!(matches!(next(&mut agent).await, Message::Close(Some(frame)) if frame.code == CloseCode::Policy));
    assert_eq!(gate.records("kind=request", 1).await[0]["status"], "denied");
}
