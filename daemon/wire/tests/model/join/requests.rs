//! The further request.

use serde_json::{Value, json};
use toolgate_wire::model::Api;
use toolgate_wire::model::join::Plan;

use super::turns::{Turn, frames, stream, wires};
use super::{Talk, history_key, plan, user};

const FIRST: Turn = Turn(1, Some("wipe"));

fn further(api: Api, fields: Value) -> Value {
    Talk::new(stream(api)).with(fields).hear(&[FIRST.frames(stream(api))]).further.remove(0)
}

#[test]
fn it_is_the_same_request_with_each_real_turn_and_its_refusal() {
    for wire in wires() {
        let (api, turns) = (wire.0, [FIRST, Turn(2, Some("wipe"))]);
        let talk = Talk::new(wire).with(json!({"tools": [{"name": "wipe"}], "temperature": 0.25}));
        let (heard, mut expected) = (talk.hear(&turns.map(|turn| turn.frames(wire))), talk.request.clone());
        assert_eq!(heard.further.len(), 2, "{wire:?}");
        for (turn, further) in turns.into_iter().zip(heard.further) {
            let history = expected[history_key(api)].as_array_mut().unwrap();
            history.extend(turn.entries(api).into_iter().chain([turn.refusal(api)]));
            assert_eq!(further, expected, "{wire:?}");
        }
    }
}

#[test]
fn a_history_in_short_form_is_spelled_out() {
    for (api, short) in [
        (Api::Responses, json!("Go.")),
        (Api::Interactions, json!("Go.")),
        (Api::Interactions, json!({"type": "text", "text": "Go."})),
        (Api::Interactions, json!([{"type": "text", "text": "Go."}])),
        (Api::Gemini, json!({"parts": [{"text": "Go."}]})),
    ] {
        assert_eq!(further(api, json!({history_key(api): short})), further(api, json!({})), "{api:?}");
    }
}

#[test]
fn a_forced_choice_of_tool_is_freed() {
    let gemini = |config| json!({"functionCallingConfig": config});
    let allowed = |mode| json!({"type": "allowed_tools", "mode": mode, "tools": ["wipe"]});
    let nested = |mode| json!({"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": ["wipe"]}});
    for (api, key, forced, free) in [
        (Api::Chat, "tool_choice", json!("required"), json!("auto")),
        (Api::Chat, "tool_choice", json!({"type": "function", "function": {"name": "wipe"}}), json!("auto")),
        (Api::Chat, "tool_choice", nested("required"), nested("auto")),
        (Api::Responses, "tool_choice", json!({"type": "function", "name": "wipe"}), json!("auto")),
        (Api::Responses, "tool_choice", allowed("required"), allowed("auto")),
        (
            Api::Anthropic,
            "tool_choice",
            json!({"type": "tool", "name": "wipe", "disable_parallel_tool_use": true}),
            json!({"type": "auto", "disable_parallel_tool_use": true}),
        ),
        (
            Api::Gemini,
            "tool_config",
            gemini(json!({"mode": "ANY", "allowedFunctionNames": ["wipe"]})),
            gemini(json!({"mode": "AUTO"})),
        ),
        (Api::Interactions, "generation_config", json!({"tool_choice": "any"}), json!({"tool_choice": "auto"})),
        (
            Api::Interactions,
            "generation_config",
            json!({"tool_choice": nested("any")}),
            json!({"tool_choice": nested("auto")}),
        ),
    ] {
        assert_eq!(further(api, json!({key: forced}))[key], free, "{api:?}");
    }
}

#[test]
fn where_the_client_relies_on_stored_turns_only_the_refusal_is_sent() {
    let thread = |id| json!({"type": "continue", "previous_message_id": id});
    for (api, key, before, after) in [
        (Api::Responses, "previous_response_id", json!("turn_0"), json!("turn_1")),
        (Api::Responses, "conversation", json!({"id": "conv_1"}), json!({"id": "conv_1"})),
        (Api::Interactions, "previous_interaction_id", json!("turn_0"), json!("turn_1")),
        (Api::Anthropic, "thread", thread("turn_0"), thread("turn_1")),
        (Api::Anthropic, "thread", json!({"type": "create"}), thread("turn_1")),
    ] {
        let expected = json!({"model": "m", history_key(api): [FIRST.refusal(api)], key: after});
        assert_eq!(further(api, json!({key: before})), expected, "{api:?}");
    }
    let unstored = further(Api::Responses, json!({"previous_response_id": "turn_0", "store": false}));
    assert_eq!((&unstored["previous_response_id"], &unstored["input"][1]["id"]), (&json!("turn_0"), &json!("rs_1")));
}

#[test]
fn reasoning_that_the_vendor_has_neither_stored_nor_handed_over_is_left_out_with_the_ids() {
    let wire = stream(Api::Responses);
    let bare = String::from_utf8(FIRST.frames(wire).concat()).unwrap().replace(r#","encrypted_content":"sig1""#, "");
    let further = Talk::new(wire).with(json!({"store": false})).hear(&[vec![bare.into()]]).further.remove(0);
    let input = further["input"].as_array().unwrap();
    assert_eq!((input.len(), input.iter().filter(|item| item["id"].is_string()).count()), (4, 0));
}

#[test]
fn code_assists_wrappers_are_kept_both_ways() {
    let wire = stream(Api::Gemini);
    let wrapped = |turn: Turn| {
        frames(wire.1, &Vec::from_iter(turn.events(wire.0).iter().map(|chunk| json!({"response": chunk}))))
    };
    let request = json!({"project": "p", "request": {"contents": [user(wire.0, "Go.")]}});
    let heard = Talk { request, keep_alive: true, ..Talk::new(wire) }.hear(&[FIRST, Turn(2, None)].map(wrapped));
    assert_eq!(heard.further[0]["request"]["contents"][2], FIRST.refusal(wire.0));
    assert!(heard.events().iter().all(|chunk| chunk["response"]["candidates"].is_array()));
    assert_eq!(heard.events().last().unwrap()["response"]["usageMetadata"]["candidatesTokenCount"], 3);
}

#[test]
fn a_thought_that_openrouter_streams_in_pieces_goes_back_as_one() {
    let wire = stream(Api::Chat);
    let mut events = FIRST.events(wire.0);
    let detail = |key: &str, text| json!({"type": "reasoning.text", "index": 0, key: text});
    for piece in [detail("signature", "c2ln"), detail("text", "m."), detail("text", "H")] {
        events.insert(1, crate::vendor::chunk(json!({"reasoning_details": [piece], "channel": "analysis"}), None));
    }
    let message = &Talk::new(wire).hear(&[frames(wire.1, &events)]).further[0]["messages"][1];
    assert_eq!(
        message["reasoning_details"],
        json!([{"type": "reasoning.text", "index": 0, "text": "Hm.", "signature": "c2ln"}])
    );
    assert_eq!(message.get("channel"), None);
}

#[test]
fn a_call_from_the_vendors_container_is_answered_there() {
    let wire = stream(Api::Anthropic);
    let mut events = FIRST.events(wire.0);
    events.iter_mut().rev().nth(1).unwrap()["delta"]["container"] = json!({"id": "container_1"});
    assert_eq!(Talk::new(wire).hear(&[frames(wire.1, &events)]).further[0]["container"], "container_1");
}

#[test]
fn only_a_request_for_one_answer_has_a_plan() {
    for (api, request) in [
        (Api::Chat, json!({"n": 2})),
        (Api::Gemini, json!({"generationConfig": {"candidateCount": 2}})),
        (Api::Responses, json!({"background": true})),
        (Api::Responses, json!({"multi_agent": {"enabled": true}})),
        (Api::Responses, json!({"type": "response.cancel"})),
        (Api::Realtime, json!({"type": "response.create"})),
        (Api::Converse, json!({})),
    ] {
        assert!(plan(api, &request, 3).is_none(), "{request}");
    }
    assert!(plan(Api::Chat, &json!({"n": 1}), 3).is_some());
    assert!(Plan::read(Api::Responses, "/v1/responses/compact", b"{}", 3).is_none());
    assert!(Plan::read(Api::Responses, "/v1/responses", b"{", 3).is_none());
}
