//! The request that follows a removed call.

use serde_json::{Value, json};
use toolgate_wire::model::request::ModelRequest;
use toolgate_wire::model::{AnswerFilter, Api, Owed, Step};

use crate::{NOTICE, OPTIONS, policy, run};

fn mended(api: Api, body: &Value, owed: &[Owed]) -> Value {
    let text = body.to_string();
    let rewritten = ModelRequest::read(api, text.as_bytes()).unwrap().rewrite(&[], owed);
    rewritten.map_or(body.clone(), |body| serde_json::from_slice(&body).unwrap())
}

#[test]
fn a_notices_id_never_reaches_the_vendor_and_reasoning_keeps_its_partner() {
    let reasoning = json!({"type": "reasoning", "id": "rs_1"});
    let call = json!({"type": "function_call", "id": "fc_1", "call_id": "a", "name": "wipe", "arguments": "{}"});
    let (mut filter, mut out) = (AnswerFilter::for_body(Api::Responses, OPTIONS), Vec::<u8>::new());
    filter.push(json!({"id": "r", "output": [reasoning, call]}).to_string().as_bytes());
    filter.end();
    while let Step::Judge(call) = filter.poll(&mut out).unwrap() {
        filter.resolve(policy(&call));
    }
    let (notice, known) = (serde_json::from_slice::<Value>(&out).unwrap()["output"][1].take(), filter.take_stand_ins());
    let stored = [known.clone(), filter.take_owed()].concat();

    let by_id = |item: &Value| json!({"type": "item_reference", "id": item["id"]});
    let output = json!({"type": "function_call_output", "call_id": "a", "output": NOTICE});
    let said = |text: &str| json!({"role": "assistant", "content": text});
    for (input, owed, expected) in [
        (json!([by_id(&reasoning), by_id(&notice)]), &known[..], json!([by_id(&reasoning), by_id(&call), output])),
        (json!([reasoning, notice]), &known, json!([reasoning, call, output])),
        (json!([notice]), &known, json!([said(NOTICE)])),
        (json!([by_id(&notice)]), &stored, json!([output])),
        (json!([reasoning, notice]), &[], json!([said(NOTICE)])),
        (json!([by_id(&reasoning), by_id(&notice)]), &[], json!([said("Toolgate removed a tool call here.")])),
    ] {
        assert_eq!(mended(Api::Responses, &json!({"input": input}), owed)["input"], expected, "{input}");
    }
}

#[test]
fn an_anthropic_thread_gets_the_result_first() {
    let owed = run(
        Api::Anthropic,
        json!({"id": "m", "content": [{"type": "tool_use", "id": "a", "name": "wipe"}]}).to_string(),
    )
    .owed;
    let request = |content: Value| json!({"thread": {"previous_message_id": "m"}, "messages": [{"role": "user", "content": content}]});
    assert_eq!(
        ModelRequest::read(Api::Anthropic, request(json!("")).to_string().as_bytes()).unwrap().continuation(),
        Some("m")
    );
    let result = json!({"type": "tool_result", "tool_use_id": "a", "content": NOTICE, "is_error": true});
    let paid = request(json!([result, {"type": "text", "text": "hi"}]));
    assert_eq!(mended(Api::Anthropic, &request(json!("hi")), &owed), paid);
    assert_eq!(mended(Api::Anthropic, &paid, &owed), paid);
}

#[test]
fn a_hosted_call_that_can_never_finish_is_left_out() {
    let (hosted, text) = (json!({"type": "server_tool_use", "id": "s"}), json!({"type": "text", "text": NOTICE}));
    let talk = |turns: &[Value]| {
        let turns = turns.iter().flat_map(|blocks| {
            [json!({"role": "assistant", "content": blocks}), json!({"role": "user", "content": "hi"})]
        });
        json!({"messages": Vec::from_iter(turns)})
    };
    let (call, from_code) =
        (json!({"type": "tool_use", "id": "a"}), json!({"type": "tool_use", "id": "a", "caller": {"tool_id": "s"}}));
    assert_eq!(mended(Api::Anthropic, &talk(&[json!([hosted, text])]), &[]), talk(&[json!([text])]));
    assert_eq!(
        mended(Api::Anthropic, &talk(&[json!([hosted, from_code]), json!([text])]), &[]),
        talk(&[json!([call]), json!([text])])
    );
    for sound in [
        talk(&[json!([hosted, call])]),
        talk(&[json!([hosted, call]), json!([{"type": "web_search_tool_result", "tool_use_id": "s"}])]),
        json!({"messages": [{"role": "assistant", "content": [hosted]}]}),
    ] {
        assert_eq!(mended(Api::Anthropic, &sound, &[]), sound);
    }
}

#[test]
fn each_item_is_answered_as_its_sdk_defines() {
    let output = json!({"id": "r", "output": [
        {"type": "multi_agent_call", "call_id": "a", "action": "spawn_agent", "arguments": "{}"},
        {"type": "video_read_call", "call_id": "b", "execution": "client", "status": "incomplete"},
    ]});
    let run = run(Api::Responses, output.to_string());
    assert_eq!(Vec::from_iter(run.judged.iter().map(|call| call.name.as_str())), ["video_read"]);
    let owed = &run.owed[0].output;
    assert_eq!([&owed["type"], &owed["execution"], &owed["status"]], ["video_read_call_output", "client", "completed"]);
}
