//! Chat Completions. The parts of a turn are its message without the calls, and then each call.

use serde_json::{Value, json};

use super::{Author, Counts, Fields, Joinable, Part, Role, SoFar, free_tool_choice, is_error, string};
use crate::json::tree;
use crate::model::Result;
use crate::model::call::Node;
use crate::model::framing::Message;
use crate::model::join::turn::{Turn, append, items, pick, remove, set, text_of};

pub struct Chat;

impl Joinable for Chat {
    fn fields(&self) -> &'static Fields {
        &Fields {
            last_segment: Some("completions"),
            format: &[&["response_format"]],
            usage: Counts {
                at: &[&["usage"]],
                output: &[&["completion_tokens"]],
                details: &[&["completion_tokens_details", "reasoning_tokens"]],
                total: Some("total_tokens"),
            },
            ..Fields::PLAIN
        }
    }

    fn role(&self, chunk: &Value) -> Role {
        let choice = &chunk["choices"][0];
        match choice["finish_reason"].as_str().unwrap_or_default() {
            _ if is_error(chunk) => Role::Failure,
            "error" => Role::Failure,
            "" if choice.is_null() && chunk["usage"].is_object() => Role::Ending,
            "" => Role::Content,
            _ => Role::Ending,
        }
    }

    fn gather(&self, turn: &mut Turn, chunk: &Value) {
        let choice = &chunk["choices"][0];
        if turn.head.is_null() && choice.is_object() {
            turn.head = pick(chunk, &["id", "object", "created", "model", "system_fingerprint"]);
        }
        gather_message(turn, if choice["message"].is_object() { &choice["message"] } else { &choice["delta"] });
    }

    /// Python's SDK would append a second role to the first, and Go's drops a chunk with another id.
    fn adapt(&self, chunk: &mut Node, SoFar { shown, .. }: SoFar) -> Result<()> {
        if let Some(id) = shown.head.get("id").filter(|_| shown.head["id"] != "") {
            chunk.at(&["id"])?.into_iter().for_each(|own| *own = id.clone().into());
        }
        first_choice(chunk, &["delta"])?.map(|delta| delta.remove("role")).transpose()?;
        Ok(())
    }

    fn take_content(&self, ending: &mut Node) -> Result<Option<Node>> {
        let mut content = ending.clone();
        let Some(delta) = first_choice(ending, &["delta"])? else { return Ok(None) };
        let says = |(_, value): &tree::Member| !matches!(&*value.json(), "null" | "\"\"" | "[]");
        if !delta.members()?.is_some_and(|members| members.iter().any(says)) {
            return Ok(None);
        }
        *delta = json!({}).into();
        content.remove("usage")?;
        first_choice(&mut content, &[])?.map(|choice| choice.set("finish_reason", Value::Null)).transpose()?;
        Ok(Some(content))
    }

    fn surround(&self, document: &mut Node, before: &[Value], after: &[Value]) -> Result<bool> {
        first_choice(document, &["message"])?.map_or(Ok(false), |message| surround_text(message, before, after))
    }

    fn say(&self, shown: &Turn, text: &str) -> Result<(Value, Vec<Message>)> {
        let mut chunk = if shown.head.is_object() { shown.head.clone() } else { json!({}) };
        let delta = if text.is_empty() { json!({}) } else { self.text_part(text) };
        set(&mut chunk, "choices", json!([{"index": 0, "delta": delta, "finish_reason": null}]));
        Ok((delta, vec![Message::new(None, chunk)]))
    }

    fn describe(&self, part: &Value) -> Part {
        if is_call(part) { Part::Call(string(&part["id"])) } else { Part::Text(text_of(&part["content"])) }
    }

    fn text_part(&self, text: &str) -> Value {
        json!({"content": text})
    }

    fn result(&self, call: &Value, why: &str) -> Option<Value> {
        Some(json!({"role": "tool", "tool_call_id": call["id"].as_str()?, "content": why}))
    }

    fn entries(&self, parts: Vec<Value>) -> Vec<Value> {
        entries(parts)
    }

    fn read_entry(&self, message: Value) -> (Author, Vec<Value>) {
        read_entry(message)
    }

    fn follow(&self, request: &mut tree::Node, _: &Turn) -> Result<()> {
        free_tool_choice(request)
    }
}

fn first_choice<'n>(chunk: &'n mut Node, path: &[&str]) -> Result<Option<&'n mut Node>> {
    let choice = chunk.items_at(&["choices"])?.and_then(|choices| choices.first_mut());
    Ok(choice.map_or(Ok(None), |choice| choice.at(path))?)
}

pub fn is_call(part: &Value) -> bool {
    part["function"].is_object() || part["custom"].is_object()
}

/// Adds a message, or a piece of one. The filter has made each call whole.
pub fn gather_message(turn: &mut Turn, piece: &Value) {
    if turn.parts.is_empty() && piece.is_object() {
        turn.parts.push(json!({}));
    }
    turn.parts.first_mut().into_iter().for_each(|message| merge(message, piece));
    for mut call in items(&piece["tool_calls"]).iter().filter(|call| is_call(call)).cloned() {
        remove(&mut call, "index");
        turn.parts.push(call);
    }
}

/// Takes the text and the reasoning, under any of the names that servers give it. They refuse their other fields.
fn merge(message: &mut Value, piece: &Value) {
    for (key, value) in piece.as_object().into_iter().flatten().filter(|(_, value)| *value != "") {
        let is_reasoning = key.starts_with("reasoning") || key.starts_with("thinking") || key == "extra_content";
        match (key.as_str(), &message[key], value) {
            ("content", Value::Array(_), Value::String(_)) => append(message, key, &text_list(value)),
            ("content", text @ Value::String(_), Value::Array(_)) => {
                let text = text_list(text);
                set(message, key, text);
                append(message, key, value);
            }
            ("reasoning_details", _, Value::Array(details)) => details.iter().for_each(|one| add_detail(message, one)),
            _ if key == "content" || is_reasoning => append(message, key, value),
            _ => {}
        }
    }
}

fn text_list(text: &Value) -> Value {
    json!([{"type": "text", "text": text}])
}

/// OpenRouter streams one signed thought as many details, and needs it back as one.
fn add_detail(message: &mut Value, detail: &Value) {
    let last = message.get_mut("reasoning_details").and_then(Value::as_array_mut).and_then(|all| all.last_mut());
    let goes_on = |last: &&mut Value| {
        let is_text = detail["type"] == "reasoning.text" || detail["type"] == "reasoning.summary";
        is_text && last["type"] == detail["type"] && last["index"] == detail["index"]
    };
    let Some(last) = last.filter(goes_on) else { return append(message, "reasoning_details", &json!([detail])) };
    for key in ["text", "summary", "signature"] {
        append(last, key, &detail[key]);
    }
}

pub fn entries(parts: Vec<Value>) -> Vec<Value> {
    let mut message = json!({"role": "assistant", "content": ""});
    let (calls, pieces): (Vec<_>, Vec<_>) = parts.into_iter().partition(is_call);
    pieces.iter().for_each(|piece| merge(&mut message, piece));
    if let Some(Value::Array(content)) = message.get_mut("content") {
        content.retain(|part| part["text"] != "");
    }
    if !calls.is_empty() {
        set(&mut message, "tool_calls", calls);
    } else if message["content"] == "" {
        return Vec::new();
    }
    vec![message]
}

pub fn read_entry(mut message: Value) -> (Author, Vec<Value>) {
    let calls = remove(&mut message, "tool_calls").unwrap_or_default();
    (author(&message), [message].into_iter().chain(items(&calls).iter().cloned()).collect())
}

pub fn author(message: &Value) -> Author {
    match message["role"].as_str() {
        Some("assistant") => Author::Model,
        Some("user") => Author::User,
        _ => Author::Other,
    }
}

/// Adds the texts of other parts to a whole message.
pub fn surround_text(message: &mut Node, before: &[Value], after: &[Value]) -> Result<bool> {
    let [before, after] =
        [before, after].map(|parts| parts.iter().map(|part| text_of(&part["content"])).collect::<String>());
    if let Some(list) = message.items_at(&["content"])? {
        let part = |text: String| (!text.is_empty()).then(|| Node::from(json!({"type": "text", "text": text})));
        list.splice(..0, part(before));
        list.extend(part(after));
    } else if !before.is_empty() || !after.is_empty() {
        let own = message.string_at(&["content"])?.unwrap_or_default();
        message.set("content", format!("{before}{own}{after}").as_str())?;
    }
    Ok(true)
}
