//! Chat Completions through the proxy: text flows, and a call is held until it is judged.

use super::*;
use http::Response;

/// The calls that a client would assemble, as `index name arguments`, and the finish reason.
fn assemble(stream: &str) -> (Vec<String>, Value) {
    let (mut calls, mut finish) = (Vec::<String>::new(), Value::Null);
    for event in events(stream) {
        let choice = &event["choices"][0];
        for call in choice["delta"]["tool_calls"].as_array().into_iter().flatten() {
            if let Some(name) = call["function"]["name"].as_str() {
                calls.push(format!("{} {name} ", call["index"]));
            }
            *calls.last_mut().unwrap() += call["function"]["arguments"].as_str().unwrap_or_default();
        }
        if !choice["finish_reason"].is_null() {
            finish = choice["finish_reason"].clone();
        }
    }
    (calls, finish)
}

fn wipe_then_read(second_index: usize) -> String {
    let read = call_chunk(second_index, "read", "{\"pa") + &arguments_chunk(second_index, "th\":1}");
    call_chunk(0, "wipe", "{}") + &read + &last_chunks()
}

#[tokio::test]
async fn text_flows_at_once_and_survivors_are_renumbered() {
    let (gate, mut origin) = (denying_wipe("").await, Origin::dripping(Transport::H2, SSE).await);
    for (client, second_index) in both(&gate.client()).iter().zip([1, 0]) {
        let mut stream = client.stream(post(&origin.url("/openai/v1/chat/completions?v=1"), CHAT_REQUEST)).await;
        let mut feed = origin.feed().await;
        feed.send(chunk(json!({"role": "assistant", "content": "Hello"}), None)).await;
        stream.wait_for("Hello").await;
        feed.send(wipe_then_read(second_index)).await;
        drop(feed);
        let text = stream.whole().await.text();
        assert_eq!(assemble(&text), (vec!["0 read {\"path\":1}".into()], json!("tool_calls")), "{text}");
        assert!(text.ends_with("data: [DONE]\n\n"));
    }
    assert_eq!(gate.metric(r#"gateway_tool_policy_denied_total{org_id="default",tool="wipe"}"#).await, 2.0);
}

#[tokio::test]
async fn a_choice_with_no_call_left_stops_and_says_why_unless_told_not_to() {
    let (gate, origin) =
        (denying_wipe("").await, Origin::fixed(SSE, call_chunk(0, "wipe", "{}") + &last_chunks()).await);
    let text = gate.client().post(&origin.url(CHAT), CHAT_REQUEST).await.expect(200, "no-wipe").text();
    assert_eq!(assemble(&text), (vec![], json!("stop")));
    gate.reload("model.notice = false").await;
    let text = gate.client().post(&origin.url(CHAT), CHAT_REQUEST).await.text();
    assert!(!text.contains("wipe") && assemble(&text).1 == "stop", "{text}");
}

#[tokio::test]
async fn each_choice_and_each_form_of_call_in_a_json_answer_is_judged() {
    let function = |name| json!({"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}});
    let messages = [
        json!({"tool_calls": [function("wipe"), function("read")]}),
        json!({"function_call": {"name": "wipe", "arguments": "{}"}}),
        json!({"tool_calls": [{"id": "c", "type": "custom", "custom": {"name": "wipe", "input": "all"}}]}),
    ];
    let finishes = ["tool_calls", "function_call", "tool_calls"];
    let choices = (0..3).map(|n| json!({"index": n, "message": messages[n], "finish_reason": finishes[n]}));
    let answer = json!({"object": "chat.completion", "choices": choices.collect::<Value>()});
    let (gate, origin) = (denying_wipe("model.notice = false").await, Origin::fixed(JSON, answer.to_string()).await);
    let reply = gate.client().post(&origin.url(CHAT), CHAT_REQUEST).await;
    assert!(!reply.expect(200, "").text().contains("wipe"), "{reply:?}");
    let choices = reply.json()["choices"].take();
    assert_eq!(choices[0]["message"]["tool_calls"], json!([function("read")]));
    assert_eq!([0, 1, 2].map(|n| &choices[n]["finish_reason"]), ["tool_calls", "stop", "stop"]);
}

#[tokio::test]
async fn a_stream_is_filtered_whatever_its_coding_and_content_type() {
    let gate = denying_wipe("").await;
    let answer_with = async |header: &'static str, value: &'static str, body: Vec<u8>| {
        let answer = move |_: &Seen| Response::builder().header(header, value).body(full(body.clone())).unwrap();
        let origin = Origin::start(Transport::Tls, answer).await;
        gate.client().with_header("accept-encoding", "gzip, br").post(&origin.url(CHAT), CHAT_REQUEST).await
    };
    for coding in CODINGS {
        let reply = answer_with("content-encoding", coding, encode(coding, wipe_then_read(1).as_bytes()).await).await;
        assert_eq!((reply.header("content-encoding"), assemble(&reply.text()).0.len()), (None, 1), "{reply:?}");
    }
    let reply = answer_with("content-type", "text/plain", wipe_then_read(1).into()).await;
    assert_eq!(assemble(&reply.text()).0.len(), 1, "{reply:?}");
    answer_with("content-encoding", "lzma", wipe_then_read(1).into()).await.expect(502, "lzma");
}

#[tokio::test]
async fn where_no_rule_could_deny_nothing_is_held_or_changed() {
    let (gate, mut origin) = (Toolgate::start().await, Origin::dripping(Transport::Tls, SSE).await);
    let client = gate.client().with_header("accept-encoding", "gzip");
    let mut stream = client.stream(post(&origin.url(CHAT), CHAT_REQUEST)).await;
    let mut feed = origin.feed().await;
    let pieces = [call_chunk(3, "wipe", "{\"half"), arguments_chunk(3, "\":1}") + &last_chunks()];
    feed.send(pieces[0].clone()).await;
    stream.wait_for("half").await;
    feed.send(pieces[1].clone()).await;
    drop(feed);
    assert_eq!(stream.whole().await.text(), pieces.concat());
    assert_eq!(origin.seen()[0].headers["accept-encoding"], "gzip");
    assert_fields(
        &gate.records("kind=call", 1).await[0],
        json!({"surface": "model", "tool": "wipe", "status": "completed"}),
    );
}

#[tokio::test]
async fn keep_alives_flow_while_a_call_is_held_and_a_cut_releases_none_of_it() {
    let gate = denying_wipe("timeouts.keep_alive = '50ms'").await;
    let mut origin = Origin::dripping(Transport::Tls, SSE).await;
    for client in both(&gate.client()) {
        let mut stream = client.stream(post(&origin.url(CHAT), CHAT_REQUEST)).await;
        let mut feed = origin.feed().await;
        feed.send(call_chunk(0, "read", "{\"half")).await;
        for _ in 0..3 {
            assert!(stream.read().await.unwrap());
        }
        feed.abort();
        let text = stream.finish().await.unwrap_err();
        assert!(!text.contains("half") && !text.contains("[DONE]"), "{text}");
    }
}

#[tokio::test]
async fn a_vendors_error_passes_as_it_is() {
    let gate = denying_wipe("").await;
    for body in [r#"{"error": {"message": "slow down"}}"#, "<html>Too many requests</html>"] {
        let answer =
            move |_: &Seen| Response::builder().status(429).header("retry-after", "7").body(full(body)).unwrap();
        let origin = Origin::start(Transport::Tls, answer).await;
        let reply = gate.client().post(&origin.url(CHAT), CHAT_REQUEST).await;
        assert_eq!((reply.status, reply.header("retry-after"), reply.text()), (429, Some("7"), body.into()));
    }
}

#[tokio::test]
async fn a_redirect_does_not_take_the_answer_out_of_sight() {
    let redirect = |seen: &Seen| {
        let location = seen.path.split_once('?').unwrap().1;
        Response::builder().status(307).header("location", location).body(full("")).unwrap()
    };
    let (gate, origin) = (Toolgate::start().await, Origin::start(Transport::Tls, redirect).await);
    let to = |location: &str| origin.url(&format!("{CHAT}?{location}"));
    gate.client().post(&to("/elsewhere"), CHAT_REQUEST).await.expect(307, "");

    gate.deny("wipe").await;
    gate.client().post(&to("/elsewhere"), CHAT_REQUEST).await.expect(502, "a redirect");
    gate.client().post(&to("/v1/messages"), CHAT_REQUEST).await.expect(502, "a redirect");
    gate.client().with_header("accept", JSON).get(&to("/elsewhere")).await.expect(502, "a redirect");
    gate.client().post(&to("/eu/v1/chat/completions"), CHAT_REQUEST).await.expect(307, "");
    gate.client().with_header("accept", "text/html").get(&to("/login")).await.expect(307, "");
}
