//! MCP on the wire: a denied call never leaves, however it is dressed, and the session lives on.

use super::*;
use http::Request;

const LIST: &str = r#"{"jsonrpc":"2.0","id":5,"method":"tools/list"}"#;

#[tokio::test]
async fn a_denied_call_gets_a_normal_result_and_the_session_lives_on() {
    let (gate, origin) = (denying_wipe("").await, Origin::start(Transport::H2, Origin::answer_mcp).await);
    let url = origin.url("/any/path");
    let spaced =
        "{ \"params\": {\"arguments\": {\"n\": 1.50}, \"name\": \"read\"},\n\"method\": \"tools/call\", \"id\": 2 }";
    for client in both(&gate.client()) {
        let mut connection = client.connect(&url).await;
        let refusal = connection.send(post(&url, tool_call("x7", "wipe", json!({})))).await.expect(200, "").json();
        assert_eq!(refusal["id"], "x7");
        assert_fields(&refusal["result"], json!({"isError": true, "blocked": true, "resultType": "complete"}));
        assert_eq!(refusal["result"]["_meta"]["toolgate/refusal"], json!({"type": "policy_denied", "rule": "no-wipe"}));
        connection.send(post(&url, spaced)).await.expect(200, "ran read");
    }
    assert_eq!(origin.seen().iter().map(|seen| &seen.body).collect::<Vec<_>>(), [spaced; 2]);
}

#[tokio::test]
async fn a_batch_with_a_denied_member_is_refused_whole() {
    let (gate, origin) = (denying_wipe("").await, Origin::mcp().await);
    let batch = |second| format!("[{},{},{LIST}]", call("read"), tool_call(2, second, json!({})));
    let answers = gate.client().post(&origin.url("/mcp"), batch("wipe")).await.expect(200, "policy_denied").json();
    let mut ids: Vec<_> = answers.as_array().unwrap().iter().map(|answer| answer["id"].as_u64().unwrap()).collect();
    ids.sort();
    assert_eq!((ids, origin.seen().len()), (vec![1, 2, 5], 0));
    let reply = gate.client().post(&origin.url("/mcp"), batch("other")).await;
    assert!(!reply.expect(200, "ran other").text().contains("wipe"));
}

#[tokio::test]
async fn no_dress_gets_a_denied_call_through() {
    let (gate, origin) = (denying_wipe("").await, Origin::mcp().await);
    let wipe = call("wipe");
    let utf16 = |bom: &str, unit: fn(u16) -> [u8; 2]| format!("{bom}{wipe}").encode_utf16().flat_map(unit).collect();
    let mut bodies: Vec<Vec<u8>> =
        vec![utf16("\u{feff}", u16::to_le_bytes), utf16("", u16::to_le_bytes), utf16("", u16::to_be_bytes)];
    let texts = [
        wipe.replace(r#""name":"wipe""#, r#""name":"read","name":"wipe""#),
        wipe.replace(r#""name":"wipe""#, r#""name":"wipe","name":"read""#),
        wipe.replace(r#""name":"wipe""#, r#""name":"read","Name":"wipe""#),
        wipe.replace(r#""method""#, r#""method":"ping","method""#),
        wipe.replace(r#""tools/call""#, r#""tools/call","method":"ping""#),
        wipe.replace("method", "METHOD").replace("params", "Params"),
        wipe.replace("method", r"m\u0065thod").replace("/", r"\/").replace("wipe", r"\u0077ipe"),
        wipe.replace("{}", r#"{"n":NaN}"#),
        wipe.replace(r#""id":1,"#, ""),
        format!("\u{feff}{wipe}"),
        format!("{}{wipe}", " \r\n\t".repeat(50_000)),
        format!("{wipe} trailing"),
        format!("{}\n{wipe}", call("read")),
        format!("{{\"log\":1}}\n{wipe}\n"),
    ];
    bodies.extend(texts.map(String::into_bytes));
    let url = origin.url("/mcp");
    let mut connection = gate.client().with_h2().connect(&url).await;
    for body in bodies {
        for content_type in [JSON, "text/plain", "application/x-www-form-urlencoded", "image/png"] {
            let request = Request::post(&url).header("content-type", content_type).body(full(body.clone())).unwrap();
            let (reply, sent) = (connection.send(request).await, String::from_utf8_lossy(&body));
            assert!([200, 202, 400, 403].contains(&reply.status), "{} got {reply:?}", sent.trim());
            assert!(origin.seen().is_empty(), "{} left as {content_type}", sent.trim());
        }
    }
    for method in ["GET", "PUT", "PATCH"] {
        let request = Request::builder().method(method).uri(&url).body(full(wipe.clone())).unwrap();
        connection.send(request).await.expect(200, "policy_denied");
    }
    gate.client().with_header("mcp-name", "wipe").post(&url, call("read")).await.expect(400, "Mcp-Name");
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn compressed_calls_get_the_plain_verdict() {
    let (gate, origin) = (denying_wipe("limits.json_body = '64 KiB'").await, Origin::fixed(JSON, "{}").await);
    let url = origin.url("/mcp");
    for coding in CODINGS {
        let client = gate.client().with_header("content-encoding", coding);
        let (read, wipe) =
            (encode(coding, call("read").as_bytes()).await, encode(coding, call("wipe").as_bytes()).await);
        client.post(&url, read.clone()).await.expect(200, "{}");
        client.post(&url, wipe.clone()).await.expect(200, "policy_denied");
        client.post(&url, wipe[..wipe.len() - 6].to_vec()).await.expect(400, "Content-Encoding");
        let bomb = tool_call(1, "read", json!({"a": "a".repeat(200_000)}));
        client.post(&url, encode(coding, bomb.as_bytes()).await).await.expect(413, "json_body");
        assert_eq!(origin.seen().last().unwrap().body, read);
    }
    gate.client().with_header("content-encoding", "lzma").post(&url, call("wipe")).await.expect(415, "lzma");
    assert_eq!(origin.seen().len(), CODINGS.len());
}

#[tokio::test]
async fn json_that_is_no_call_passes_untouched() {
    let (gate, origin) = (denying_wipe("").await, Origin::fixed("text/plain", "ok").await);
    let quoted =
        json!({"text": call("wipe"), "example": {"method": "tools/call", "params": {"name": "wipe"}}}).to_string();
    let deep = "[".repeat(5000) + &"]".repeat(5000);
    for body in [
        "{\"a\":1}\n{\"a\":2}\n",
        "{\"a\":1,\"a\":NaN}",
        "\u{feff}[1, 2",
        "{not json",
        "[section]\nkey=1",
        &quoted,
        &deep,
    ] {
        gate.client().post(&origin.url("/bulk"), body.to_owned()).await.expect(200, "ok");
        assert_eq!(origin.seen().pop().unwrap().body, body);
    }
}

#[tokio::test]
async fn lists_hide_denied_tools_and_keep_the_rest() {
    let gate = denying_wipe("").await;
    let guard = json!({"enabled": true, "rules": [{"id": "secrets", "pattern": "secret"}]});
    gate.api("PUT", "/api/tool-guard", guard).await;
    let origin = Origin::mcp().await;
    let (client, url) = (gate.client(), origin.url("/mcp"));
    let tools = client.post(&url, LIST).await.json()["result"]["tools"].take();
    assert_eq!(tools.as_array().unwrap().iter().map(|tool| &tool["name"]).collect::<Vec<_>>(), ["read", "fail"]);
    client.post(&url, tool_call(1, "read", json!({"q": "secret"}))).await.expect(200, "guard_blocked");
    assert_eq!(origin.seen().len(), 1);

    let page = r#"{"jsonrpc":"2.0","id":5,"result":{"tools":[{"name":"wipe"}],"nextCursor":"p2"}}"#;
    let paged = Origin::fixed(JSON, page).await;
    assert_eq!(client.post(&paged.url("/"), LIST).await.json()["result"], json!({"tools": [], "nextCursor": "p2"}));
}

#[tokio::test]
async fn a_list_in_an_event_stream_is_filtered_when_it_comes_a_byte_at_a_time() {
    let (gate, mut origin) = (denying_wipe("").await, Origin::dripping(Transport::Tls, SSE).await);
    let stream = gate.client().stream(post(&origin.url("/mcp"), LIST)).await;
    let mut feed = origin.feed().await;
    let sent = "id: 1\r\ndata:\r\n\r\ndata: {\"jsonrpc\":\"2.0\",\"id\":5,\"result\":{\"tools\":[{\"name\":\"wipe\"},\r\n\
                data: {\"name\":\"read\",\"description\":\"a\u{2028}b\"}]}}\r\n\r\n";
    for byte in sent.bytes() {
        feed.send(vec![byte]).await;
    }
    drop(feed);
    let text = stream.whole().await.text();
    assert!(
        text.starts_with("id: 1\r\ndata:\r\n\r\n") && text.contains("a\u{2028}b") && !text.contains("wipe"),
        "{text}"
    );
}

#[tokio::test]
async fn a_legacy_sse_session_keeps_its_servers_name_and_gets_refusals_on_its_stream() {
    let (gate, mut origin) = (Toolgate::start().await, Origin::dripping(Transport::Tls, SSE).await);
    gate.api("POST", &format!("{ORG}/servers"), json!({"name": "files", "url": origin.url("/sse")})).await;
    gate.deny("mcp:files:wipe").await;
    let (client, messages) = (gate.client(), origin.url("/messages?session_id=ab12"));
    let mut stream = client.stream(get(&origin.url("/sse"))).await;
    let mut feed = origin.feed().await;
    feed.send("event: endpoint\ndata: /messages?session_id=ab12\n\n").await;
    stream.wait_for("ab12").await;

    client.post(&messages, tool_call("x7", "wipe", json!({}))).await.expect(202, "");
    stream.wait_for("policy_denied").await;
    assert_eq!((events(&stream.text())[0]["id"].as_str(), origin.seen().len()), (Some("x7"), 1));

    let posted = client.stream(post(&messages, call("read"))).await;
    drop(origin.feed().await);
    posted.whole().await;
    feed.send("data: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"content\":[],\"isError\":true}}\n\n").await;
    feed.send("data: {\"jsonrpc\":\"2.0\",\"id\":5,\"result\":{\"tools\":[{\"name\":\"wipe\"}]}}\n\n").await;
    stream.wait_for("\"tools\":[]").await;
    assert_fields(&gate.records("kind=call", 2).await[1], json!({"tool": "mcp:files:read", "status": "failed"}));
}

#[tokio::test]
async fn a_legacy_server_keeps_its_name_however_the_stream_is_opened_and_posted_to() {
    let gate = Toolgate::with("dial_out = { hosts = ['localhost'], allow_reserved = ['127.0.0.0/8'] }").await;
    let mut origin = Origin::dripping(Transport::Tls, SSE).await;
    gate.api("POST", &format!("{ORG}/servers"), json!({"name": "files", "url": origin.url("/sse")})).await;
    gate.deny("mcp:files:wipe").await;
    let (client, messages) = (gate.client(), origin.url("/messages?session_id=ab12"));

    let mut stream = client.stream(Request::get(origin.url("/sse")).body(full(LIST)).unwrap()).await;
    let mut feed = origin.feed().await;
    feed.send("event: endpoint\ndata: /messages?session_id=ab12\n\n").await;
    stream.wait_for("ab12").await;
    client.post(&messages, call("wipe")).await.expect(202, "");
    let params = json!({"url": messages, "method": "POST", "body": call("wipe")});
    let invoke = json!({"server": "yabanin", "tool": "http_request", "params": params});
    client.post("/api/mcp/invoke", invoke.to_string()).await.expect(403, "policy_denied");
    assert_eq!(origin.seen().len(), 1);

    let upgrading = client.with_header("connection", "Upgrade").with_header("upgrade", "websocket");
    upgrading.get(&origin.url("/sse")).await.expect(502, "did not upgrade");
}
