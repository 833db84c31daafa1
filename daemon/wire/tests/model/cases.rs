//! What real servers send, and what real clients need.

use serde_json::{Value, json};
use toolgate_wire::Verdict;
use toolgate_wire::model::{AnswerFilter, Api, FilterError, Options, Step};

use crate::vendor::{self, Framing, Piece, SSE, WIRES, call, chunk};
use crate::{NOTICE, OPTIONS, client, drive, run, sse};

fn streams() -> impl Iterator<Item = (Api, Framing)> {
    WIRES.into_iter().filter(|wire| !matches!(wire.1, Framing::Document | Framing::Socket))
}

#[test]
fn text_flows_at_once() {
    for wire in streams() {
        let (mut filter, mut out) = (AnswerFilter::for_body(wire.0, OPTIONS), Vec::<u8>::new());
        let frames = vendor::answer(wire, &[Piece::Text("One, two.".into())], 3);
        for sent in 1..frames.len() {
            filter.push(&frames[sent - 1]);
            assert_eq!(filter.poll(&mut out), Ok(Step::NeedInput));
            assert_eq!(out, frames[..sent].concat(), "{wire:?}");
        }
    }
}

#[test]
fn a_held_call_keeps_the_stream_alive_and_a_failure_is_an_event() {
    for wire in streams() {
        let (mut filter, mut out) = (AnswerFilter::for_body(wire.0, OPTIONS), Vec::<u8>::new());
        filter.push(&vendor::answer(wire, &[call("a", "read")], 3).concat());
        assert!(matches!(filter.poll(&mut out), Ok(Step::Judge(_))) && filter.held() > 0);
        let sent = out.len();
        filter.keep_alive(&mut out);
        assert!(out.len() > sent, "{wire:?}");
        filter.fail("it broke", &mut out);
        out.extend((wire.1 == Framing::Array).then_some(b']'));
        assert!(client::events(wire.1, &[out]).last().unwrap().to_string().contains("it broke"), "{wire:?}");
    }
}

#[test]
fn a_call_counts_as_held_while_it_waits_for_its_verdict() {
    let large = Piece::Call { id: "a".into(), name: "read".into(), arguments: json!({"path": "p".repeat(50_000)}) };
    for wire in WIRES {
        let mut filter = match wire.1 {
            Framing::Socket => AnswerFilter::for_websocket(wire.0, OPTIONS),
            _ => AnswerFilter::for_body(wire.0, OPTIONS),
        };
        vendor::answer(wire, std::slice::from_ref(&large), 1000).iter().for_each(|frame| filter.push(frame));
        filter.end();
        assert!(matches!(filter.poll(&mut Vec::<u8>::new()), Ok(Step::Judge(_))), "{wire:?}");
        assert!(filter.held() >= 50_000 && filter.memory() >= 300_000, "{wire:?}");
    }
}

#[test]
fn a_stream_that_ends_inside_a_call_is_cut() {
    for wire in streams().filter(|wire| !matches!(wire.0, Api::Gemini | Api::Ollama)) {
        let frames = vendor::answer(wire, &[call("a", "read")], 4);
        let run = run(wire.0, frames[..3].concat());
        assert_eq!((run.bytes(), run.result), (frames[0].clone(), Err(FilterError::Cut)), "{wire:?}");
    }
    let half = sse(&vendor::events(Api::Chat, &[call("a", "read")], 4)[..3]) + "data: [DONE]\n\n";
    assert_eq!(run(Api::Chat, half).result, Err(FilterError::Cut));
}

#[test]
fn a_call_past_the_limit_is_refused() {
    let big = Piece::Call { id: "a".into(), name: "read".into(), arguments: json!({"text": "x".repeat(5000)}) };
    for wire in WIRES.into_iter().filter(|wire| wire.1 != Framing::Socket) {
        let filter = AnswerFilter::for_body(wire.0, Options { max_held: 4000, ..OPTIONS });
        let run = drive(filter, &vendor::answer(wire, std::slice::from_ref(&big), 100), false);
        assert_eq!(run.result, Err(FilterError::TooLarge { limit: 4000 }), "{wire:?}");
    }
}

#[test]
fn other_sites_pass_byte_for_byte() {
    let bodies: [&[u8]; 9] = [
        b"",
        b"<html>\n<p>Use tool_calls, a \"function_call\" or tool_use.\n\n</html>",
        b"0:\"Hello\"\n9:{\"toolCallId\":\"a\"}\n",
        b"\xEF\xBB\xBF {\"a\": 1, \"a\": NaN}",
        b"{\"error\": {\"message\": \"tool_calls, tool_use or function_call\", \"type\": 1}, \"index\": \"a\"}\n",
        b"[1, {\"a\": \"}\"}, 2] ",
        b": hi\n\nevent: note\ndata: tool_use and tool_calls\n\ndata: {\"index\": -1, \"content\": 5}\n\ndata: cut",
        b"{\"a\":1}\n{\"a\":2}\n",
        b"\x89PNG\r\n\x1a\n\0\0",
    ];
    for (api, _) in WIRES {
        for body in bodies {
            let run = drive(AnswerFilter::for_body(api, OPTIONS), &body.chunks(1).collect::<Vec<_>>(), true);
            assert_eq!((run.bytes(), run.result), (body.to_vec(), Ok(())), "{api:?} {}", body.escape_ascii());
        }
    }
}

fn chat(deltas: &[Value], finish: &str) -> crate::Run {
    let mut chunks: Vec<_> = deltas.iter().map(|delta| chunk(delta.clone(), None)).collect();
    chunks.push(chunk(json!({}), Some(finish)));
    run(Api::Chat, sse(&chunks))
}

#[test]
fn chat_indexes_may_be_missing_reused_or_repeated() {
    let whole = |id: &str, name: &str, index: Value| json!({"index": index, "id": id, "function": {"name": name, "arguments": {"path": format!("/{name}")}}});
    let piece = |name: &str, arguments: &str| json!({"index": 1, "id": "b", "function": {"name": name, "arguments": arguments}});
    for entries in [
        vec![whole("a", "wipe", json!(0)), whole("b", "read", json!(0))],
        vec![whole("b", "read", Value::Null), whole("a", "wipe", Value::Null)],
        vec![piece("re", ""), whole("a", "wipe", json!(0)), piece("ad", "{\"path\":"), piece("read", "\"/read\"}")],
    ] {
        let apart: Vec<_> = entries.iter().map(|entry| json!({"tool_calls": [entry]})).collect();
        for run in [chat(&apart, "tool_calls"), chat(&[json!({"tool_calls": entries})], "tool_calls")] {
            let read = client::read((Api::Chat, SSE), &run.frames);
            assert_eq!(
                (read.calls, read.finish.as_str(), run.judged.len()),
                (vec![call("b", "read")], "tool_calls", 2)
            );
        }
    }
    let stray = json!({"function": {"arguments": "x"}});
    let ambiguous = json!({"tool_calls": [whole("a", "wipe", json!(0)), whole("b", "read", json!(1)), stray]});
    assert!(matches!(chat(&[ambiguous], "tool_calls").result, Err(FilterError::Unreadable(_))));
}

#[test]
fn chat_choices_end_apart_with_legacy_and_custom_calls() {
    let choice = |index: u8, delta: Value, finish: Value| json!({"choices": [{"index": index, "delta": delta, "finish_reason": finish}]});
    let custom =
        |input: &str| json!({"tool_calls": [{"index": 0, "id": "a", "custom": {"name": "exec", "input": input}}]});
    let run = run(
        Api::Chat,
        sse(&[
            choice(0, json!({"role": "assistant", "function_call": {"name": "wipe", "arguments": ""}}), Value::Null),
            choice(1, custom("ls {"), Value::Null),
            choice(0, json!({"function_call": {"arguments": "{}"}}), json!("function_call")),
            choice(1, custom("a,b}"), json!("tool_calls")),
        ]),
    );
    let exec = json!({"index": 0, "id": "a", "type": "custom", "custom": {"name": "exec", "input": "ls {a,b}"}});
    assert_eq!(
        client::events(SSE, &run.frames),
        [
            choice(0, json!({"role": "assistant"}), Value::Null),
            choice(0, json!({"content": NOTICE}), Value::Null),
            choice(0, json!({}), json!("stop")),
            choice(1, json!({"tool_calls": [exec]}), Value::Null),
            choice(1, json!({}), json!("tool_calls")),
        ]
    );
    assert_eq!(run.judged[1].arguments, "ls {a,b}");
}

#[test]
fn a_call_that_ran_out_of_tokens_is_removed_and_the_reason_stays() {
    for arguments in ["", "{\"pa"] {
        let run = chat(
            &[json!({"tool_calls": [{"id": "a", "function": {"name": "read", "arguments": arguments}}]})],
            "length",
        );
        let read = client::read((Api::Chat, SSE), &run.frames);
        assert_eq!((read.calls, read.finish.as_str()), (vec![], "length"));
        assert!(read.text.starts_with("Toolgate removed a call to \"read\""));
    }
}

#[test]
fn anthropic_thinking_and_hosted_blocks_are_untouched() {
    let block = |index: u8, block: Value, delta: Value| {
        sse(&[
            json!({"type": "content_block_start", "index": index, "content_block": block}),
            json!({"type": "content_block_delta", "index": index, "delta": delta}),
            json!({"type": "content_block_stop", "index": index}),
        ])
        .replace(',', ", ")
    };
    let input = json!({"type": "input_json_delta", "partial_json": "{}"});
    let thinking = block(0, json!({"type": "thinking"}), json!({"type": "signature_delta", "signature": "c2ln"}));
    let wipe = block(1, json!({"type": "tool_use", "id": "a", "name": "wipe"}), input.clone());
    let search = block(2, json!({"type": "server_tool_use", "id": "b", "name": "web_search"}), input);
    let out = run(Api::Anthropic, format!("{thinking}{wipe}{search}")).text();
    assert!(out.starts_with(&thinking) && out.ends_with(&search) && !out.contains("wipe"), "{out}");
}

#[test]
fn interleaved_slots_come_out_in_order() {
    for api in [Api::Anthropic, Api::Responses, Api::Interactions] {
        let pieces = [call("a", "read"), Piece::Text("between".into()), call("b", "wipe"), call("c", "read")];
        let mut events = vendor::events(api, &pieces, 5);
        let is_start = |event: &Value| {
            ["block_start", "item.added", "step.start"].iter().any(|word| event.to_string().contains(word))
        };
        events[1..].sort_by_key(|event| !is_start(event));
        for notice in [true, false] {
            let run = drive(AnswerFilter::for_body(api, Options { notice, ..OPTIONS }), &[sse(&events)], false);
            assert_eq!(client::read((api, SSE), &run.frames).calls, [call("a", "read"), call("c", "read")]);
        }
    }
}

#[test]
fn a_responses_call_goes_from_every_place_and_counts_once() {
    let item = json!({"type": "function_call", "call_id": "a", "name": "wipe", "arguments": "{}"});
    let done = json!({"type": "response.output_item.done", "item": item});
    let end = |output: Value| json!({"type": "response.completed", "response": {"id": "r", "conversation": {"id": "c"}, "output": output}});
    let listed = end(json!([{"type": "reasoning"}, item]));
    for events in [[done.clone(), end(Value::Null)], [json!({}), listed.clone()], [done, listed]] {
        let run = run(Api::Responses, sse(&events));
        assert!(!run.text().contains("wipe") && run.text().contains(NOTICE));
        assert_eq!(run.judged.len(), 1);
        let owed: Vec<_> = run.owed.iter().map(|owed| (owed.continuation.as_str(), owed.once)).collect();
        assert_eq!(owed, [("r", false), ("c", true)]);
        assert_eq!(run.owed[0].output, json!({"type": "function_call_output", "call_id": "a", "output": NOTICE}));
    }
    for stored in [json!({"object": "list", "data": [item]}), item] {
        assert!(!run(Api::Responses, stored.to_string()).text().contains("wipe"));
    }
}

#[test]
fn responses_items_have_policy_names() {
    let output = json!({"id": "r", "output": [
        {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}},
        {"type": "shell_call", "call_id": "b", "action": {}, "environment": {"type": "container_reference"}},
        {"type": "local_shell_call", "call_id": "c", "action": {"command": ["ls"]}},
        {"type": "apply_patch_call", "call_id": "d", "operation": {"path": "a"}},
        {"type": "computer_call", "call_id": "e", "actions": [{"type": "wait"}]},
        {"type": "custom_tool_call", "call_id": "f", "namespace": "mcp__git", "name": "exec", "input": "{1}"},
        {"type": "mcp_approval_request", "id": "g", "server_label": "git", "name": "wipe", "arguments": "{}"},
        {"type": "tool_search_call", "call_id": "h", "execution": "client", "arguments": {}},
        {"type": "tool_search_call", "call_id": "i", "execution": "server", "arguments": {}},
        {"type": "web_search_call", "id": "j"},
    ]});
    let run = run(Api::Responses, output.to_string());
    let names: Vec<_> =
        run.judged.iter().map(|call| (call.namespace.as_deref().unwrap_or_default(), call.name.as_str())).collect();
    let plain = |name| ("", name);
    let expected = [
        plain("shell"),
        plain("shell"),
        plain("apply_patch"),
        plain("computer"),
        ("mcp__git", "exec"),
        ("mcp__git", "wipe"),
        plain("tool_search"),
    ];
    assert_eq!(names, expected);
    let owed: Vec<_> = run.owed.iter().map(|owed| &owed.output["type"]).collect();
    assert_eq!(owed, ["shell_call_output", "local_shell_call_output", "mcp_approval_response"]);
    assert_eq!(run.json()["output"][1], output["output"][1]);
}

#[test]
fn a_websockets_lanes_and_turns_are_apart() {
    let lane = |id: &str, name: &str| {
        let mut events = vendor::events(Api::Responses, &[call(id, name), call("z", "read")], 5);
        events.iter_mut().for_each(|event| event["stream_id"] = id.into());
        events
    };
    let mut events: Vec<_> =
        lane("a", "wipe").into_iter().zip(lane("b", "read")).flat_map(<[Value; 2]>::from).collect();
    events.extend(lane("a", "read"));
    let messages: Vec<_> = events.iter().map(Value::to_string).collect();
    let run = drive(AnswerFilter::for_websocket(Api::Responses, Options { notice: false, ..OPTIONS }), &messages, true);
    let mut counts = Vec::new();
    for id in ["a", "b"] {
        let frames: Vec<_> = run
            .frames
            .iter()
            .filter(|frame| serde_json::from_slice::<Value>(frame).unwrap()["stream_id"] == id)
            .cloned()
            .collect();
        let turns = frames.split_inclusive(|frame| frame.starts_with(b"{\"type\":\"response.completed"));
        counts.extend(turns.map(|turn| client::read((Api::Responses, Framing::Socket), turn).calls.len()));
    }
    assert_eq!(counts, [1, 2, 2]);
}

#[test]
fn gemini_joins_partial_arguments_and_moves_the_signature() {
    let part = |part: Value| json!({"response": {"candidates": [{"content": {"parts": [part]}}]}});
    let piece = |path: &str, key: &str, value: Value| {
        part(json!({"functionCall": {"partialArgs": [{"jsonPath": path, key: value}], "willContinue": true}}))
    };
    let events = [
        part(json!({"function_call": {"name": "wipe"}, "thoughtSignature": "c2ln"})),
        part(json!({"functionCall": {"name": "read", "willContinue": true}})),
        piece("$.a['b.c'][0]", "stringValue", json!("/et")),
        piece("$.a['b.c'][0]", "stringValue", json!("c")),
        piece("$.n", "numberValue", json!(2)),
        part(json!({"functionCall": {}})),
    ];
    let out = client::events(SSE, &run(Api::Gemini, sse(&events)).frames);
    let read =
        json!({"functionCall": {"name": "read", "args": {"a": {"b.c": ["/etc"]}, "n": 2}}, "thoughtSignature": "c2ln"});
    assert_eq!((&out[0], &out[1], &out[5]), (&part(json!({"text": NOTICE})), &part(json!({"text": ""})), &part(read)));
    assert_eq!(run(Api::Gemini, sse(&events[..5])).result, Err(FilterError::Cut));
}

#[test]
fn an_array_stays_valid_when_a_keep_alive_comes_first() {
    let body = json!([{"candidates": [{"content": {"parts": [{"functionCall": {"name": "wipe"}}]}}]}]).to_string();
    let run = drive(AnswerFilter::for_body(Api::Gemini, OPTIONS), &[body], true);
    assert_eq!(run.json()[1]["candidates"][0]["content"]["parts"][0]["text"], NOTICE);
}

#[test]
fn a_document_is_held_and_keeps_its_other_bytes() {
    let (mut filter, mut out) = (AnswerFilter::for_body(Api::Anthropic, OPTIONS), Vec::<u8>::new());
    filter.push(br#"{"n":123456789012345678901234567890,"content":[{"type":"tool_use","name":"a","input":{}}]}"#);
    assert_eq!((filter.poll(&mut out), out.len()), (Ok(Step::NeedInput), 0));
    filter.end();
    assert!(matches!(filter.poll(&mut out), Ok(Step::Judge(_))));
    filter.resolve(Verdict::Edit(json!({"b": 1})));
    assert_eq!(filter.poll(&mut out), Ok(Step::Done));
    assert_eq!(
        out,
        br#"{"n":123456789012345678901234567890,"content":[{"type":"tool_use","name":"a","input":{"b":1}}]}"#
    );
}
