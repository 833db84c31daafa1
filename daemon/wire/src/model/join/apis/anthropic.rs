//! Anthropic Messages. A part is a content block.

use serde_json::{Value, json};

use super::{Author, Counts, Fields, Joinable, Part, Role, SoFar, say_in_slot, string};
use crate::json::tree;
use crate::model::call::Node;
use crate::model::framing::Message;
use crate::model::join::turn::{Turn, append, items, pick, remove, set};
use crate::model::slots::layout::{Context, Layout, named};
use crate::model::{Result, slots};

/// Where a block gathers its input until it stops.
const PARTIAL: &str = "partial_json";

pub struct Anthropic;

impl Joinable for Anthropic {
    fn fields(&self) -> &'static Fields {
        &Fields {
            previous: Some(&["thread", "previous_message_id"]),
            format: &[&["output_config", "format"], &["output_format"]],
            index: Some(slots::Anthropic::INDEX),
            usage: Counts {
                at: &[&["usage"]],
                output: &[&["output_tokens"]],
                details: &[&["output_tokens_details", "thinking_tokens"]],
                total: None,
            },
            ..Fields::PLAIN
        }
    }

    fn role(&self, event: &Value) -> Role {
        match event["type"].as_str() {
            Some("message_start") => Role::Opening,
            Some("message_delta") => Role::Ending,
            Some("message_stop") => Role::Last,
            _ if super::is_error(event) => Role::Failure,
            _ => Role::Content,
        }
    }

    fn gather(&self, turn: &mut Turn, event: &Value) {
        let index = &event["index"];
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.gather_document(turn, &event["message"]),
            "content_block_start" => turn.start(index, event["content_block"].clone()),
            "content_block_delta" => {
                let (Some(block), Some(delta)) = (turn.slot(index), event["delta"].as_object()) else { return };
                for (key, piece) in delta.iter().filter(|(key, _)| *key != "type") {
                    match key.as_str() {
                        "citation" => append(block, "citations", &json!([piece])),
                        "signature" => set(block, key, piece.clone()),
                        _ => append(block, key, piece),
                    }
                }
            }
            "content_block_stop" => {
                let Some(block) = turn.stop(index) else { return };
                let input = remove(block, PARTIAL).and_then(|text| serde_json::from_str::<Value>(text.as_str()?).ok());
                input.into_iter().for_each(|input| set(block, "input", input));
            }
            "message_delta" => append(&mut turn.head, "container", &event["delta"]["container"]),
            _ => {}
        }
    }

    fn gather_document(&self, turn: &mut Turn, message: &Value) {
        turn.set_id(&message["id"]);
        turn.head = pick(message, &["usage", "container", "stop_reason"]);
        for block in items(&message["content"]) {
            turn.start(&Value::Null, block.clone());
        }
        turn.open.clear();
    }

    /// The opening, which the client does not get, has the round's input counts.
    fn adapt(&self, event: &mut Node, SoFar { round, .. }: SoFar) -> Result<()> {
        if event.string_at(&["type"])?.as_deref() != Some("message_delta") {
            return Ok(());
        }
        for (holder, known) in
            [("usage", &round.head["usage"]), ("delta", &pick(&round.head, &["container", "stop_reason"]))]
        {
            let Some(holder) = event.at(&[holder])? else { continue };
            for (key, value) in known.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
                if holder.at(&[key])?.is_none() {
                    holder.set(key, value.clone())?;
                }
            }
        }
        Ok(())
    }

    fn unpack_opening(&self, opening: &Value) -> Vec<Message> {
        let blocks = items(&opening["message"]["content"]).iter().enumerate();
        let events = blocks.flat_map(|(index, block)| {
            [
                json!({"type": "content_block_start", "index": index, "content_block": block}),
                json!({"type": "content_block_stop", "index": index}),
            ]
        });
        events.map(|event| named("type", event)).collect()
    }

    fn parts_in<'n>(&self, document: &'n mut Node) -> Result<Option<&'n mut Vec<Node>>> {
        Ok(document.items_at(&["content"])?)
    }

    fn say(&self, shown: &Turn, text: &str) -> Result<(Value, Vec<Message>)> {
        say_in_slot(&slots::Anthropic, shown, json!({}), text)
    }

    fn stop(&self, _: &Turn, index: u64, _: &Value) -> Option<Message> {
        Some(named("type", json!({"type": "content_block_stop", "index": index})))
    }

    fn keep_alive(&self, _: &Turn) -> Option<Message> {
        slots::Anthropic.keep_alive(&Context::default())
    }

    fn describe(&self, block: &Value) -> Part {
        match block["type"].as_str().unwrap_or_default() {
            "text" => Part::Text(string(&block["text"])),
            "thinking" | "redacted_thinking" => Part::Reasoning,
            "tool_use" => Part::Call(string(&block["id"])),
            _ => Part::Other,
        }
    }

    fn text_part(&self, text: &str) -> Value {
        json!({"type": "text", "text": text})
    }

    fn result(&self, call: &Value, why: &str) -> Option<Value> {
        Some(json!({"type": "tool_result", "tool_use_id": call["id"].as_str()?, "content": why, "is_error": true}))
    }

    fn entries(&self, mut blocks: Vec<Value>) -> Vec<Value> {
        blocks.retain(|block| !matches!(self.describe(block), Part::Text(text) if text.trim().is_empty()));
        Vec::from_iter((!blocks.is_empty()).then(|| json!({"role": "assistant", "content": blocks})))
    }

    fn result_entries(&self, results: Vec<Value>) -> Vec<Value> {
        vec![json!({"role": "user", "content": results})]
    }

    fn read_entry(&self, mut message: Value) -> (Author, Vec<Value>) {
        let blocks = match remove(&mut message, "content") {
            Some(Value::String(text)) => vec![self.text_part(&text)],
            Some(Value::Array(blocks)) => blocks,
            _ => Vec::new(),
        };
        (super::chat::author(&message), blocks)
    }

    fn chain(&self, request: &mut tree::Node, id: &str, _: bool, _: bool) -> Result<bool> {
        let thread = request.at(&["thread"])?;
        Ok(thread.map(|thread| *thread = json!({"type": "continue", "previous_message_id": id}).into()).is_some())
    }

    fn follow(&self, request: &mut tree::Node, turn: &Turn) -> Result<()> {
        if let Some(choice) = request.at(&["tool_choice"])?
            && matches!(choice.string_at(&["type"])?.as_deref(), Some("any" | "tool"))
        {
            choice.set("type", "auto")?;
            choice.remove("name")?;
        }
        // Code that the vendor runs may have made the call, and waits for the result in its container.
        if let Some(id) = turn.head["container"]["id"].as_str() {
            match request.at(&["container"])?.filter(|container| container.json().starts_with('{')) {
                Some(container) => container.set("id", id)?,
                None => request.set("container", id)?,
            }
        }
        Ok(())
    }
}
