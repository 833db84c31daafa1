//! The joined answer: its text, counts, ids and ending.

use serde_json::{Value, json};
use toolgate_wire::model::join::{Joiner, Next};
use toolgate_wire::model::{Api, FilterError, Options};

use super::turns::{Turn, frames, stream, wires};
use super::{APIS, Heard, Talk, WAITING, plan};
use crate::vendor::{Framing, finish};
use crate::{NOTICE, OPTIONS, policy};

const WIPE: Option<&str> = Some("wipe");

/// Gemini's calls and Ollama's have no ids here, which the strict client wants.
fn text(heard: &Heard) -> String {
    let without_calls = heard.events().into_iter().map(|mut event| {
        for list in ["/candidates/0/content/parts", "/message/tool_calls"] {
            let parts = event.pointer_mut(list).and_then(Value::as_array_mut);
            parts
                .into_iter()
                .for_each(|parts| parts.retain(|part| part["text"].is_string() && part["thought"] != true));
        }
        event.to_string().into_bytes()
    });
    assert_eq!(heard.result, Ok(()));
    crate::client::read((heard.wire.0, Framing::Socket), &without_calls.collect::<Vec<_>>()).text
}

fn last_number(heard: &Heard, keys: &[&str]) -> Option<u64> {
    let holders = ["", "/usage", "/usageMetadata", "/response/usage", "/interaction/usage"];
    let find =
        |event: &Value| holders.iter().find_map(|at| keys.iter().find_map(|key| event.pointer(at)?[key].as_u64()));
    heard.events().iter().rev().find_map(find)
}

fn counts(heard: &Heard) -> [Option<u64>; 3] {
    [
        &["prompt_tokens", "input_tokens", "promptTokenCount", "total_input_tokens", "prompt_eval_count"][..],
        &["completion_tokens", "output_tokens", "candidatesTokenCount", "total_output_tokens", "eval_count"],
        &["total_tokens", "totalTokenCount"],
    ]
    .map(|keys| last_number(heard, keys))
}

#[test]
fn notices_stand_between_blank_lines_and_the_output_is_summed() {
    for wire in wires() {
        let heard =
            Talk::new(wire).hear(&[Turn(1, WIPE), Turn(2, WIPE), Turn(4, Some("read"))].map(|turn| turn.frames(wire)));
        assert_eq!(text(&heard), format!("Text 1.\n\n{NOTICE}\n\nText 2.\n\n{NOTICE}\n\nText 4."), "{wire:?}");
        let total = (!matches!(wire.0, Api::Anthropic | Api::Ollama)).then_some(407);
        assert_eq!(counts(&heard), [Some(400), Some(7), total], "{wire:?}");
    }
}

#[test]
fn a_model_that_insists_gets_the_last_notice_as_its_ending() {
    for wire in wires() {
        let heard = Talk { max_rounds: 2, ..Talk::new(wire) }.hear(&[1, 2, 3, 4].map(|n| Turn(n, WIPE).frames(wire)));
        assert_eq!(heard.further.len(), 2, "{wire:?}");
        assert!(text(&heard).ends_with(&format!("{NOTICE}\n\nText 3.\n\n{NOTICE}")), "{wire:?}");
        assert_eq!(heard.read().finish, finish(wire.0, false), "{wire:?}");
    }
}

#[test]
fn a_further_request_that_fails_ends_the_answer_as_the_round_before() {
    for wire in wires() {
        let error = json!({"type": "error", "event_type": "error", "error": {"message": "Overloaded"}});
        let first = Turn(1, WIPE).frames(wire);
        let other_format = Turn(2, None).frames(if wire.1 == Framing::Document {
            stream(Api::Chat)
        } else {
            (Api::Chat, Framing::Document)
        });
        let no_answer = frames(wire.1, &[json!({"detail": "Overloaded"})]);
        let no_answer = (wire.1 == Framing::Document).then_some(no_answer);
        for second in [None, Some(frames(wire.1, &[error])), Some(Vec::new()), Some(other_format), no_answer] {
            let heard = Talk::new(wire).hear(&Vec::from_iter([first.clone()].into_iter().chain(second)));
            assert_eq!(text(&heard).trim_end(), format!("Text 1.\n\n{NOTICE}"), "{wire:?}");
            assert_eq!(heard.read().finish, finish(wire.0, false), "{wire:?}");
            assert_eq!(counts(&heard)[1], Some(1), "{wire:?}");
            assert!(!json!(heard.events()).to_string().contains("Overloaded"), "{wire:?}");
        }
    }
}

#[test]
fn a_round_that_breaks_off_keeps_its_text_and_has_its_slot_closed() {
    let wire = stream(Api::Responses);
    let mut second = Turn(2, None).frames(wire);
    second.truncate(second.len() - 2);
    let events = Talk::new(wire).hear(&[Turn(1, WIPE).frames(wire), second]).events();
    let [.., stop, end] = &events[..] else { panic!() };
    assert_eq!((&stop["output_index"], &stop["item"]["content"][0]["text"]), (&json!(4), &json!("Text 2.")));
    assert_eq!((&end["response"]["id"], &end["response"]["output"][4]), (&json!("turn_1"), &stop["item"]));
}

#[test]
fn a_round_that_breaks_off_after_an_allowed_call_is_an_error() {
    let wire = stream(Api::Anthropic);
    let mut second = Turn(2, Some("read")).events(wire.0);
    second.truncate(second.len() - 2);
    second.push(json!({"type": "content_block_start", "index": 3, "content_block": {"type": "tool_use", "name": "x"}}));
    let heard = Talk::new(wire).hear(&[Turn(1, WIPE).frames(wire), frames(wire.1, &second)]);
    assert_eq!(heard.result, Err(FilterError::Cut));
    assert!(heard.events().iter().all(|event| event["type"] != "message_delta"));
}

#[test]
fn a_response_opens_once_counts_on_and_ends_with_its_own_id_and_every_item() {
    let wire = stream(Api::Responses);
    let talk = Talk { keep_alive: true, ..Talk::new(wire) };
    let events = talk.hear(&[Turn(1, WIPE), Turn(2, Some("slow"))].map(|turn| turn.frames(wire))).events();
    let of_type =
        |kind: &str| Vec::from_iter(events.iter().filter(|event| event["type"] == format!("response.{kind}")));
    assert_eq!(["created", "in_progress", "completed"].map(|kind| of_type(kind).len()), [1, 1, 1]);
    let numbers = events
        .iter()
        .filter(|event| event["type"] != "keepalive")
        .map(|event| event["sequence_number"].as_u64().unwrap());
    assert!(numbers.is_sorted_by(|one, next| one < next));
    let (response, done) = (&events.last().unwrap()["response"], of_type("output_item.done"));
    assert_eq!((&response["id"], done.len()), (&json!("turn_1"), 7));
    assert_eq!(response["output"], Value::from_iter(done.iter().map(|event| event["item"].clone())));
}

#[test]
fn items_keep_apart_where_a_server_gives_each_round_the_same_ids() {
    let wire = stream(Api::Responses);
    let events = Talk::new(wire).hear(&vec![Turn(1, WIPE).frames(wire); 4]).events();
    let done = events.iter().filter(|event| event["type"] == "response.output_item.done");
    let ids = Vec::from_iter(done.map(|event| event["item"]["id"].as_str().unwrap()));
    let listed = events.last().unwrap()["response"]["output"].as_array().unwrap().iter().map(|item| &item["id"]);
    assert_eq!(Vec::from_iter(listed), ids);
    assert_eq!(std::collections::HashSet::<_>::from_iter(&ids).len(), 12);
}

#[test]
fn a_chat_has_one_id_one_role_and_one_done() {
    let wire = stream(Api::Chat);
    let heard = Talk::new(wire).hear(&[Turn(1, WIPE), Turn(2, Some("read"))].map(|turn| turn.frames(wire)));
    let body = String::from_utf8(heard.frames.concat()).unwrap();
    assert_eq!(["turn_2", "assistant", "[DONE]", "total_tokens"].map(|word| body.matches(word).count()), [0, 1, 1, 1]);
    assert!(body.ends_with("data: [DONE]\n\n"));
}

#[test]
fn calls_in_a_later_opening_get_slots_of_their_own() {
    let wire = stream(Api::Anthropic);
    let second = [
        json!({"type": "message_start", "message": Turn(2, Some("read")).document(wire.0)}),
        json!({"type": "message_delta", "delta": {}, "usage": {"output_tokens": 2}}),
        json!({"type": "message_stop"}),
    ];
    let read = Talk::new(wire).hear(&[Turn(1, WIPE).frames(wire), frames(wire.1, &second)]).read();
    assert_eq!((read.calls.len(), read.finish.as_str()), (1, "tool_use"));
}

fn asking_for_json(wire: (Api, Framing)) -> Talk {
    let format = json!({"type": "json_schema", "schema": {}});
    Talk::new(wire).with(match wire.0 {
        Api::Chat => json!({"response_format": {"type": "json_object"}}),
        Api::Responses => json!({"text": {"format": format}}),
        Api::Anthropic => json!({"output_config": {"format": format}}),
        Api::Gemini => json!({"generation_config": {"response_mime_type": "application/json"}}),
        Api::Interactions => json!({"response_format": {"type": "text", "mime_type": "application/json"}}),
        _ => json!({"format": "json"}),
    })
}

#[test]
fn where_json_is_asked_for_only_the_model_gets_the_notice_unless_the_answer_ends_there() {
    for wire in wires() {
        let talk = asking_for_json(wire);
        let heard = talk.hear(&[Turn(1, WIPE), Turn(2, Some("slow"))].map(|turn| turn.frames(wire)));
        assert_eq!(text(&heard), if wire.1 == Framing::Document { "Text 2." } else { "Text 1.Text 2." }, "{wire:?}");
        assert!(heard.further[0].to_string().contains(NOTICE), "{wire:?}");

        assert_eq!(text(&talk.hear(&[Turn(1, WIPE).frames(wire)])), format!("Text 1.\n\n{NOTICE}"), "{wire:?}");
        let heard = Talk { max_rounds: 1, ..talk }.hear(&[1, 2].map(|n| Turn(n, WIPE).frames(wire)));
        assert_eq!(text(&heard).split_once("Text 2.").unwrap().1, format!("\n\n{NOTICE}"), "{wire:?}");
    }
}

#[test]
fn a_stream_says_what_waits_also_where_it_cannot_carry_on() {
    for wire in wires() {
        let heard = Talk { max_rounds: 0, ..Talk::new(wire) }.hear(&[Turn(1, Some("slow")).frames(wire)]);
        let note = if wire.1 == Framing::Document { String::new() } else { format!("\n\n{WAITING}\n\n") };
        assert_eq!(text(&heard), format!("Text 1.{note}"), "{wire:?}");
    }
}

#[test]
fn a_lone_ollama_answer_stays_one_value_when_it_ends_in_a_line_break() {
    let rounds = [Turn(1, WIPE), Turn(2, None)].map(|turn| frames(Framing::Lines, &[turn.document(Api::Ollama)]));
    let talk = Talk { keep_alive: true, ..Talk::new((Api::Ollama, Framing::Document)) };
    assert_eq!(text(&talk.with(json!({"stream": false})).hear(&rounds)), format!("Text 1.\n\n{NOTICE}\n\nText 2."));
}

#[test]
fn text_is_sent_as_it_comes_and_keep_alives_cover_the_wait() {
    for api in APIS {
        let (wire, mut joiner, mut out) = (stream(api), Joiner::for_body(api, OPTIONS), Vec::<u8>::new());
        joiner.expect(plan(api, &Talk::new(wire).request, 1));
        for turn in [Turn(1, WIPE), Turn(2, Some("read"))] {
            let mut frames = turn.frames(wire).into_iter();
            let (word, mut pushed) = (format!("Text {}.", turn.0), String::new());
            loop {
                match joiner.poll(&mut out).unwrap() {
                    Next::NeedInput => {
                        assert_eq!(String::from_utf8_lossy(&out).contains(&word), pushed.contains(&word), "{api:?}");
                        let frame = frames.next();
                        pushed.extend(frame.iter().map(|frame| String::from_utf8_lossy(frame)));
                        match frame {
                            Some(frame) => joiner.push(&frame),
                            None => joiner.end(),
                        }
                    }
                    Next::Judge(call) => joiner.resolve(policy(&call), true),
                    Next::Further(_) | Next::Abandoned | Next::Done => break,
                }
            }
            assert!(String::from_utf8_lossy(&out).contains(NOTICE), "{api:?}");
            let before = out.len();
            joiner.keep_alive(&mut out);
            assert_eq!(out.len() > before, turn.0 == 1, "{api:?}");
        }
    }
}

#[test]
fn the_request_counts_as_memory_until_it_is_shed_or_a_call_passes() {
    let wire = stream(Api::Chat);
    let request = Talk::new(wire).with(json!({"user": "x".repeat(100_000)})).request;
    for sheds in [false, true] {
        let (mut joiner, mut out) = (Joiner::for_body(wire.0, OPTIONS), Vec::<u8>::new());
        joiner.expect(plan(wire.0, &request, 3));
        joiner.push(&Turn(1, if sheds { WIPE } else { Some("read") }).frames(wire).concat());
        joiner.end();
        let Ok(Next::Judge(call)) = joiner.poll(&mut out) else { panic!() };
        assert!(joiner.kept() > 100_000);
        if sheds {
            joiner.shed();
        }
        joiner.resolve(policy(&call), true);
        assert_eq!(joiner.poll(&mut out), Ok(Next::Done));
        assert!(joiner.kept() < 10_000);
    }
    assert_eq!(plan(wire.0, &request, 0).unwrap().memory(), 0);
}

#[test]
fn a_round_that_is_too_long_to_keep_or_has_a_malformed_call_ends_as_the_filter_ends_it() {
    let wire = stream(Api::Chat);
    let talk = Talk { options: Options { max_held: 500, ..OPTIONS }, ..Talk::new(wire) };
    let whole = Turn(1, WIPE).frames(wire);
    let broken = vec![String::from_utf8(whole.concat()).unwrap().replace(r#":1}""#, r#":1""#).into()];
    for heard in [talk.hear(&[whole]), Talk::new(wire).hear(&[broken])] {
        assert_eq!((heard.further.len(), text(&heard)), (0, format!("Text 1.\n\n{NOTICE}")));
    }
}
