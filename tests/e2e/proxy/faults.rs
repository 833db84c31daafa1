//! Clients, upstreams and the host misbehave, and the daemon stays up.

use super::*;

#[tokio::test]
async fn an_upstream_that_fails_is_a_502_or_504_that_names_the_cause() {
    let (gate, origin) = (Toolgate::with("timeouts.connect = '2s'").await, RawOrigin::start().await);
    let client = gate.client();
    let at = |scheme| format!("{scheme}://{}/mcp", origin.authority());
    for (scheme, answer, cause) in
        [("http", "", "closed"), ("http", "SSH-2.0\r\n\r\n", "invalid"), ("https", "HTTP/1.1 400\r\n\r\n", "TLS")]
    {
        let fail = async {
            let mut server = origin.accept().await;
            if scheme == "http" {
                server.message().await;
            }
            server.send(answer).await;
        };
        let url = at(scheme);
        tokio::join!(client.post(&url, call("read")), fail).0.expect(502, cause);
    }
    client.post(&at("https"), call("read")).await.expect(504, "[timeouts] connect");

    // Bound, so that it is ours, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    client.post(&format!("https://{}/", closed.local_addr().unwrap()), call("read")).await.expect(502, "refused");
    gate.records("kind=call&status=failed", 5).await;
}

#[tokio::test]
async fn a_model_that_hangs_mid_call_is_cut_with_the_cause() {
    let (gate, mut origin) =
        (denying_wipe("timeouts.upstream_idle = '1s'").await, Origin::dripping(Transport::Tls, SSE).await);
    let stream = gate.client().stream(post(&origin.url(CHAT), CHAT_REQUEST)).await;
    let mut feed = origin.feed().await;
    feed.try_send(call_chunk(0, "read", "{\"half")).await;
    let text = stream.finish().await.unwrap_err();
    assert!(text.contains("upstream_idle") && !text.contains("half"), "{text}");
}

#[tokio::test]
async fn clients_that_stall_at_any_step_are_let_go() {
    let gate = Toolgate::with("timeouts = { handshake = '2s', client_idle = '2s' }").await;
    let (client, origin) = (gate.client(), Origin::mcp().await);
    let host = origin.authority();
    let (silent, mut in_head) = (client.raw().await, client.raw().await);
    in_head.send("CONNECT local").await;
    let (after_connect, mut in_handshake) = (client.tunnel(&host).await, client.tunnel(&host).await);
    in_handshake.send([0x16, 3, 1]).await;
    let (idle, idle_h2) = (client.tls(&host).await, client.clone().with_h2().tls(&host).await);
    let mut in_body = client.tls(&host).await;
    in_body.send(format!("POST /mcp HTTP/1.1\r\nHost: {host}\r\nContent-Length: 100\r\n\r\n{{\"a\"")).await;

    client.post(&origin.url("/mcp"), call("read")).await.expect(200, "ran read");
    let refusal = in_body.rest().await;
    assert!(refusal.starts_with("HTTP/1.1 408") && refusal.contains("client_idle"), "{refusal}");
    for mut socket in [silent, in_head, after_connect, in_handshake, idle, idle_h2] {
        socket.rest().await;
    }
    until("the connections to close", async || gate.metric("toolgate_connections").await == 0.0).await;
}

#[tokio::test]
async fn a_client_that_stops_reading_holds_back_its_origin_and_is_let_go() {
    let (gate, mut origin) =
        (Toolgate::with("timeouts.client_idle = '2s'").await, Origin::dripping(Transport::Tls, "text/plain").await);
    for client in both(&gate.client()) {
        let (_unread, mut feed) = open_stream(&client, &mut origin).await;
        let (piece, mut sent) = (bytes::Bytes::from(vec![b'x'; 1 << 18]), 0);
        while feed.try_send(piece.clone()).await {
            sent += piece.len();
            assert!(sent < 128 << 20, "the daemon buffers without bound");
        }
    }
}

#[tokio::test]
async fn with_no_descriptors_left_new_clients_are_refused_and_open_ones_served() {
    let (mut gate, origin) = (Toolgate::prepare(""), Origin::mcp().await);
    gate.launch_under(&["prlimit", "--nofile=64:64"]).await;
    let (client, url) = (gate.client(), origin.url("/mcp"));
    let mut open = client.connect(&url).await;
    open.send(post(&url, call("read"))).await.expect(200, "ran read");
    // The first record opens the trail's file. If that fails, calls are refused until the next try.
    gate.records("kind=call&status=completed", 1).await;

    let mut crowd = Vec::new();
    let refusal = loop {
        let mut socket = client.raw().await;
        socket.send(client.connect_request(&origin.authority())).await;
        let answer = socket.message().await;
        if !answer.starts_with("HTTP/1.1 200") {
            break answer;
        }
        crowd.push(socket);
    };
    assert!(refusal.starts_with("HTTP/1.1 503") && refusal.contains("file descriptors"), "{refusal}");
    open.send(post(&url, call("read"))).await.expect(200, "ran read");

    drop(crowd);
    let descriptors = || std::fs::read_dir(format!("/proc/{}/fd", gate.status().pid)).unwrap().count();
    until("descriptors to be free", async || descriptors() < 40).await;
    until("the trail to be written", async || {
        gate.api("GET", "/api/status", Value::Null).await["audit_error"].is_null()
    })
    .await;
    client.post(&url, call("read")).await.expect(200, "ran read");
    gate.records("kind=call&status=completed", 3).await;
}
