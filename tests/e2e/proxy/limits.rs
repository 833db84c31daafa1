//! Each limit refuses by the name of its setting, while another agent is served.

use super::*;
use http::Request;

struct Scene {
    gate: Toolgate,
    origin: Origin,
    greedy: Client,
    modest: Client,
}

impl Scene {
    async fn new(limits: &str) -> Self {
        let gate = denying_wipe(&format!("limits = {{ {limits} }}")).await;
        let (greedy, modest) = (gate.agent("greedy").await, gate.agent("modest").await);
        Self { gate, origin: Origin::start(Transport::H2, Origin::answer_mcp).await, greedy, modest }
    }

    async fn others_are_served(&self) {
        self.modest.post(&self.origin.url("/mcp"), call("read")).await.expect(200, "ran read");
    }

    async fn hits(&self, key: &str) -> f64 {
        self.gate.metric(&format!("toolgate_limit_hits_total{{limit=\"limits.{key}\"}}")).await
    }
}

#[tokio::test]
async fn connections_for_each_agent() {
    let scene = Scene::new("connections_per_agent = 3").await;
    let host = scene.origin.authority();
    let mut held = futures_util::future::join_all([(); 3].map(|()| scene.greedy.tls(&host))).await;
    let try_one_more = async || {
        let mut socket = scene.greedy.raw().await;
        socket.send(scene.greedy.connect_request(&host)).await;
        socket.message().await
    };
    let refusal = try_one_more().await;
    assert!(refusal.starts_with("HTTP/1.1 429") && refusal.contains("connections_per_agent"), "{refusal}");
    assert_eq!(scene.hits("connections_per_agent").await, 1.0);
    scene.others_are_served().await;
    held.pop();
    until("a free place", async || try_one_more().await.starts_with("HTTP/1.1 200")).await;
}

#[tokio::test]
async fn h2_streams_count_against_the_agent_too() {
    let (scene, slow) = (Scene::new("connections_per_agent = 2").await, Origin::dripping(Transport::H2, SSE).await);
    let url = slow.url("/");
    let mut connection = scene.greedy.clone().with_h2().connect(&url).await;
    let _open = [connection.try_stream(get(&url)).await.unwrap(), connection.try_stream(get(&url)).await.unwrap()];
    connection.send(get(&url)).await.expect(429, "connections_per_agent");
    scene.others_are_served().await;
}

#[tokio::test]
async fn connections_in_all() {
    let scene = Scene::new("connections = 2").await;
    let url = scene.origin.url("/mcp");
    let (mut open, _other) = (scene.modest.connect(&url).await, scene.greedy.connect(&url).await);
    let refusal = scene.greedy.raw().await.message().await;
    assert!(refusal.starts_with("HTTP/1.1 503") && refusal.contains("[limits] connections"), "{refusal}");
    open.send(post(&url, call("read"))).await.expect(200, "ran read");
    assert_eq!(scene.hits("connections").await, 1.0);
}

#[tokio::test]
async fn header_size() {
    let scene = Scene::new("header = '16 KiB'").await;
    for client in both(&scene.greedy) {
        let padded = |size| client.clone().with_header("x-pad", &"p".repeat(size));
        padded(12_000).get(&scene.origin.url("/")).await.expect(202, "");
        padded(20_000).get(&scene.origin.url("/")).await.expect(431, "");
    }
    scene.others_are_served().await;
}

#[tokio::test]
async fn body_size_and_nesting() {
    let scene = Scene::new("json_body = '256 KiB'").await;
    let url = scene.origin.url("/mcp");
    let large = tool_call(1, "read", json!({"a": "a".repeat(1 << 20)}));
    for client in both(&scene.greedy) {
        client.post(&url, large.clone()).await.expect(413, "[limits] json_body");
        // With no length, and no end either: the refusal must not wait for one.
        let (mut feed, body) = drip();
        feed.send(large[..300_000].to_owned()).await;
        client.send(Request::post(&url).body(body).unwrap()).await.expect(413, "[limits] json_body");
    }
    let deep = call("read").replace("{}", &format!("{{\"a\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000)));
    scene.greedy.post(&url, deep).await.expect(400, "nesting");
    assert_eq!((scene.hits("json_body").await, scene.origin.seen().len()), (4.0, 0));
    scene.others_are_served().await;
}

#[tokio::test]
async fn a_held_call() {
    let (scene, mut model) = (Scene::new("held_call = '64 KiB'").await, Origin::dripping(Transport::Tls, SSE).await);
    let stream = scene.greedy.stream(post(&model.url(CHAT), CHAT_REQUEST)).await;
    let mut feed = model.feed().await;
    feed.send(call_chunk(0, "read", "{\"a\":\"")).await;
    tokio::spawn(async move { while feed.try_send(arguments_chunk(0, &"z".repeat(10_000))).await {} });
    let text = stream.finish().await.unwrap_err();
    assert!(text.contains("[limits] held_call") && !text.contains("zzz"), "{text:.1000}");
    scene.others_are_served().await;
}

#[tokio::test]
async fn the_memory_budget() {
    // Judging a body takes three times its size.
    let scene = Scene::new("memory = '2304 KiB'").await;
    let (url, large) = (scene.origin.url("/mcp"), tool_call(1, "read", json!({"a": "a".repeat(600_000)})));
    let mut unfinished = scene.greedy.tls(&scene.origin.authority()).await;
    let head = format!("POST /mcp HTTP/1.1\r\nHost: {}\r\nContent-Length: 700000\r\n\r\n", scene.origin.authority());
    unfinished.send(head + &large[..590_000]).await;
    until("the body to be held", async || scene.gate.metric("toolgate_buffered_bytes").await >= 590_000.0).await;

    scene.greedy.post(&url, large.clone()).await.expect(503, "[limits] memory");
    scene.others_are_served().await;
    drop(unfinished);
    until("the budget to be free", async || scene.gate.metric("toolgate_buffered_bytes").await == 0.0).await;
    scene.greedy.post(&url, large).await.expect(200, "ran read");
}

#[tokio::test]
async fn a_held_call_counts_with_the_copies_that_judging_makes() {
    let (scene, mut model) = (Scene::new("memory = '2 MiB'").await, Origin::dripping(Transport::Tls, SSE).await);
    let stream = scene.greedy.stream(post(&model.url(CHAT), CHAT_REQUEST)).await;
    let mut feed = model.feed().await;
    feed.send(call_chunk(0, "read", "{\"a\":\"")).await;
    feed.send(arguments_chunk(0, &"z".repeat(500_000))).await;
    let text = stream.finish().await.unwrap_err();
    assert!(text.contains("[limits] memory") && !text.contains("zzz"), "{text:.1000}");
    scene.others_are_served().await;
}

#[tokio::test]
async fn the_length_of_a_tool_name() {
    let scene = Scene::new("").await;
    let url = scene.origin.url("/mcp");
    scene.greedy.post(&url, call(&"é".repeat(512))).await.expect(200, "ran é");
    scene.greedy.post(&url, call(&"é".repeat(513))).await.expect(200, "at most 1024 bytes");
    assert_eq!(scene.origin.seen().len(), 1);
}

#[tokio::test]
async fn a_request_that_passes_a_limit_is_one_hit_however_many_records_it_has() {
    let silent = Origin::serve(Transport::Tls, |_| std::future::pending()).await;
    let stalling = Origin::dripping(Transport::Tls, SSE).await;
    let batch = format!("[{},{}]", call("read"), tool_call(2, "read", json!({})));
    let send = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": {}}}).to_string();
    let carrying = |body: &str| {
        let params = json!({"url": silent.url("/mcp"), "method": "POST", "body": body});
        json!({"server": "yabanin", "tool": "http_request", "params": params}).to_string()
    };
    let (unanswered, stalled, invoke) = (silent.url("/mcp"), stalling.url("/mcp"), "/api/mcp/invoke".to_owned());
    let cases = [
        ("timeouts.upstream_headers", "no call", &unanswered, &"{}".to_owned(), 1),
        ("timeouts.upstream_headers", "a call", &unanswered, &call("read"), 1),
        ("timeouts.upstream_headers", "a batch", &unanswered, &batch, 2),
        ("timeouts.upstream_headers", "a send", &unanswered, &send, 1),
        ("timeouts.upstream_idle", "a call", &stalled, &call("read"), 1),
        ("timeouts.tool", "a carried call", &invoke, &carrying(&call("read")), 2),
        ("timeouts.tool", "a carried batch", &invoke, &carrying(&batch), 3),
    ];
    crate::surfaces::for_each(&cases, async |(key, _, url, body, records)| {
        let gate = Toolgate::with(&format!("{key} = '200ms'\ndial_out.allow_reserved = ['127.0.0.0/8']")).await;
        let _cut_or_refused = gate.client().stream(post(url, body.clone())).await.finish().await;
        gate.records("status=failed", records).await;
        assert_eq!(gate.metric(&format!("toolgate_limit_hits_total{{limit=\"{key}\"}}")).await, 1.0);
    })
    .await;
}
