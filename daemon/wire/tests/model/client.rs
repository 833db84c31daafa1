//! A strict client. It panics on a gap in the indexes, and where two copies of a call differ.

use aws_smithy_eventstream::frame::read_message_from;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use toolgate_wire::model::Api;

use crate::vendor::{Framing, Piece};

#[derive(Debug, Default, PartialEq)]
pub struct Reading {
    pub text: String,
    pub calls: Vec<Piece>,
    pub finish: String,
}

pub fn events(framing: Framing, frames: &[Vec<u8>]) -> Vec<Value> {
    let (body, parse) = (frames.concat(), |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap());
    let lines = body.split(|byte| matches!(byte, b'\r' | b'\n')).filter(|line| !line.is_empty());
    match framing {
        Framing::Document => vec![parse(&body)],
        Framing::Array => parse(&body).as_array().unwrap().clone(),
        Framing::Socket => frames.iter().map(|frame| parse(frame)).collect(),
        Framing::Lines => lines.map(parse).collect(),
        Framing::Sse(_) => {
            lines.filter_map(|line| line.strip_prefix(b"data: ")).filter(|data| *data != b"[DONE]").map(parse).collect()
        }
        Framing::Aws => {
            let mut rest = body.as_slice();
            let messages = std::iter::from_fn(|| (!rest.is_empty()).then(|| read_message_from(&mut rest).unwrap()));
            let payloads = messages.map(|message| parse(message.payload()));
            payloads
                .map(|event| {
                    event["bytes"]
                        .as_str()
                        .map_or(event.clone(), |bytes| parse(&BASE64_STANDARD.decode(bytes).unwrap()))
                })
                .collect()
        }
    }
}

fn first<'v>(value: &'v Value, pointers: &[&str]) -> Option<&'v Value> {
    pointers.iter().find_map(|pointer| value.pointer(pointer).filter(|found| !found.is_null()))
}

fn string<'v>(value: &'v Value, pointers: &[&str]) -> Option<&'v str> {
    pointers.iter().find_map(|pointer| value.pointer(pointer)?.as_str())
}

fn list<'v>(value: &'v Value, pointers: &[&str]) -> impl Iterator<Item = &'v Value> + use<'v> {
    pointers.iter().find_map(|pointer| value.pointer(pointer)?.as_array()).into_iter().flatten()
}

fn call_in(item: &Value, streamed: &str) -> Option<Piece> {
    let call = first(item, &["/function", "/functionCall", "/toolUse"]).unwrap_or(item);
    let name = call["name"].as_str()?.to_owned();
    let id = string(call, &["/call_id", "/id", "/toolUseId"]).or(item["id"].as_str()).unwrap().to_owned();
    let arguments = match first(call, &["/arguments", "/args", "/input"]) {
        Some(Value::String(text)) => serde_json::from_str(&format!("{text}{streamed}")).unwrap(),
        Some(arguments) if streamed.is_empty() => arguments.clone(),
        _ => serde_json::from_str(streamed).unwrap(),
    };
    Some(Piece::Call { id, name, arguments })
}

pub fn read((api, framing): (Api, Framing), frames: &[Vec<u8>]) -> Reading {
    let (mut reading, mut slots, mut copies) = (Reading::default(), Vec::<(Value, String)>::new(), Vec::new());
    for event in events(framing, frames) {
        let event = first(&event, &["/choices/0", "/candidates/0"]).unwrap_or(&event);
        let finish =
            ["/finish_reason", "/finishReason", "/done_reason", "/stop_reason", "/delta/stop_reason", "/stopReason"];
        let finish = string(event, &finish).or(string(event, &["/status", "/response/status", "/interaction/status"]));
        reading.finish = finish.map_or(reading.finish, str::to_owned);
        let is_text = event["type"] == "response.output_text.delta";
        let text = string(
            event,
            &["/delta/content", "/delta/text", "/message/content", if is_text { "/delta" } else { "/-" }],
        );
        reading.text += text.unwrap_or_default();
        let lists =
            ["/message/tool_calls", "/content/parts", "/content", "/steps", "/output", "/output/message/content"];
        for item in list(event, &lists) {
            reading.text += string(item, &["/text", "/content/0/text"]).unwrap_or_default();
            reading.calls.extend(call_in(item, ""));
        }
        let done = event["type"].as_str().is_some_and(|kind| kind.ends_with("item.done"));
        copies.extend(
            list(event, &["/response/output", "/interaction/steps"])
                .chain(done.then(|| &event["item"]))
                .filter_map(|item| call_in(item, "")),
        );
        let indexed: Vec<_> =
            if api == Api::Chat { list(event, &["/delta/tool_calls"]).collect() } else { vec![event] };
        for event in indexed.into_iter().filter(|_| api != Api::Gemini) {
            let Some(index) = first(event, &["/index", "/output_index", "/contentBlockIndex"]) else { continue };
            let index = index.as_u64().unwrap() as usize;
            let start = first(event, &["/content_block", "/step", "/start", "/item"]).filter(|_| !done);
            if let Some(start) = start.or(event.get("id").map(|_| event)) {
                assert_eq!(index, slots.len(), "a gap before {event}");
                slots.push((start.clone(), String::new()));
                continue;
            }
            if api == Api::Converse && index == slots.len() {
                slots.push((json!({}), String::new()));
            }
            let fragments =
                ["/function/arguments", "/delta/partial_json", "/delta/arguments", "/delta/toolUse/input", "/delta"];
            slots[index].1 += string(event, &fragments).unwrap_or_default();
        }
    }
    reading.calls.extend(slots.iter().filter_map(|(start, streamed)| call_in(start, streamed)));
    assert!(copies.iter().all(|copy| reading.calls.contains(copy)), "{copies:?} differ from {:?}", reading.calls);
    reading
}
