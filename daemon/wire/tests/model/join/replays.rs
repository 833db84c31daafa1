//! A client sends a joined answer back.

use serde_json::{Value, json};
use toolgate_wire::model::{Api, Options};

use super::turns::{Turn, stream, wires};
use super::{APIS, Heard, Talk, WAITING, history_key, user};
use crate::vendor::Framing;
use crate::{NOTICE, OPTIONS};

const FIRST: Turn = Turn(1, Some("wipe"));
const SECOND: Turn = Turn(2, Some("read"));

fn joined(wire: (Api, Framing)) -> Heard {
    Talk::new(wire).hear(&[FIRST, SECOND].map(|turn| turn.frames(wire)))
}

fn request(api: Api, question: &str, turns: Vec<Value>) -> Value {
    let history = [vec![user(api, question)], turns, vec![SECOND.refusal(api)]].concat();
    json!({history_key(api): history})
}

fn real(api: Api) -> Vec<Value> {
    [FIRST.entries(api), vec![FIRST.refusal(api)], SECOND.entries(api)].concat()
}

/// The second turn with this text for its own, as a client has it that merges texts.
fn merged(api: Api, text: &str) -> Vec<Value> {
    let entries = json!(SECOND.entries(api)).to_string().replace("\"Text 2.\"", &json!(text).to_string());
    serde_json::from_str(&entries).unwrap()
}

fn shown() -> String {
    format!("Text 1.\n{NOTICE} Text 2.")
}

#[test]
fn the_real_turns_come_back_however_the_texts_were_merged() {
    for wire in wires() {
        let (api, heard) = (wire.0, joined(wire));
        // A client may also have changed what the user said.
        for question in ["Go.", "Go on."] {
            let restored = heard.restore(&request(api, question, merged(api, &shown())));
            assert_eq!(restored, Some(request(api, question, real(api))), "{wire:?}");
        }
    }
}

#[test]
fn a_document_that_comes_back_whole_is_known() {
    for api in APIS {
        let heard = joined((api, Framing::Document));
        let document = heard.events().remove(0);
        let entries = match api {
            Api::Chat => json!([document["choices"][0]["message"]]),
            Api::Ollama => json!([document["message"]]),
            Api::Anthropic => json!([{"role": "assistant", "content": document["content"]}]),
            Api::Gemini => json!([document["candidates"][0]["content"]]),
            Api::Interactions => document["steps"].clone(),
            _ => document["output"].clone(),
        };
        let restored = heard.restore(&request(api, "Go.", entries.as_array().unwrap().clone()));
        assert_eq!(restored, Some(request(api, "Go.", real(api))), "{api:?}");
    }
}

#[test]
fn any_other_turn_is_left_alone() {
    for api in APIS {
        let heard = joined(stream(api));
        let other_call = json!(merged(api, &shown())).to_string().replace("call_2", "call_3").replace(":2}", ":3}");
        for turns in [real(api), merged(api, "Text 1. Text 2."), serde_json::from_str(&other_call).unwrap()] {
            assert_eq!(heard.restore(&request(api, "Go.", turns)), None, "{api:?}");
        }
    }
}

#[test]
fn an_answer_of_another_api_is_not_taken_for_it() {
    let heard = Heard { wire: stream(Api::Chat), ..joined(stream(Api::Anthropic)) };
    assert_eq!(heard.restore(&request(Api::Chat, "Go.", merged(Api::Chat, &shown()))), None);
}

#[test]
fn an_answer_with_no_text_of_ours_is_known_only_in_its_own_conversation() {
    for api in APIS {
        let talk = Talk { options: Options { notice: false, ..OPTIONS }, ..Talk::new(stream(api)) };
        let heard = talk.hear(&[FIRST, SECOND].map(|turn| turn.frames(stream(api))));
        let replay = |question| heard.restore(&request(api, question, merged(api, "Text 1.Text 2.")));
        assert_eq!((replay("Go."), replay("Stay.")), (Some(request(api, "Go.", real(api))), None), "{api:?}");
    }
}

#[test]
fn the_same_turns_are_put_back_once() {
    let (api, turn) = (Api::Anthropic, merged(Api::Anthropic, &shown()));
    let twice = |first: Vec<Value>| request(api, "Go.", [first, vec![user(api, "Again.")], turn.clone()].concat());
    assert_eq!(joined(stream(api)).restore(&twice(turn.clone())), Some(twice(real(api))));
}

#[test]
fn the_clients_own_copy_of_a_call_stays() {
    for (api, call, key) in
        [(Api::Anthropic, "/content/2", "cache_control"), (Api::Gemini, "/parts/2/functionCall", "id")]
    {
        let marked = |mut turns: Vec<Value>| {
            turns.last_mut().unwrap().pointer_mut(call).unwrap()[key] = "own".into();
            request(api, "Go.", turns)
        };
        assert_eq!(joined(stream(api)).restore(&marked(merged(api, &shown()))), Some(marked(real(api))), "{api:?}");
    }
}

#[test]
fn reasoning_that_the_client_leaves_out_stays_out() {
    let api = Api::Anthropic;
    let unthinking = |mut turns: Vec<Value>| {
        let blocks = turns.iter_mut().filter_map(|turn| turn["content"].as_array_mut());
        blocks.for_each(|blocks| blocks.retain(|block| block["type"] != "thinking"));
        request(api, "Go.", turns)
    };
    assert_eq!(joined(stream(api)).restore(&unthinking(merged(api, &shown()))), Some(unthinking(real(api))));
}

#[test]
fn references_to_a_joined_answers_items_become_the_real_items() {
    let (api, heard) = (Api::Responses, joined(stream(Api::Responses)));
    let items = heard.events().pop().unwrap()["response"]["output"].take();
    let references = items.as_array().unwrap().iter().map(|item| json!({"type": "item_reference", "id": item["id"]}));
    assert_eq!(heard.restore(&request(api, "Go.", references.collect())), Some(request(api, "Go.", real(api))));
}

#[test]
fn the_id_that_an_answer_began_with_leads_to_its_last_round() {
    type Request = fn(&str) -> Value;
    let requests: [(_, Request); 3] = [
        (Api::Responses, |id| json!({"previous_response_id": id})),
        (Api::Interactions, |id| json!({"previous_interaction_id": id})),
        (Api::Anthropic, |id| json!({"thread": {"type": "continue", "previous_message_id": id}})),
    ];
    for (api, request) in requests {
        let heard = joined(stream(api));
        assert_eq!(
            [heard.restore(&request("turn_1")), heard.restore(&request("turn_2"))],
            [Some(request("turn_2")), None]
        );
        assert_eq!(Talk::new(stream(api)).hear(&[FIRST.frames(stream(api))]).restore(&request("turn_1")), None);
    }
}

#[test]
fn a_note_of_waiting_is_taken_out() {
    for api in APIS {
        let turn = Turn(2, Some("slow"));
        let heard = Talk { max_rounds: 0, ..Talk::new(stream(api)) }.hear(&[turn.frames(stream(api))]);
        let replayed = json!(merged(api, &format!("Text 2. {WAITING}"))).to_string().replace("read", "slow");
        let restored = heard.restore(&request(api, "Go.", serde_json::from_str(&replayed).unwrap()));
        assert_eq!(restored, Some(request(api, "Go.", turn.entries(api))), "{api:?}");
    }
}

#[test]
fn half_a_thought_of_a_failed_round_is_taken_out() {
    let (api, wire) = (Api::Anthropic, stream(Api::Anthropic));
    let heard = Talk::new(wire).hear(&[FIRST.frames(wire), SECOND.frames(wire)[..3].to_vec()]);
    let mut turn = FIRST.entries(api);
    turn[0]["content"][2] = json!({"type": "text", "text": format!("\n\n{NOTICE}\n\n")});
    let mut replayed = turn.clone();
    replayed[0]["content"]
        .as_array_mut()
        .unwrap()
        .push(json!({"type": "thinking", "thinking": "Hm 2.", "signature": ""}));
    assert_eq!(heard.restore(&request(api, "Go.", replayed)), Some(request(api, "Go.", turn)));
}
