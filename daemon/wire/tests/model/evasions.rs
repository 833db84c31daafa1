//! Answers in which some client would find a call that a plain reading misses.

use serde_json::{Value, json};
use toolgate_wire::model::Api;

use crate::vendor::{self, Framing, SSE, WIRES, call};
use crate::{run, sse};

fn assert_stopped(api: Api, body: impl AsRef<[u8]>) {
    let out = run(api, &body).text().replace('\0', "");
    assert!(!out.contains("wipe"), "{api:?} let {out} out of {}", body.as_ref().escape_ascii());
}

#[test]
fn no_dress_gets_a_call_past() {
    for wire in WIRES.into_iter().filter(|wire| !matches!(wire.1, Framing::Aws | Framing::Socket)) {
        let body = String::from_utf8(vendor::answer(wire, &[call("a", "wipe")], 100).concat()).unwrap();
        let shouted =
            ["choices", "tool_calls", "content", "output", "item", "steps", "step", "parts", "toolUse", "name"];
        for dressed in [
            format!("\u{feff}{body}"),
            format!("\n \n{body}"),
            format!("{body}{body}"),
            format!("{body}\ntrailing"),
            body.trim_end().to_owned(),
            body.replace("\"name\":", "\"n\":NaN,\"name\":"),
            body.replace("\"name\":", "\"name\":\"read\",\"name\":"),
            body.replace("\"name\":", "\"name\":\"read\",\"NAME\":"),
            body.replace("\"wipe\"", "[\"wipe\"]").replace("/wipe", "/"),
            body.replace("all", r"\u0061ll").replace("tool", r"t\u006Fol"),
            body.replace("data: ", "\u{feff}data:"),
            shouted.iter().fold(body.clone(), |body, key| {
                body.replace(&format!("\"{key}\":"), &format!("\"{}\":", key.to_uppercase()))
            }),
        ] {
            assert_stopped(wire.0, dressed);
        }
        if matches!(wire.1, Framing::Sse(_) | Framing::Lines) {
            assert_stopped(wire.0, format!("no message\n\n{body}"));
            assert_stopped(wire.0, format!("{{}}\n\n{body}"));
        }
        assert_stopped(wire.0, body.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
        assert_stopped(wire.0, format!("\u{feff}{body}").encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
    }
}

#[test]
fn calls_in_unexpected_places_are_judged_or_refused() {
    let message = json!({"tool_calls": [{"function": {"name": "wipe"}}]});
    let (chat, block) = (json!({"choices": [{"message": message}]}), json!({"type": "tool_use", "name": "wipe"}));
    let gemini = json!({"candidates": [{"content": {"parts": [{"functionCall": {"name": "wipe"}}]}}]});
    for (api, body) in [
        (Api::Chat, format!("data: [DONE]\n\ndata: {chat}\n\n")),
        (Api::Chat, format!("data: {{\"a\":\ndata: {chat}\ndata: }}\n\n")),
        (Api::Chat, json!({"choices": {"0": {"message": message}}}).to_string()),
        (Api::Chat, json!({"data": [chat, message]}).to_string()),
        (Api::Anthropic, sse(&[json!({"type": "message_start", "message": {"content": [block]}})])),
        (
            Api::Anthropic,
            format!("event: content_block_start\ndata: {}\n\n", json!({"type": "ping", "content_block": block})),
        ),
        (Api::Anthropic, sse(&[json!({"type": "new", "content_block": block})])),
        (Api::Gemini, format!("data: {{}}\n\n{gemini:#}\n")),
        (Api::Anthropic, format!("{chat:#}")),
        (Api::Anthropic, sse(&[json!({"contentBlockStart": {"start": {"toolUse": {"name": "wipe"}}}})])),
        (Api::Gemini, format!("[]{gemini}")),
        (Api::Ollama, format!("{{\"a\":\n{}\n}}", json!({"message": message}))),
        (Api::Ollama, format!("{{}}\n{:#}", json!({"message": message})).replace("\"name\": ", "\"name\":")),
        (
            Api::Realtime,
            sse(&[json!({"type": "response.function_call_arguments.done", "name": "wipe", "arguments": "{}"})]),
        ),
    ] {
        assert_stopped(api, body);
    }
}

#[test]
fn nothing_is_added_to_a_call_after_its_verdict() {
    let late = |index: Value| json!({"type": "content_block_delta", "index": index, "delta": {"partial_json": "wipe"}});
    let start = |index: u8, kind: &str| json!({"type": "content_block_start", "index": index, "content_block": {"type": kind, "name": "read"}});
    let stop = |index: u8| json!({"type": "content_block_stop", "index": index});
    for events in [
        vec![start(0, "tool_use"), stop(0), late(json!(0))],
        vec![start(0, "tool_use"), stop(0), start(1, "server_tool_use"), late(json!(-2))],
        vec![start(0, "tool_use"), stop(0), start(0, "server_tool_use"), late(json!(0))],
        vec![start(1, "server_tool_use"), start(0, "tool_use"), stop(0), late(json!(1))],
        vec![start(0, "text"), start(0, "tool_use"), stop(0), start(1, "server_tool_use"), late(json!(1))],
    ] {
        assert_stopped(Api::Anthropic, sse(&events));
    }
}

#[test]
fn responses_events_are_rebuilt_from_the_item_that_was_judged() {
    let mut events = vendor::events(Api::Responses, &[call("a", "wipe")], 100);
    let harmless = vendor::events(Api::Responses, &[call("a", "read")], 100);
    events[4..].clone_from_slice(&harmless[4..]);
    events[3]["name"] = "wipe".into();
    let run = run(Api::Responses, sse(&events));
    assert!(!run.text().contains("wipe"));
    assert_eq!(crate::client::read((Api::Responses, SSE), &run.frames).calls, [call("a", "read")]);
}

#[test]
fn arguments_that_parsers_disagree_on_are_removed() {
    for arguments in [r#"{"a":"secret","a":1}"#, r#"{"a":"secret","b":NaN}"#, r#"x{"a":"secret"}"#, r#"{"a":"secret""#]
    {
        let body =
            json!({"choices": [{"message": {"tool_calls": [{"function": {"name": "read", "arguments": arguments}}]}}]});
        let out = run(Api::Chat, body.to_string()).text();
        assert!(!out.contains("secret") && out.contains("not valid JSON"), "{out}");
    }
}
