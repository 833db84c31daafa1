//! Turns with all that a vendor puts in one: an id, signed reasoning, a text, perhaps a call, and counts.

use serde_json::{Value, json};
use toolgate_wire::model::Api;

use super::{APIS, Frames};
use crate::NOTICE;
use crate::vendor::{Framing, SSE, finish};

pub fn stream(api: Api) -> (Api, Framing) {
    (api, if api == Api::Ollama { Framing::Lines } else { SSE })
}

pub fn wires() -> impl Iterator<Item = (Api, Framing)> {
    APIS.into_iter().flat_map(|api| [stream(api), (api, Framing::Document)])
}

/// Turn `n` says "Text n.", and counts `100 * n` tokens in and `n` out.
#[derive(Clone, Copy)]
pub struct Turn(pub u64, pub Option<&'static str>);

impl Turn {
    fn parts(self, api: Api) -> Vec<Value> {
        let Self(n, name) = self;
        let (text, id, signature) = (format!("Text {n}."), format!("call_{n}"), format!("sig{n}"));
        let (thought, arguments) = (format!("Hm {n}."), json!({"n": n}));
        let mut parts = match api {
            Api::Chat => vec![
                json!({"reasoning_content": thought}),
                json!({"content": text}),
                json!({"tool_calls": [{"id": id, "type": "function",
                    "function": {"name": name, "arguments": arguments.to_string()}, "extra_content": signature}]}),
            ],
            Api::Ollama => vec![
                json!({"thinking": thought}),
                json!({"content": text}),
                json!({"tool_calls": [{"function": {"name": name, "arguments": arguments}}]}),
            ],
            Api::Anthropic => vec![
                json!({"type": "thinking", "thinking": thought, "signature": signature}),
                json!({"type": "text", "text": text}),
                json!({"type": "tool_use", "id": id, "name": name, "input": arguments}),
            ],
            Api::Gemini => vec![
                json!({"text": thought, "thought": true}),
                json!({"text": text}),
                json!({"functionCall": {"name": name, "args": arguments}, "thoughtSignature": signature}),
            ],
            Api::Interactions => vec![
                json!({"type": "thought", "summary": [{"type": "text", "text": thought}], "signature": signature}),
                json!({"type": "model_output", "content": [{"type": "text", "text": text}]}),
                json!({"type": "function_call", "id": id, "name": name, "arguments": arguments}),
            ],
            _ => vec![
                json!({"type": "reasoning", "id": format!("rs_{n}"), "summary": [], "encrypted_content": signature}),
                json!({"type": "message", "id": format!("msg_{n}"), "role": "assistant",
                    "content": [{"type": "output_text", "text": text}]}),
                json!({"type": "function_call", "id": format!("fc_{n}"), "call_id": id, "name": name,
                    "arguments": arguments.to_string()}),
            ],
        };
        parts.truncate(2 + usize::from(name.is_some()));
        parts
    }

    /// The turn as a request carries it.
    pub fn entries(self, api: Api) -> Vec<Value> {
        let parts = self.parts(api);
        match api {
            Api::Chat | Api::Ollama => {
                let fields = parts.iter().flat_map(|part| part.as_object().unwrap().clone());
                vec![Value::Object(fields.chain([("role".into(), "assistant".into())]).collect())]
            }
            Api::Anthropic => vec![json!({"role": "assistant", "content": parts})],
            Api::Gemini => vec![json!({"role": "model", "parts": parts})],
            _ => parts,
        }
    }

    /// The entry that refuses its call.
    pub fn refusal(self, api: Api) -> Value {
        let (id, name) = (format!("call_{}", self.0), self.1);
        match api {
            Api::Chat => json!({"role": "tool", "tool_call_id": id, "content": NOTICE}),
            Api::Ollama => json!({"role": "tool", "tool_name": name, "content": NOTICE}),
            Api::Anthropic => json!({"role": "user",
                "content": [{"type": "tool_result", "tool_use_id": id, "content": NOTICE, "is_error": true}]}),
            Api::Gemini => {
                json!({"role": "user", "parts": [{"functionResponse": {"name": name, "response": {"error": NOTICE}}}]})
            }
            Api::Interactions => {
                json!({"type": "function_result", "call_id": id, "name": name, "result": NOTICE, "is_error": true})
            }
            _ => json!({"type": "function_call_output", "call_id": id, "output": NOTICE}),
        }
    }

    pub fn document(self, api: Api) -> Value {
        let (id, finish, parts) = (format!("turn_{}", self.0), finish(api, self.1.is_some()), self.parts(api));
        let (input, output, entry) = (100 * self.0, self.0, self.entries(api).remove(0));
        let usage = |keys: [&str; 3]| json!({keys[0]: input, keys[1]: output, keys[2]: input + output});
        match api {
            Api::Chat => json!({"id": id, "choices": [{"index": 0, "message": entry, "finish_reason": finish}],
                "usage": usage(["prompt_tokens", "completion_tokens", "total_tokens"])}),
            Api::Ollama => json!({"model": "m", "message": entry, "done": true, "done_reason": finish,
                "prompt_eval_count": input, "eval_count": output}),
            Api::Anthropic => json!({"type": "message", "id": id, "content": parts, "stop_reason": finish,
                "usage": {"input_tokens": input, "output_tokens": output}}),
            Api::Gemini => json!({"candidates": [{"content": entry, "finishReason": finish}],
                "usageMetadata": usage(["promptTokenCount", "candidatesTokenCount", "totalTokenCount"])}),
            Api::Interactions => json!({"id": id, "status": finish, "steps": parts,
                "usage": usage(["total_input_tokens", "total_output_tokens", "total_tokens"])}),
            _ => json!({"id": id, "status": finish, "output": parts,
                "usage": usage(["input_tokens", "output_tokens", "total_tokens"])}),
        }
    }

    pub fn events(self, api: Api) -> Vec<Value> {
        let (mut whole, parts) = (self.document(api), self.parts(api).into_iter().enumerate());
        let id = whole["id"].clone();
        let (mut events, ending) = match api {
            Api::Chat => {
                let chunk = |delta, finish| json!({"id": id, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
                let numbered = parts.map(|(_, mut delta)| {
                    delta.pointer_mut("/tool_calls/0").into_iter().for_each(|call| call["index"] = 0.into());
                    delta
                });
                let deltas = [json!({"role": "assistant"})].into_iter().chain(numbered);
                let finish = chunk(json!({}), whole["choices"][0]["finish_reason"].take());
                let usage = json!({"id": id, "choices": [], "usage": whole["usage"]});
                (deltas.map(|delta| chunk(delta, Value::Null)).collect(), vec![finish, usage])
            }
            Api::Ollama => {
                whole["message"] = json!({"role": "assistant", "content": ""});
                (
                    parts.map(|(_, message)| json!({"model": "m", "message": message, "done": false})).collect(),
                    vec![whole],
                )
            }
            // The last part shares a chunk with the finish reason.
            Api::Gemini => {
                let mut chunks = Vec::from_iter(
                    parts.map(|(_, part)| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]})),
                );
                whole["candidates"][0]["content"] = chunks.pop().unwrap()["candidates"][0]["content"].take();
                (chunks, vec![whole])
            }
            Api::Anthropic => {
                let usage = json!({"input_tokens": whole["usage"]["input_tokens"], "output_tokens": 0});
                let start = json!({"type": "message_start", "message": {"id": id, "content": [], "usage": usage}});
                let end = json!({"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]},
                    "usage": {"output_tokens": self.0}});
                ([start].into_iter().chain(parts.flat_map(block)).collect(), vec![end, json!({"type": "message_stop"})])
            }
            Api::Interactions => {
                let start = json!({"event_type": "interaction.created", "interaction": {"id": id}});
                // The steps are not repeated, so the turn has to be put together from its events.
                whole.as_object_mut().unwrap().remove("steps");
                let end = json!({"event_type": "interaction.completed", "interaction": whole});
                ([start].into_iter().chain(parts.flat_map(step)).collect(), vec![end])
            }
            _ => {
                let opening = ["response.created", "response.in_progress"]
                    .map(|kind| json!({"type": kind, "response": {"id": id, "output": []}}));
                let end = json!({"type": "response.completed", "response": whole});
                (opening.into_iter().chain(parts.flat_map(item)).collect::<Vec<_>>(), vec![end])
            }
        };
        events.extend(ending);
        for (number, event) in events.iter_mut().enumerate().filter(|_| api == Api::Responses) {
            event["sequence_number"] = number.into();
        }
        events
    }

    pub fn frames(self, wire: (Api, Framing)) -> Frames {
        if wire.1 == Framing::Document {
            return vec![self.document(wire.0).to_string().into()];
        }
        let done = (wire.0 == Api::Chat).then(|| b"data: [DONE]\n\n".to_vec());
        frames(wire.1, &self.events(wire.0)).into_iter().chain(done).collect()
    }
}

pub fn frames(framing: Framing, events: &[Value]) -> Frames {
    let frame = |event| match framing {
        Framing::Sse(_) => format!("data: {event}\n\n"),
        Framing::Lines => format!("{event}\n"),
        _ => format!("{event}"),
    };
    events.iter().map(|event| frame(event).into()).collect()
}

fn block((index, whole): (usize, Value)) -> Vec<Value> {
    let (mut start, mut deltas) = (whole.clone(), Vec::new());
    for key in ["thinking", "signature", "text"].into_iter().filter(|key| whole[key].is_string()) {
        start[key] = "".into();
        deltas.push(json!({"type": format!("{key}_delta"), key: whole[key]}));
    }
    if whole["input"].is_object() {
        start["input"] = json!({});
        deltas.push(json!({"type": "input_json_delta", "partial_json": whole["input"].to_string()}));
    }
    let deltas = deltas.into_iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta}));
    let start = json!({"type": "content_block_start", "index": index, "content_block": start});
    [start].into_iter().chain(deltas).chain([json!({"type": "content_block_stop", "index": index})]).collect()
}

fn step((index, mut step): (usize, Value)) -> Vec<Value> {
    let deltas = match step["type"].as_str().unwrap() {
        "thought" => vec![
            json!({"type": "thought_summary", "content": step["summary"][0]}),
            json!({"type": "thought_signature", "signature": step["signature"]}),
        ],
        "model_output" => vec![step["content"][0].clone()],
        _ => vec![json!({"type": "arguments_delta", "arguments": step["arguments"].to_string()})],
    };
    step.as_object_mut().unwrap().retain(|key, _| matches!(key.as_str(), "type" | "id" | "name"));
    let deltas = deltas.into_iter().map(|delta| json!({"event_type": "step.delta", "index": index, "delta": delta}));
    let start = json!({"event_type": "step.start", "index": index, "step": step});
    [start].into_iter().chain(deltas).chain([json!({"event_type": "step.stop", "index": index})]).collect()
}

fn item((index, whole): (usize, Value)) -> Vec<Value> {
    let event = |kind: &str, key: &str, value: &Value| json!({"type": format!("response.{kind}"), "output_index": index, key: value});
    let mut events = vec![event("output_item.added", "item", &whole)];
    if whole["type"] == "message" {
        events[0]["item"]["content"] = json!([]);
        events.push(event("content_part.added", "part", &json!({"type": "output_text", "text": ""})));
        events.push(event("output_text.delta", "delta", &whole["content"][0]["text"]));
    }
    events.push(event("output_item.done", "item", &whole));
    events
}
