use serde_json::{Value, json};
use toolgate_wire::{Refusal, Verdict};

use crate::{WIPE, calls, calls_at};

fn refuse() -> Verdict {
    Verdict::Refuse(Refusal { kind: "policy_denied", rule: Some("no-wipe".into()), message: "wipe is denied".into() })
}

fn parse(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap()
}

#[test]
fn a_refused_call_gets_a_result_with_its_own_id() {
    let answer = calls(WIPE).refusal(&[refuse()]);
    let result = json!({
        "content": [{"type": "text", "text": "wipe is denied"}],
        "isError": true,
        "blocked": true,
        "resultType": "complete",
        "_meta": {"toolgate/refusal": {"type": "policy_denied", "rule": "no-wipe"}},
    });
    assert_eq!((answer.status, parse(&answer.body)), (200, json!({"jsonrpc": "2.0", "id": "x7", "result": result})));

    for id in ["123456789012345678901234567890", "1.0", r#""\u0078""#, "null"] {
        let body = calls(&WIPE.replace(r#""x7""#, id)).refusal(&[refuse()]).body;
        assert!(String::from_utf8(body).unwrap().contains(&format!(r#""id":{id},"#)), "{id}");
    }
    let notification = calls(&WIPE.replace(r#""id":"x7","#, "")).refusal(&[refuse()]);
    assert_eq!((notification.status, notification.message), (202, None));
}

#[test]
fn a_batch_is_refused_whole() {
    let read = WIPE.replace("wipe", "read").replace("x7", "x6");
    let body = format!(r#"[{read},{WIPE},{{"id":8,"method":"ping"}},{{"method":"note"}},{{"id":9,"result":{{}}}}]"#);
    let answers = parse(&calls(&body).refusal(&[Verdict::Allow, refuse()]).body);
    let ids: Vec<_> = answers.as_array().unwrap().iter().map(|answer| answer["id"].clone()).collect();
    assert_eq!(ids, [json!("x6"), json!("x7"), json!(8)]);
    assert!(answers[0]["result"]["content"][0]["text"].as_str().unwrap().contains("same batch"));
    assert!(answers[2]["error"]["message"].as_str().unwrap().contains("wipe is denied"));
}

#[test]
fn a_refused_send_has_its_bindings_form() {
    let rpc = |method: &str| calls(&json!({"id": 1, "method": method, "params": {}}).to_string()).refusal(&[refuse()]);
    assert_eq!(parse(&rpc("SendMessage").body)["error"]["message"], "wipe is denied");
    let streamed = rpc("message/stream");
    assert_eq!(streamed.content_type, "text/event-stream");
    assert_eq!(streamed.body, [b"data: ", &streamed.message.unwrap()[..], b"\n\n"].concat());

    for parts in ["parts", "content"] {
        let answer = calls_at("/message:send", &json!({"message": {parts: []}}).to_string()).refusal(&[refuse()]);
        let status = &parse(&answer.body)["task"]["status"];
        assert_eq!(status["state"], "TASK_STATE_REJECTED");
        assert_eq!(status["message"][parts][0]["text"], "wipe is denied");
    }
}

#[test]
fn an_edit_changes_only_the_arguments() {
    let edit = || Verdict::Edit(json!({"b": 2}));
    let bare = r#"{"id":1.50,"method":"tools/call","params":{ "name":"x"}}"#;
    let body = format!("\u{feff}[{WIPE}, {WIPE}, {bare}]");
    let edited = calls(&body).edited(body.as_bytes(), &[edit(), Verdict::Allow, edit()]).unwrap();
    let expected = body.replacen(r#"{"a":1}"#, r#"{"b":2}"#, 1).replace("{ ", r#"{"arguments":{"b":2}, "#);
    assert_eq!(String::from_utf8(edited).unwrap(), expected);
    assert_eq!(calls(WIPE).edited(WIPE.as_bytes(), &[Verdict::Allow]), None);
    assert_eq!(calls_at("/message:send", "{} ").edited(b"{} ", &[edit()]).unwrap(), br#"{"b":2}"#);
}

#[test]
fn param_headers_follow_an_edit() {
    let found = calls(&WIPE.replace(r#"{"a":1}"#, r#"{"from":"eu","to":"eu","deep":{"n":1},"gone":true}"#));
    let verdicts = [Verdict::Edit(json!({"from": "eu", "to": "é", "deep": {"n": 2}}))];
    let header = |name, value| found.edited_param_header(name, value, &verdicts);
    assert_eq!(header("mcp-param-from", "eu").unwrap(), "eu");
    assert_eq!(header("mcp-param-to", "eu").unwrap(), "=?base64?w6k=?=");
    assert_eq!(header("mcp-param-count", "1").unwrap(), "2");
    assert_eq!(header("mcp-param-gone", "true"), None);
}
