//! A2A sends, through the agent API and the proxy. The interop suite runs the real SDK.

use super::*;
use http::Request;

pub fn message(text: &str) -> Value {
    json!({"message": {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": text}]}})
}

async fn send(gate: &Toolgate, params: Value) -> Reply {
    gate.client().post("/api/a2a/send", json!({"agent": "billing", "params": params}).to_string()).await
}

/// A JSON-RPC peer, registered as `billing`, that ends each task in the state that the message names.
async fn billing(gate: &Toolgate) -> Origin {
    let peer = Origin::start(Transport::H2, |seen| {
        let request = seen.json();
        let task = json!({"id": "t", "status": {"state": request["params"]["message"]["parts"][0]["text"]}});
        answer(200, &[], json!({"jsonrpc": "2.0", "id": request["id"], "result": {"task": task}}).to_string())
    });
    let peer = peer.await;
    register(gate, "peer", "billing", &peer.url("/a2a")).await;
    peer
}

#[tokio::test]
async fn a_send_returns_the_bare_result_unless_policy_or_the_guard_refuses() {
    let gate = dialling("").await;
    let peer = billing(&gate).await;

    for state in ["TASK_STATE_COMPLETED", "TASK_STATE_FAILED"] {
        assert_eq!(result(send(&gate, message(state)).await), json!({"task": {"id": "t", "status": {"state": state}}}));
        assert_fields(&peer.seen().pop().unwrap().json(), json!({"method": "SendMessage", "params": message(state)}));
    }
    assert_error(&send(&gate, message("ask agency.gov")).await, 403, "guard_blocked", "agency.gov");
    gate.deny("a2a:billing").await;
    assert_error(&send(&gate, message("hello")).await, 403, "policy_denied", "no-a2axbilling");

    assert_eq!(peer.seen().len(), 2);
    assert_calls(&gate, &["completed", "failed", "blocked", "denied"].map(|status| ("a2a:billing", status))).await;
}

#[tokio::test]
async fn a_proxied_send_is_refused_in_the_form_of_its_binding() {
    let gate = dialling("").await;
    let (peer, client) = (billing(&gate).await, gate.client());
    gate.deny("a2a:billing").await;

    for method in ["message/send", "message/stream", "SendMessage", "SendStreamingMessage"] {
        let rpc = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": message("hello")});
        client.post(&peer.url("/A2A/"), rpc.to_string()).await.expect(200, "no-a2axbilling").expect(200, "\"error\"");
    }
    for path in ["/a2a/message:send", "/a2a/v1/message:stream", "/a2a/message%3Asend?x=1"] {
        let reply = client.post(&peer.url(path), message("hello").to_string()).await;
        reply.expect(200, "no-a2axbilling").expect(200, "TASK_STATE_REJECTED");
    }
    assert_eq!(peer.connections(), 0);
    client.get(&peer.url("/a2a/.well-known/agent-card.json")).await.expect(200, "");
    assert_calls(&gate, &[("a2a:billing", "denied"); 7]).await;
}

#[tokio::test]
async fn a_grpc_send_is_judged_by_its_path_and_the_guard_does_not_read_it() {
    const FRAME: &[u8] = b"\0\0\0\0\x0c\x0a\x0aagency.gov";
    let (gate, peer) =
        (dialling("").await, Origin::start(Transport::H2, |_| answer(200, &[("grpc-status", "0")], "")).await);
    register(&gate, "peer", "billing", &peer.url("/")).await;
    let status_of = async |path| {
        let request = Request::post(peer.url(path)).header("content-type", "application/grpc").body(full(FRAME));
        gate.client().with_h2().send(request.unwrap()).await.header("grpc-status").unwrap().to_owned()
    };

    assert_eq!(status_of("/lf.a2a.v1.A2AService/SendMessage").await, "0");
    assert_eq!(peer.seen()[0].body, FRAME);
    gate.deny("a2a:billing").await;
    assert_eq!(status_of("/lf.a2a.v1.A2AService/SendMessage").await, "7");
    assert_eq!(status_of("/a2a.v1.A2AService/SendStreamingMessage").await, "7");
    assert_eq!(status_of("/lf.a2a.v1.A2AService/GetTask").await, "0");
    assert_eq!(peer.seen().len(), 2);
}

#[tokio::test]
async fn an_error_about_one_send_does_not_open_the_breaker_and_a_wrong_url_does() {
    let info = json!({"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "TASK_NOT_FOUND"});
    let status = json!({"error": {"code": 404, "status": "NOT_FOUND", "message": "No such task", "details": [info]}});
    let rpc = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32001, "message": "No such task"}});
    let gate = dialling("").await;
    let peer = Origin::start(Transport::Tls, move |seen| match seen.path.as_str() {
        "/status/message:send" => answer(404, &[], status.to_string()),
        "/bare/message:send" => answer(409, &[], r#"{"message": "No such task"}"#),
        "/rpc" => answer(404, &[], rpc.to_string()),
        "/large" => answer(413, &[], ""),
        _ => answer(404, &[], r#"{"detail": "Not Found"}"#),
    });
    let peer = peer.await;
    let cases = ["status", "bare", "rpc"].map(|name| (name, "No such task"));
    for (name, text) in cases.into_iter().chain([("large", "413"), ("wrong", "takes no A2A")]) {
        register(&gate, "peer", name, &peer.url(&format!("/{name}"))).await;
        let (client, request) = (gate.client(), json!({"agent": name, "params": message("hello")}).to_string());
        for _ in 0..5 {
            assert_error(&client.post("/api/a2a/send", request.clone()).await, 502, "upstream", text);
        }
        let (status, text) = if name == "wrong" { (503, "circuit breaker") } else { (502, text) };
        client.post("/api/a2a/send", request).await.expect(status, text);
    }
}
