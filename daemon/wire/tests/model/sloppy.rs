//! Streams that break an API's rules in ways that its SDKs accept. `tests/interop` holds many more to the SDKs.

use serde_json::{Value, json};
use toolgate_wire::model::{AnswerFilter, Api, FilterError, Step};

use crate::vendor::{self, Piece, SSE, WIRES, call, chunk};
use crate::{OPTIONS, Run, client, run, sse};

const DONE: &str = "data: [DONE]\n\n";

/// The client's calls, which must be the judged ones.
fn calls(api: Api, run: &Run) -> Vec<Value> {
    assert_eq!(run.result, Ok(()));
    let mut read = Vec::new();
    for piece in client::read((api, SSE), &run.frames).calls {
        let Piece::Call { name, arguments, .. } = piece else { continue };
        read.push(json!({name: arguments}));
    }
    assert_eq!(read, Vec::from_iter(run.judged.iter().map(|call| json!({&call.name: call.arguments}))));
    read
}

fn entry(index: i8, name: Option<&str>, arguments: &str, finish: Option<&str>) -> Value {
    let function = json!({"name": name, "arguments": arguments});
    chunk(json!({"tool_calls": [{"index": index, "id": name.map(|_| "a"), "function": function}]}), finish)
}

#[test]
fn a_chat_call_needs_no_finish_reason() {
    let whole = sse(&[entry(0, Some("read"), r#"{"path":"a.txt"}"#, None)]);
    assert_eq!(calls(Api::Chat, &run(Api::Chat, whole)), [json!({"read": {"path": "a.txt"}})]);

    let empty = sse(&[entry(0, Some("read"), "", None), json!({"choices": [], "usage": {}})]);
    let said = run(Api::Chat, format!("{empty}{DONE}"));
    assert!(said.text().ends_with(&format!("\"usage\":{{}}}}\n\n{DONE}")), "{}", said.text());
    assert!(said.text().contains(r#"{"name":"read","arguments":""}"#) && said.judged[0].arguments == json!({}));
    assert_eq!(run(Api::Chat, empty).result, Err(FilterError::Cut));
}

#[test]
fn chat_pieces_join_whatever_their_labels() {
    let (name, finish) = (Some("read"), Some("tool_calls"));
    let [first, second] = [r#"{"path": "${a}"#, r#"{b}"}"#];
    for pieces in [
        [entry(0, name, first, None), entry(0, name, second, finish)],
        [entry(-1, name, first, None), entry(-1, None, second, finish)],
        [entry(0, name, first, None), entry(-1, None, second, finish)],
        [entry(0, None, first, None), entry(0, name, second, finish)],
        [entry(0, name, first, finish), entry(0, None, second, finish)],
        [entry(0, name, first, finish), entry(0, None, second, None)],
    ] {
        let run = run(Api::Chat, sse(&pieces) + DONE);
        assert_eq!(calls(Api::Chat, &run), [json!({"read": {"path": "${a}{b}"}})], "{pieces:?}");
        assert!(run.text().find(r#""finish_reason":"tool_calls""#) > run.text().find("read"), "{pieces:?}");
    }
}

#[test]
fn a_chat_call_keeps_its_type_and_other_fields() {
    let function = json!({"name": "read", "arguments": "{}", "signature": "c2ln"});
    let call = json!({"index": 0, "id": "a", "type": "builtin_function", "function": function, "extra": 1});
    let run = run(Api::Chat, sse(&[chunk(json!({"tool_calls": [call]}), Some("tool_calls"))]));
    assert_eq!(client::events(SSE, &run.frames)[0]["choices"][0]["delta"]["tool_calls"], json!([call]));
}

#[test]
fn pieces_count_after_their_slots_stop() {
    for api in [Api::Anthropic, Api::Interactions] {
        let mut events = vendor::events(api, &[call("a", "read")], 5);
        let stop = events.remove(events.len() - 2);
        events.insert(2, stop);
        assert_eq!(calls(api, &run(api, sse(&events))), [json!({"read": {"path": "/read"}})], "{api:?}");
    }
}

#[test]
fn a_piece_that_fits_nowhere_is_an_error() {
    let mut anthropic = vendor::events(Api::Anthropic, &[call("a", "read")], 99);
    anthropic.insert(4, anthropic[2].clone());
    let mut startless = vendor::events(Api::Interactions, &[call("a", "read")], 99);
    startless.truncate(3);
    startless.remove(1);
    let chat = [entry(0, Some("read"), "{}", Some("tool_calls")), entry(0, None, "x", None)];
    for (api, events) in [(Api::Anthropic, &anthropic[..]), (Api::Interactions, &startless), (Api::Chat, &chat)] {
        assert!(matches!(run(api, sse(events)).result, Err(FilterError::Unreadable(_))), "{api:?}");
    }
}

#[test]
fn anthropic_indexes_become_places() {
    for number in [|place| place + 1, |_| 0] as [fn(u64) -> u64; 2] {
        let mut events =
            vendor::events(Api::Anthropic, &[call("a", "read"), Piece::Text("And".into()), call("b", "list")], 5);
        for index in events.iter_mut().filter_map(|event| event.get_mut("index")) {
            *index = number(index.as_u64().unwrap()).into();
        }
        let expected = [json!({"read": {"path": "/read"}}), json!({"list": {"path": "/list"}})];
        assert_eq!(calls(Api::Anthropic, &run(Api::Anthropic, sse(&events))), expected);
    }
}

#[test]
fn responses_items_need_no_index_or_id() {
    let event = |kind: &str, key: &str, value: &Value| json!({"type": format!("response.{kind}"), key: value});
    let function =
        |id: &str, arguments: &str| json!({"type": "function_call", "call_id": id, "name": id, "arguments": arguments});
    for first in [function("list", "{}"), json!({"type": "reasoning", "summary": []})] {
        let items = [first, function("read", r#"{"path":"a.txt"}"#)];
        let mut events = Vec::new();
        for item in &items {
            events.push(event(
                "output_item.added",
                "item",
                &item["name"].as_str().map_or(item.clone(), |id| function(id, "")),
            ));
            events.extend(item.get("arguments").map(|text| event("function_call_arguments.delta", "delta", text)));
        }
        events.extend(items.iter().map(|item| event("output_item.done", "item", item)));
        let sorted = |mut events: Vec<Value>| {
            events.sort_by_key(|event| event["type"].to_string());
            events
        };
        assert_eq!(sorted(client::events(SSE, &run(Api::Responses, sse(&events)).frames)), sorted(events));
    }
}

#[test]
fn white_space_before_a_json_answer_goes_at_once() {
    for wire in WIRES.into_iter().filter(|wire| wire.1 == vendor::Framing::Document) {
        let (mut filter, mut out) = (AnswerFilter::for_body(wire.0, OPTIONS), Vec::<u8>::new());
        for space in ["\n", " ", "\r\n"] {
            filter.push(space.as_bytes());
            assert_eq!(
                (filter.poll(&mut out), out.ends_with(space.as_bytes())),
                (Ok(Step::NeedInput), true),
                "{wire:?}"
            );
        }
        let rest = crate::drive(filter, &vendor::answer(wire, &[call("a", "wipe"), call("b", "read")], 9), false);
        assert_eq!(client::read(wire, &rest.frames).calls, [call("b", "read")], "{wire:?}");
    }
}
