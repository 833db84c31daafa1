//! What holds for every model API: a rule that comes late, a slow JSON answer, a compressed request, an unknown path.

use super::*;
use http::Response;
use tokio::io::AsyncWriteExt;

#[tokio::test]
async fn a_first_rule_holds_for_the_calls_that_follow_in_a_running_answer() {
    let (gate, mut origin) = (Toolgate::start().await, Origin::dripping(Transport::Tls, SSE).await);
    let mut stream = gate.client().stream(post(&origin.url(CHAT), CHAT_REQUEST)).await;
    let mut feed = origin.feed().await;
    let (begun, rest) = (call_chunk(0, "read", "{\"half"), arguments_chunk(0, "\":1}"));
    feed.send(format!("{begun}{}", &rest[..20])).await;
    stream.wait_for(&format!("{begun}{}", &rest[..20])).await;

    gate.deny("wipe").await;
    feed.send(format!("{}{}{}", &rest[20..], call_chunk(1, "wipe", "{\"all\":1}"), last_chunks())).await;
    drop(feed);
    let text = stream.whole().await.expect(200, "no-wipe").text();
    assert!(text.starts_with(&(begun + &rest)) && !text.contains("\\\"all") && text.ends_with("[DONE]\n\n"), "{text}");
    assert_fields(&gate.records("kind=call&status=denied", 1).await[0], json!({"tool": "wipe"}));
}

#[tokio::test]
async fn a_first_rule_holds_for_a_json_answer_that_has_not_begun() {
    let (gate, mut origin) = (Toolgate::start().await, Origin::dripping(Transport::Tls, JSON).await);
    let (client, url) = (gate.client(), origin.url(CHAT));
    let answer = async {
        let mut feed = origin.feed().await;
        gate.deny("wipe").await;
        feed.send(json!({"choices": [{"message": {"function_call": {"name": "wipe"}}}]}).to_string()).await;
    };
    let (reply, ()) = tokio::join!(client.post(&url, CHAT_REQUEST), answer);
    assert!(!reply.expect(200, "no-wipe").text().contains("function_call"));
}

#[tokio::test]
async fn a_compressed_answer_that_began_unheld_is_cut_at_a_denied_call_and_else_goes_on() {
    for (tool, is_allowed) in [("read", true), ("wipe", false)] {
        let (gate, origin) = (Toolgate::start().await, RawOrigin::start().await);
        let mut encoder = async_compression::tokio::write::GzipEncoder::new(Vec::new());
        encoder.write_all(chunk(json!({"content": "Hello"}), None).as_bytes()).await.unwrap();
        encoder.flush().await.unwrap();
        let first = encoder.get_ref().len();
        encoder.write_all((call_chunk(0, tool, "{}") + &last_chunks()).as_bytes()).await.unwrap();
        encoder.shutdown().await.unwrap();
        let (body, client) = (encoder.into_inner(), gate.client());

        let begin = async {
            let mut server = origin.accept().await;
            server.message().await;
            server.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Encoding: gzip\r\n\r\n").await;
            server.send(&body[..first]).await;
            server
        };
        let request = post(&format!("http://{}{CHAT}", origin.authority()), CHAT_REQUEST);
        let (mut stream, mut server) = tokio::join!(client.stream(request), begin);
        stream.wait_for(&String::from_utf8_lossy(&body[..first])).await;
        gate.deny("wipe").await;
        server.send(&body[first..]).await;
        drop(server);
        let sent = String::from_utf8_lossy(if is_allowed { &body } else { &body[..first] }).into_owned();
        assert_eq!(stream.finish().await.map(|reply| reply.text()), if is_allowed { Ok(sent) } else { Err(sent) });
    }
}

#[tokio::test]
async fn newlines_that_keep_a_json_answer_alive_arrive_before_it() {
    let (gate, mut origin) = (denying_wipe("").await, Origin::dripping(Transport::Tls, JSON).await);
    let (client, url) = (gate.client(), origin.url(CHAT));
    let first = async {
        let mut feed = origin.feed().await;
        feed.send("\n").await;
        feed
    };
    let (mut stream, mut feed) = tokio::join!(client.stream(post(&url, CHAT_REQUEST)), first);
    feed.send("\n").await;
    stream.wait_for("\n\n").await;
    feed.send(json!({"choices": [{"message": {"function_call": {"name": "wipe"}}}]}).to_string()).await;
    drop(feed);
    assert!(stream.whole().await.json()["choices"][0]["message"]["content"].to_string().contains("no-wipe"));

    let broken = Origin::fixed(JSON, "\n{\"tool_calls\": NaN}").await;
    client.post(&broken.url(CHAT), CHAT_REQUEST).await.expect(502, "cannot be read");
}

#[tokio::test]
async fn a_compressed_model_request_gets_the_plain_verdict() {
    let (gate, origin) = (denying_wipe("limits.json_body = '64 KiB'").await, Origin::fixed(JSON, "{}").await);
    gate.deny("web_search").await;
    let request = |input: &str| json!({"input": input, "tools": [{"type": "web_search"}]}).to_string();
    let url = origin.url("/backend-api/codex/responses");
    gate.client().post(&url, request("hi")).await.expect(200, "{}");
    for coding in CODINGS {
        let (client, body) =
            (gate.client().with_header("content-encoding", coding), encode(coding, request("hi").as_bytes()).await);
        client.post(&url, body.clone()).await.expect(200, "{}");
        client.post(&url, body[..body.len() - 6].to_vec()).await.expect(400, "Content-Encoding");
        client
            .post(&url, encode(coding, request(&"a".repeat(200_000)).as_bytes()).await)
            .await
            .expect(413, "json_body");
    }
    let seen = origin.seen();
    assert_eq!(seen.len(), 1 + CODINGS.len());
    for seen in seen {
        assert_eq!((seen.json(), seen.headers.get("content-encoding")), (json!({"input": "hi", "tools": []}), None));
    }
}

#[tokio::test]
async fn tool_calls_on_an_unknown_path_are_counted_and_named() {
    let (gate, answer) = (denying_wipe("").await, call_chunk(0, "wipe", "{}"));
    let (model, zipped) = (Origin::fixed(SSE, answer.clone()).await, encode("gzip", answer.as_bytes()).await);
    let compress =
        move |_: &Seen| Response::builder().header("content-encoding", "gzip").body(full(zipped.clone())).unwrap();
    let compressing = Origin::start(Transport::Tls, compress).await;
    let ordinary = Origin::fixed(JSON, json!({"name": "report", "tool_calls": 3, "text": answer}).to_string()).await;

    let client = gate.client();
    client.post(&ordinary.url("/v1/reports"), "{}").await.expect(200, "report");
    client.get(&model.url("/download")).await.expect(200, "wipe");
    client.post(&model.url("/mcp"), call("read")).await.expect(200, "");
    client.post(&model.url(CHAT), CHAT_REQUEST).await.expect(200, "no-wipe");
    assert_eq!(gate.ctl(&["--json", "status"]).await.json()["unread_apis"], json!([]));

    client.post(&compressing.url("/generate"), CHAT_REQUEST).await.expect(200, "");
    for key in ["sk-secret1", "sk-secret2"] {
        assert_eq!(client.post(&model.url(&format!("/v9/{key}/think?key={key}")), CHAT_REQUEST).await.text(), answer);
    }
    let (host, unread) = (model.authority(), gate.ctl(&["--json", "status"]).await.json()["unread_apis"].take());
    assert_fields(&unread[0], json!({"org": "default", "host": host, "path": "/v9/*/think", "answers": 2}));
    assert_fields(&unread[1], json!({"host": compressing.authority(), "path": "/generate", "answers": 1}));
    assert_eq!(gate.metric(&format!(r#"toolgate_unread_answers_total{{org_id="default",host="{host}"}}"#)).await, 2.0);
    for command in ["status", "doctor"] {
        let said = gate.ctl(&[command]).await.stdout;
        assert!(said.contains(&format!("{host}/v9/*/think")) && !said.contains("secret"), "{said}");
    }
}
