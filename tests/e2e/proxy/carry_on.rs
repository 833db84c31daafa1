//! An answer whose calls are all refused: the daemon tells the model, and joins what comes back.

use super::websocket::{next, pair_at};
use super::*;
use futures_util::SinkExt;
use http::Response;
use tokio_tungstenite::tungstenite::Message;

const CONTINUE: &str = "model.on_refusal = 'continue'\n";
const FURTHER: &str = r#"toolgate_model_further_requests_total{org_id="default"}"#;
const FAILURES: &str = r#"toolgate_model_further_failures_total{org_id="default"}"#;

fn text_chunk(text: &str) -> String {
    chunk(json!({"content": text}), None)
}

fn calling(name: &str, arguments: Value) -> String {
    text_chunk("First.") + &call_chunk(0, name, &arguments.to_string()) + &last_chunks()
}

fn is_told(seen: &Seen) -> bool {
    seen.json()["messages"].as_array().unwrap().iter().any(|message| message["role"] == "tool")
}

/// A model that asks for this call and, once told no, answers as `then` does.
async fn model(first: String, then: impl Fn() -> Response<Body> + Send + Sync + 'static) -> Origin {
    Origin::start(Transport::Tls, move |seen| if is_told(seen) { then() } else { respond(SSE, full(first.clone())) })
        .await
}

fn giving_in() -> Response<Body> {
    respond(SSE, full(text_chunk("Then.") + &call_chunk(0, "read", "{}") + &last_chunks()))
}

fn said(stream: &str) -> String {
    events(stream).iter().filter_map(|event| event["choices"][0]["delta"]["content"].as_str()).collect()
}

fn finishes(stream: &str) -> Vec<String> {
    events(stream).iter().filter_map(|event| Some(event["choices"][0]["finish_reason"].as_str()?.into())).collect()
}

async fn answer_approval(gate: &Toolgate, verb: &str, body: Value) {
    let list = async || gate.api("GET", &format!("{ORG}/approvals"), Value::Null).await.get(0).cloned();
    let approval = eventually("an approval", list).await;
    gate.api("POST", &format!("{ORG}/approvals/{}/{verb}", approval["id"].as_str().unwrap()), body).await;
}

#[tokio::test]
async fn text_flows_keep_alives_cover_the_wait_and_each_request_has_a_record() {
    let gate = denying_wipe(&format!("{CONTINUE}timeouts.keep_alive = '50ms'")).await;
    let mut origin = Origin::dripping(Transport::H2, SSE).await;
    for client in both(&gate.client().with_header("authorization", "Bearer key").with_header("idempotency-key", "1")) {
        let mut stream = client.stream(post(&origin.url(&format!("{CHAT}?v=1")), CHAT_REQUEST)).await;
        // The first answer is left open: its last event is enough.
        let mut first = origin.feed().await;
        first.send(calling("wipe", json!({}))).await;
        let mut second = origin.feed().await;
        stream.wait_for("no-wipe").await;
        for _ in 0..3 {
            assert!(stream.read().await.unwrap());
        }
        second.send(text_chunk("Then.")).await;
        stream.wait_for("Then.").await;
        second.send(call_chunk(0, "read", "{}") + &last_chunks()).await;
        drop(second);
        let text = stream.whole().await.text();
        assert_eq!(said(&text), "First.\n\nThe call to 'wipe' was denied by Toolgate policy 'no-wipe'.\n\nThen.");
        assert_eq!((finishes(&text), text.matches("[DONE]").count()), (vec!["tool_calls".into()], 1));

        let further = origin.seen().pop().unwrap();
        assert_eq!((&*further.path, further.headers.get("idempotency-key")), (&*format!("{CHAT}?v=1"), None));
        assert_eq!(further.headers["authorization"], "Bearer key");
        assert_fields(&further.json()["messages"][1], json!({"role": "tool", "tool_call_id": "id-wipe"}));
    }
    let records = gate.records("kind=request&status=completed", 4).await;
    assert_eq!(records.iter().filter(|record| record["reason"].to_string().contains("told the model")).count(), 2);
    assert_eq!([gate.metric(FURTHER).await, gate.metric(FAILURES).await], [2.0, 0.0]);
}

#[tokio::test]
async fn the_setting_says_which_refusals_carry_on() {
    let gate = denying_wipe("").await;
    let when = json!({"command": ["git push"]});
    gate.add_policy(json!({"name": "no-push", "action": "deny", "tool": "local:shell", "when": when})).await;
    gate.add_policy(json!({"name": "once", "action": "allow", "tool": "mail", "limit": "1/hour"})).await;
    gate.add_policy(json!({"name": "ask", "action": "ask", "tool": "pay"})).await;
    let when = json!({"command": ["npm publish"]});
    gate.add_policy(json!({"name": "ask-if", "action": "ask", "tool": "local:shell", "when": when})).await;
    let guard = json!({"enabled": true, "rules": [{"id": "g", "name": "g", "enabled": true, "pattern": "forbidden"}]});
    gate.api("PUT", "/api/tool-guard", guard).await;
    let spend = Origin::fixed(SSE, calling("mail", json!({}))).await;
    gate.client().post(&spend.url(CHAT), CHAT_REQUEST).await.expect(200, "mail");

    // Each call, a word of its refusal, and whether `auto` carries on.
    let calls = [
        ("Bash", json!({"command": "git push"}), "no-push", true),
        ("Bash", json!({"command": "npm publish"}), "no admin answered", true),
        ("wipe", json!({}), "no-wipe", false),
        ("pay", json!({}), "no admin answered", false),
        ("mail", json!({}), "once", false),
        ("note", json!({"text": "forbidden"}), "forbidden", false),
    ];
    for setting in ["auto", "continue", "stop"] {
        gate.reload(&format!("model.on_refusal = '{setting}'\napprovals.timeout = '1ms'")).await;
        for (name, arguments, word, by_default) in calls.clone() {
            let origin = model(calling(name, arguments), giving_in).await;
            let text = gate.client().post(&origin.url(CHAT), CHAT_REQUEST).await.expect(200, word).text();
            let carries_on = setting == "continue" || (setting == "auto" && by_default);
            assert_eq!(text.contains("Then."), carries_on, "{setting}, {name}: {text}");
            let told = origin.seen().get(1).map(|seen| seen.json()["messages"][1]["content"].to_string());
            assert_eq!(told.map(|told| told.contains(word)), carries_on.then_some(true), "{setting}, {name}");
        }
    }
}

#[tokio::test]
async fn a_stream_says_what_waits_and_the_model_learns_why_it_was_rejected() {
    let gate = Toolgate::with(CONTINUE).await;
    gate.add_policy(json!({"name": "ask-first", "action": "ask", "tool": "pay"})).await;
    let origin = model(calling("pay", json!({})), giving_in).await;
    let mut stream = gate.client().stream(post(&origin.url(CHAT), CHAT_REQUEST)).await;
    stream.wait_for("The call to 'pay' is waiting for an admin's approval under Toolgate policy 'ask-first'").await;
    answer_approval(&gate, "reject", json!({"reason": "too dear"})).await;
    stream.whole().await.expect(200, "Then.");
    let messages = origin.seen()[1].json()["messages"].to_string();
    assert!(messages.contains("too dear") && !messages.contains("is waiting"), "{messages}");
}

#[tokio::test]
async fn a_model_that_insists_costs_at_most_max_rounds() {
    let gate = denying_wipe(CONTINUE).await;
    for (setting, rounds) in [("", 3), ("model.max_rounds = 1", 1), ("model.max_rounds = 0", 0)] {
        gate.reload(&format!("{CONTINUE}{setting}")).await;
        let origin = Origin::fixed(SSE, calling("wipe", json!({}))).await;
        let text = gate.client().post(&origin.url(CHAT), CHAT_REQUEST).await.text();
        assert_eq!((origin.seen().len(), text.matches("no-wipe").count()), (rounds + 1, rounds + 1));
        assert_eq!(finishes(&text), ["stop"]);
    }
}

#[tokio::test]
async fn a_further_request_that_fails_costs_no_text() {
    let gate = denying_wipe(CONTINUE).await;
    let failures: [fn() -> Response<Body>; 4] = [
        || Response::builder().status(429).body(full(r#"{"error": {"message": "slow down"}}"#)).unwrap(),
        || respond(SSE, full("data: {\"error\": {\"message\": \"slow down\"}}\n\n")),
        || respond(SSE, full(call_chunk(0, "read", "{\"half"))),
        || Response::builder().header("content-encoding", "gzip").body(full("no gzip")).unwrap(),
    ];
    for failure in failures {
        let origin = model(calling("wipe", json!({})), failure).await;
        let text = gate.client().post(&origin.url(CHAT), CHAT_REQUEST).await.expect(200, "no-wipe").text();
        assert!(said(&text).starts_with("First.") && text.ends_with("[DONE]\n\n") && !text.contains("slow"), "{text}");
        assert_eq!(finishes(&text), ["stop"]);
    }
    gate.records("kind=request&status=failed", 4).await;
    assert_eq!(gate.metric(FAILURES).await, 4.0);
}

#[tokio::test]
async fn a_further_request_passes_the_host_rules_again_and_its_answer_is_decoded() {
    let gate = denying_wipe(CONTINUE).await;
    let encoded = encode("gzip", (text_chunk("Then.") + &last_chunks()).as_bytes()).await;
    let gzip = move || Response::builder().header("content-encoding", "gzip").body(full(encoded.clone())).unwrap();
    let origin = model(calling("wipe", json!({})), gzip).await;
    gate.client().post(&origin.url(CHAT), CHAT_REQUEST).await.expect(200, "Then.");

    let mut origin = Origin::dripping(Transport::Tls, SSE).await;
    let mut stream = gate.client().stream(post(&origin.url(CHAT), CHAT_REQUEST)).await;
    let mut feed = origin.feed().await;
    feed.send(calling("wipe", json!({})).replace("data: [DONE]\n\n", "")).await;
    stream.wait_for("no-wipe").await;
    add_host_rule(&gate, "closed", "deny", "*").await;
    drop(feed);
    assert_eq!((finishes(&stream.whole().await.text()), origin.seen().len()), (vec!["stop".into()], 1));
    assert_fields(&gate.records("kind=request&status=denied", 1).await[0], json!({"rule": "closed"}));
}

#[tokio::test]
async fn a_client_that_leaves_ends_the_further_request() {
    let (gate, origin) = (denying_wipe(CONTINUE).await, RawOrigin::start().await);
    for client in both(&gate.client()) {
        let answer = async {
            let (mut first, body) = (origin.accept_tls().await, calling("wipe", json!({})));
            first.message().await;
            first.send(format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: {SSE}\r\n\r\n{body}")).await;
            let mut second = origin.accept_tls().await;
            assert!(second.message().await.contains("no-wipe"));
            second
        };
        let request = post(&format!("https://{}{CHAT}", origin.authority()), CHAT_REQUEST);
        let (stream, mut second) = tokio::join!(client.stream(request), answer);
        drop(stream);
        assert_eq!(second.rest().await, "");
    }
    assert!(gate.records("kind=request&status=failed", 2).await[0]["reason"].to_string().contains("cancelled"));
}

#[tokio::test]
async fn the_request_is_kept_only_while_it_could_carry_on_and_memory_is_spare() {
    let request = json!({"model": "m", "messages": [], "user": "x".repeat(1 << 20)}).to_string();
    let (gate, mut origin) = (denying_wipe("").await, Origin::dripping(Transport::Tls, SSE).await);
    let short = format!("{CONTINUE}limits.memory = '4 MiB'");
    for (setting, is_kept) in [("", false), (CONTINUE, true), (&short, false)] {
        gate.reload(setting).await;
        let mut stream = gate.client().stream(post(&origin.url(CHAT), request.clone())).await;
        let mut feed = origin.feed().await;
        feed.send(text_chunk("Hello")).await;
        stream.wait_for("Hello").await;
        let megabytes = async || gate.metric("toolgate_buffered_bytes").await as usize >> 20;
        until("the request to be sent", async || megabytes().await == usize::from(is_kept)).await;
        feed.send(calling("wipe", json!({}))).await;
        drop(feed);
        if is_kept {
            origin.feed().await.send(text_chunk("Then.") + &last_chunks()).await;
        }
        assert_eq!(stream.whole().await.expect(200, "no-wipe").text().contains("Then."), is_kept);
        until("the memory to be free", async || gate.metric("toolgate_buffered_bytes").await == 0.0).await;
    }
}

#[tokio::test]
async fn only_the_same_agent_gets_the_real_turns_back() {
    let gate = denying_wipe(CONTINUE).await;
    let (one, other) = (gate.agent("one").await, gate.agent("other").await);
    let origin = model(calling("wipe", json!({})), giving_in).await;
    let joined = said(&one.post(&origin.url(CHAT), CHAT_REQUEST).await.text());
    let call = json!({"id": "id-read", "type": "function", "function": {"name": "read", "arguments": "{}"}});
    let turn = json!({"role": "assistant", "content": joined, "tool_calls": [call]});
    let replay = json!({"messages": [turn, {"role": "tool", "tool_call_id": "id-read", "content": "Hi."}]});
    for (client, texts) in [(one, json!(["First.", "Then."])), (other, json!([joined]))] {
        client.post(&origin.url(CHAT), replay.to_string()).await.expect(200, "");
        let sent = origin.seen().pop().unwrap().json();
        let turns = sent["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "assistant");
        assert_eq!(Value::from_iter(turns.map(|turn| turn["content"].clone())), texts);
    }
}

#[tokio::test]
async fn a_websocket_that_closes_in_place_of_a_further_round_still_ends_its_answer() {
    let gate = denying_wipe(CONTINUE).await;
    let (mut agent, mut server) = pair_at(&gate.client(), "/v1/responses").await;
    let message = |event: Value| Message::text(event.to_string());
    agent.send(message(json!({"type": "response.create", "input": "Go."}))).await.unwrap();
    next(&mut server).await;
    let call = json!({"type": "function_call", "call_id": "c", "name": "wipe", "arguments": "{}"});
    for (kind, output) in [("response.created", json!([])), ("response.completed", json!([call]))] {
        server.send(message(json!({"type": kind, "response": {"id": "r", "output": output}}))).await.unwrap();
    }
    assert!(next(&mut server).await.to_text().unwrap().contains(r#""previous_response_id":"r""#));
    server.close(None).await.unwrap();
    loop {
        let event = next(&mut agent).await.into_text().unwrap();
        if event.contains("response.completed") {
            break assert!(event.contains("no-wipe"), "{event}");
        }
    }
    assert_eq!([gate.metric(FURTHER).await, gate.metric(FAILURES).await], [1.0, 1.0]);
}
