//! Gemini's Interactions API. A part is a step, and each is an entry of its own.

use serde_json::{Value, json};

use super::{Author, Counts, Fields, Joinable, Part, Role, is_error, say_in_slot, string};
use crate::json::tree;
use crate::model::call::Node;
use crate::model::framing::Message;
use crate::model::join::turn::{Turn, append, remove, set, text_of};
use crate::model::slots::layout::{Context, Layout, named};
use crate::model::{Result, slots};

const KIND: &str = "event_type";
const PREVIOUS: &str = "previous_interaction_id";
/// Where a step gathers its arguments until it stops.
const PARTIAL: &str = "partial_arguments";
const MEDIA: [&str; 5] = ["text", "image", "audio", "video", "document"];

pub struct Interactions;

impl Joinable for Interactions {
    fn fields(&self) -> &'static Fields {
        &Fields {
            last_segment: Some("interactions"),
            history: "input",
            previous: Some(&[PREVIOUS]),
            format: &[&["response_format"], &["response_mime_type"]],
            index: Some(slots::Interactions::INDEX),
            usage: Counts {
                at: &[&["usage"], &["interaction", "usage"], &["metadata", "total_usage"]],
                output: &[&["total_output_tokens"], &["total_thought_tokens"]],
                details: &[],
                total: Some("total_tokens"),
            },
            ..Fields::PLAIN
        }
    }

    fn role(&self, event: &Value) -> Role {
        let status = event["status"].as_str().or(event["interaction"]["status"].as_str());
        match (event[KIND].as_str().unwrap_or_default(), status) {
            (_, Some("failed" | "cancelled")) => Role::Failure,
            _ if is_error(event) => Role::Failure,
            ("interaction.created", _) => Role::Opening,
            ("interaction.completed", _) => Role::Last,
            ("interaction.status_update", Some(status)) if status != "in_progress" => Role::Ending,
            _ => Role::Content,
        }
    }

    fn gather(&self, turn: &mut Turn, event: &Value) {
        let index = &event["index"];
        match event[KIND].as_str().unwrap_or_default() {
            "interaction.created" => turn.set_id(&event["interaction"]["id"]),
            "interaction.completed" => self.gather_document(turn, &event["interaction"]),
            "step.start" => turn.start(index, event["step"].clone()),
            "step.delta" => turn.slot(index).into_iter().for_each(|step| add_delta(step, &event["delta"])),
            "step.stop" => {
                let Some(step) = turn.stop(index) else { return };
                let whole = remove(step, PARTIAL).and_then(|text| serde_json::from_str::<Value>(text.as_str()?).ok());
                whole.into_iter().for_each(|arguments| set(step, "arguments", arguments));
            }
            _ => {}
        }
    }

    fn gather_document(&self, turn: &mut Turn, interaction: &Value) {
        turn.set_id(&interaction["id"]);
        turn.replace_parts(&interaction["steps"]);
    }

    fn parts_in<'n>(&self, ending: &'n mut Node) -> Result<Option<&'n mut Vec<Node>>> {
        let path: &[&str] = if ending.at(&["interaction"])?.is_some() { &["interaction", "steps"] } else { &["steps"] };
        Ok(ending.items_at(path)?)
    }

    fn say(&self, shown: &Turn, text: &str) -> Result<(Value, Vec<Message>)> {
        say_in_slot(&slots::Interactions, shown, json!({}), text)
    }

    fn stop(&self, _: &Turn, index: u64, _: &Value) -> Option<Message> {
        Some(named(KIND, json!({KIND: "step.stop", "index": index})))
    }

    fn keep_alive(&self, shown: &Turn) -> Option<Message> {
        slots::Interactions.keep_alive(&Context { id: shown.id.clone(), ..Context::default() })
    }

    fn describe(&self, step: &Value) -> Part {
        match step["type"].as_str().unwrap_or_default() {
            "model_output" | "user_input" => Part::Text(text_of(&step["content"])),
            "thought" => Part::Reasoning,
            "function_call" => Part::Call(string(&step["id"])),
            _ => Part::Other,
        }
    }

    fn text_part(&self, text: &str) -> Value {
        json!({"type": "model_output", "content": [{"type": "text", "text": text}]})
    }

    fn result(&self, call: &Value, why: &str) -> Option<Value> {
        Some(slots::Interactions.refusal(&mut call.clone().into(), why).ok()??.1)
    }

    fn read_entry(&self, step: Value) -> (Author, Vec<Value>) {
        let author = match step["type"].as_str().unwrap_or_default() {
            "user_input" => Author::User,
            "function_result" => Author::Other,
            "model_output" | "thought" => Author::Model,
            kind if kind.ends_with("_call") || kind.ends_with("_result") => Author::Model,
            _ => Author::Other,
        };
        (author, vec![step])
    }

    /// The input is content or steps, never both.
    fn spell_out<'a>(&self, mut input: Vec<tree::Node<'a>>) -> Result<Vec<tree::Node<'a>>> {
        let Some(first) = input.first_mut() else { return Ok(input) };
        if let Some(text) = first.string_at(&[])? {
            *first = json!({"type": "text", "text": text}).into();
        }
        if !first.string_at(&["type"])?.is_some_and(|kind| MEDIA.contains(&kind.as_str())) {
            return Ok(input);
        }
        let mut step = tree::Node::from(json!({"type": "user_input"}));
        step.set("content", input)?;
        Ok(vec![step])
    }

    /// An agent's turn has a state of its own, which only the stored copy holds.
    fn chain(&self, request: &mut tree::Node, id: &str, is_stored: bool, _: bool) -> Result<bool> {
        let chains = is_stored && (request.at(&[PREVIOUS])?.is_some() || request.at(&["agent"])?.is_some());
        if chains {
            request.set(PREVIOUS, id)?;
        }
        Ok(chains)
    }

    fn follow(&self, request: &mut tree::Node, _: &Turn) -> Result<()> {
        for path in
            [&["generation_config", "tool_choice"][..], &["generation_config", "tool_choice", "allowed_tools", "mode"]]
        {
            if request.string_at(path)?.as_deref() == Some("any") {
                request.at(path)?.into_iter().for_each(|mode| *mode = "auto".into());
            }
        }
        Ok(())
    }
}

fn add_delta(step: &mut Value, delta: &Value) {
    match delta["type"].as_str().unwrap_or_default() {
        "arguments_delta" => append(step, PARTIAL, &delta["arguments"]),
        "thought_summary" => add_content(step, "summary", &delta["content"]),
        kind if MEDIA.contains(&kind) => add_content(step, "content", delta),
        _ if step["type"] == "model_output" => {}
        _ => {
            let fields = delta.as_object().into_iter().flatten().filter(|(key, _)| *key != "type");
            fields.for_each(|(key, value)| set(step, key, value.clone()));
        }
    }
}

fn add_content(step: &mut Value, key: &str, piece: &Value) {
    let last = step.get_mut(key).and_then(Value::as_array_mut).and_then(|list| list.last_mut());
    match last.filter(|last| last["type"] == "text" && piece["type"] == "text") {
        Some(last) => append(last, "text", &piece["text"]),
        None => append(step, key, &json!([piece])),
    }
}
