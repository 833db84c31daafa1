//! Cohere, Mistral and Vercel. `tests/interop` runs their SDKs.

use serde_json::{Value, json};
use toolgate_wire::model::Api;

use crate::vendor::SSE;
use crate::{NOTICE, client, run, sse};

#[test]
fn cohere_numbers_calls_apart_from_text() {
    let call = |index: u8, name: &str| {
        let event =
            |kind, part: Value| json!({"type": kind, "index": index, "delta": {"message": {"tool_calls": part}}});
        vec![
            event("tool-call-start", json!({"id": name, "function": {"name": name, "arguments": ""}})),
            event("tool-call-delta", json!({"function": {"arguments": "{}"}})),
            json!({"type": "tool-call-end", "index": index}),
        ]
    };
    let text = vec![json!({"type": "content-start", "index": 0})];
    let out = client::events(SSE, &run(Api::Cohere, sse(&[text, call(0, "wipe"), call(1, "read")].concat())).frames);
    assert_eq!((&out[2]["index"], &out[2]["delta"]["message"]["content"]["text"]), (&json!(1), &json!(NOTICE)));
    assert_eq!(out[4..], call(0, "read"));
}

#[test]
fn a_mistral_conversation_is_owed_the_refusal() {
    let call = json!({"name": "wipe", "tool_call_id": "a", "arguments": {}});
    let answer = run(Api::Mistral, json!({"conversation_id": "c", "outputs": [call]}).to_string());
    assert_eq!(answer.json()["outputs"][0]["content"], NOTICE);
    assert_eq!((answer.owed[0].continuation.as_str(), answer.owed[0].once), ("c", true));
    assert_eq!(answer.owed[0].output, json!({"type": "function.result", "tool_call_id": "a", "result": NOTICE}));
    let history = run(Api::Mistral, json!({"conversation_id": "c", "entries": [call]}).to_string());
    assert!(!history.text().contains("wipe") && history.owed.is_empty());
}

#[test]
fn the_gateways_own_calls_pass_and_the_whole_part_is_what_counts() {
    let parts = |shown: &str, called: &str, hosted: bool| {
        sse(&[
            json!({"type": "tool-input-start", "id": "a", "toolName": shown, "providerExecuted": hosted}),
            json!({"type": "tool-input-delta", "id": "a", "delta": "{}"}),
            json!({"type": "tool-input-end", "id": "a"}),
            json!({"type": "tool-call", "toolCallId": "a", "toolName": called, "input": "{}", "providerExecuted": hosted}),
        ])
    };
    assert_eq!(run(Api::Vercel, parts("wipe", "wipe", true)).text(), parts("wipe", "wipe", true));
    assert_eq!(run(Api::Vercel, parts("wipe", "read", false)).text(), parts("read", "read", false));
    assert!(!run(Api::Vercel, parts("read", "wipe", false)).text().contains("tool-"));
}
