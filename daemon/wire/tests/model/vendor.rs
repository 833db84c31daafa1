//! Answers as each vendor sends them.

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use toolgate_wire::model::Api;

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Call { id: String, name: String, arguments: Value },
}

pub fn call(id: &str, name: &str) -> Piece {
    Piece::Call { id: id.into(), name: name.into(), arguments: json!({"path": format!("/{name}")}) }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    Document,
    Sse(&'static str),
    Lines,
    Array,
    Aws,
    Socket,
}

pub const SSE: Framing = Framing::Sse("\n");

pub const WIRES: [(Api, Framing); 21] = [
    (Api::Chat, Framing::Document),
    (Api::Chat, SSE),
    (Api::Chat, Framing::Sse("\r")),
    (Api::Responses, Framing::Document),
    (Api::Responses, SSE),
    (Api::Responses, Framing::Socket),
    (Api::Realtime, Framing::Socket),
    (Api::Anthropic, Framing::Document),
    (Api::Anthropic, SSE),
    (Api::Anthropic, Framing::Sse("\r\n")),
    (Api::Anthropic, Framing::Aws),
    (Api::Gemini, Framing::Document),
    (Api::Gemini, SSE),
    (Api::Gemini, Framing::Sse("\r\n")),
    (Api::Gemini, Framing::Array),
    (Api::Interactions, Framing::Document),
    (Api::Interactions, SSE),
    (Api::Converse, Framing::Document),
    (Api::Converse, Framing::Aws),
    (Api::Ollama, Framing::Document),
    (Api::Ollama, Framing::Lines),
];

/// The frames of an answer, whose arguments come `step` characters at a time.
pub fn answer((api, framing): (Api, Framing), pieces: &[Piece], step: usize) -> Vec<Vec<u8>> {
    if framing == Framing::Document {
        return vec![serde_json::to_vec_pretty(&document(api, pieces)).unwrap()];
    }
    let events = events(api, pieces, step).into_iter().enumerate();
    let mut frames: Vec<_> = events.map(|(number, event)| frame(api, framing, number, &event)).collect();
    match framing {
        Framing::Sse(end) if api == Api::Chat => frames.push(format!("data: [DONE]{end}{end}").into()),
        Framing::Array => frames.push(b"\n]".into()),
        _ => {}
    }
    frames
}

fn frame(api: Api, framing: Framing, number: usize, event: &Value) -> Vec<u8> {
    match framing {
        Framing::Sse(end) => {
            let name = event["type"].as_str().or(event["event_type"].as_str());
            format!("{}data: {event}{end}{end}", name.map_or(String::new(), |name| format!("event: {name}{end}")))
                .into()
        }
        Framing::Lines => format!("{event}\n").into(),
        Framing::Array => format!("{}{event:#}", if number == 0 { "[" } else { "\n,\r\n" }).into(),
        Framing::Aws if api == Api::Anthropic => {
            aws("chunk", &json!({"bytes": BASE64_STANDARD.encode(event.to_string())}))
        }
        Framing::Aws => event.as_object().unwrap().iter().flat_map(|(name, payload)| aws(name, payload)).collect(),
        Framing::Document | Framing::Socket => event.to_string().into(),
    }
}

fn aws(name: &str, payload: &Value) -> Vec<u8> {
    let name = Header::new(":event-type", HeaderValue::String(name.to_owned().into()));
    let mut frame = Vec::new();
    write_message_to(&Message::new(payload.to_string()).add_header(name), &mut frame).unwrap();
    frame
}

fn item(api: Api, piece: &Piece) -> Value {
    let (id, name, arguments) = match (piece, api) {
        (Piece::Call { id, name, arguments }, _) => (id, name, arguments),
        (Piece::Text(text), Api::Anthropic) => return json!({"type": "text", "text": text}),
        (Piece::Text(text), Api::Interactions) => return json!({"type": "model_output", "content": [{"text": text}]}),
        (Piece::Text(text), Api::Responses | Api::Realtime) => {
            return json!({"type": "message", "content": [{"text": text}]});
        }
        (Piece::Text(text), _) => return json!({"text": text}),
    };
    match api {
        Api::Chat => {
            json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}})
        }
        Api::Ollama => json!({"id": id, "function": {"name": name, "arguments": arguments}}),
        Api::Anthropic => json!({"type": "tool_use", "id": id, "name": name, "input": arguments}),
        Api::Gemini => json!({"functionCall": {"id": id, "name": name, "args": arguments}}),
        Api::Interactions => json!({"type": "function_call", "id": id, "name": name, "arguments": arguments}),
        Api::Converse => json!({"toolUse": {"toolUseId": id, "name": name, "input": arguments}}),
        _ => json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name,
            "arguments": arguments.to_string(), "status": "completed"}),
    }
}

/// An API's finish reason with and without calls.
pub fn finish(api: Api, calls: bool) -> &'static str {
    match (api, calls) {
        (Api::Chat, true) => "tool_calls",
        (Api::Chat | Api::Ollama, _) => "stop",
        (Api::Anthropic | Api::Converse, true) => "tool_use",
        (Api::Anthropic | Api::Converse, false) => "end_turn",
        (Api::Interactions, true) => "requires_action",
        (Api::Gemini, _) => "STOP",
        _ => "completed",
    }
}

fn is_call(piece: &Piece) -> bool {
    matches!(piece, Piece::Call { .. })
}

fn document(api: Api, pieces: &[Piece]) -> Value {
    let finish = finish(api, pieces.iter().any(is_call));
    let items: Vec<_> = pieces.iter().map(|piece| item(api, piece)).collect();
    let text: String = items.iter().filter_map(|item| item["text"].as_str()).collect();
    let mut message = json!({"role": "assistant", "content": text});
    if pieces.iter().any(is_call) {
        message["tool_calls"] = items.iter().filter(|item| item["text"].is_null()).cloned().collect();
    }
    match api {
        Api::Chat => json!({"choices": [{"index": 0, "message": message, "finish_reason": finish}]}),
        Api::Ollama => json!({"message": message, "done": true, "done_reason": finish}),
        Api::Anthropic => json!({"content": items, "stop_reason": finish}),
        Api::Gemini => json!({"candidates": [{"content": {"parts": items}, "finishReason": finish}]}),
        Api::Interactions => json!({"id": "turn_1", "status": finish, "steps": items}),
        Api::Converse => json!({"output": {"message": {"content": items}}, "stopReason": finish}),
        _ => json!({"id": "turn_1", "status": finish, "output": items}),
    }
}

pub fn chunk(delta: Value, finish: Option<&str>) -> Value {
    json!({"id": "turn_1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
}

pub fn events(api: Api, pieces: &[Piece], step: usize) -> Vec<Value> {
    let (finish, whole) = (finish(api, pieces.iter().any(is_call)), document(api, pieces));
    let (first, last) = match api {
        Api::Chat => (chunk(json!({"role": "assistant"}), None), chunk(json!({}), Some(finish))),
        Api::Ollama => (json!({"message": {"content": ""}, "done": false}), document(api, &[])),
        Api::Gemini => (json!({"usageMetadata": {}}), document(api, &[Piece::Text(String::new())])),
        Api::Anthropic => (
            json!({"type": "message_start", "message": {"content": []}}),
            json!({"type": "message_delta", "delta": {"stop_reason": finish}}),
        ),
        Api::Interactions => (
            json!({"event_type": "interaction.created", "interaction": {"id": "turn_1"}}),
            json!({"event_type": "interaction.completed", "interaction": whole}),
        ),
        Api::Converse => {
            (json!({"messageStart": {"role": "assistant"}}), json!({"messageStop": {"stopReason": finish}}))
        }
        _ => (
            json!({"type": "response.created", "sequence_number": 0, "response": {"id": "turn_1", "output": []}}),
            json!({"type": if api == Api::Realtime { "response.done" } else { "response.completed" }, "response": whole}),
        ),
    };
    let mut events = vec![first];
    for (index, piece) in pieces.iter().enumerate() {
        let calls_before = pieces[..index].iter().filter(|piece| is_call(piece)).count();
        events.extend(slot(api, if api == Api::Chat { calls_before } else { index }, piece, step));
    }
    events.push(last);
    events
}

fn slot(api: Api, index: usize, piece: &Piece, step: usize) -> Vec<Value> {
    let (whole, is_call) = (item(api, piece), is_call(piece));
    let (mut opening, text) = match piece {
        Piece::Text(text) => (item(api, &Piece::Text(String::new())), text.clone()),
        Piece::Call { id, name, arguments } => (
            item(api, &Piece::Call { id: id.clone(), name: name.clone(), arguments: json!({}) }),
            arguments.to_string(),
        ),
    };
    let deltas = |call: &dyn Fn(String) -> Value, plain: &dyn Fn(String) -> Value| -> Vec<Value> {
        let parts = text.chars().collect::<Vec<_>>();
        parts.chunks(step).map(String::from_iter).map(if is_call { call } else { plain }).collect()
    };
    let (before, deltas, after) = match api {
        Api::Gemini => return vec![json!({"candidates": [{"content": {"parts": [whole]}}]})],
        Api::Ollama => {
            return vec![json!({"message": document(api, std::slice::from_ref(piece))["message"], "done": false})];
        }
        Api::Chat => {
            (opening["index"], opening["function"]["arguments"]) = (index.into(), "".into());
            let call = |part| chunk(json!({"tool_calls": [{"index": index, "function": {"arguments": part}}]}), None);
            let deltas = deltas(&call, &|part| chunk(json!({"content": part}), None));
            (Vec::from_iter(is_call.then(|| chunk(json!({"tool_calls": [opening]}), None))), deltas, vec![])
        }
        Api::Anthropic => {
            let event = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
            let call = |part| event(json!({"type": "input_json_delta", "partial_json": part}));
            (
                vec![json!({"type": "content_block_start", "index": index, "content_block": opening})],
                deltas(&call, &|part| event(json!({"type": "text_delta", "text": part}))),
                vec![json!({"type": "content_block_stop", "index": index})],
            )
        }
        Api::Interactions => {
            let event = |delta| json!({"event_type": "step.delta", "index": index, "delta": delta});
            let call = |part| event(json!({"type": "arguments_delta", "arguments": part}));
            (
                vec![json!({"event_type": "step.start", "index": index, "step": opening})],
                deltas(&call, &|part| event(json!({"type": "text", "text": part}))),
                vec![json!({"event_type": "step.stop", "index": index})],
            )
        }
        Api::Converse => {
            let event = |delta| json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}});
            (
                Vec::from_iter(
                    is_call.then(|| json!({"contentBlockStart": {"contentBlockIndex": index, "start": opening}})),
                ),
                deltas(&|part| event(json!({"toolUse": {"input": part}})), &|part| event(json!({"text": part}))),
                vec![json!({"contentBlockStop": {"contentBlockIndex": index}})],
            )
        }
        _ => {
            let event = |kind: &str, key: &str, value: Value| json!({"type": format!("response.{kind}"), "response_id": "turn_1", "output_index": index, key: value});
            opening["arguments"] = "".into();
            let mut before = vec![event("output_item.added", "item", opening.clone())];
            let mut after = Vec::from_iter(
                is_call.then(|| event("function_call_arguments.done", "arguments", text.clone().into())),
            );
            if api == Api::Realtime {
                before.push(json!({"type": "conversation.item.added", "item": opening}));
                after.push(json!({"type": "conversation.item.done", "item": whole}));
            }
            after.push(event("output_item.done", "item", whole));
            let call = |part: String| event("function_call_arguments.delta", "delta", part.into());
            (before, deltas(&call, &|part| event("output_text.delta", "delta", part.into())), after)
        }
    };
    [before, deltas, after].concat()
}
