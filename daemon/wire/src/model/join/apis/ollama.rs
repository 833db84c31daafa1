//! Ollama's `/api/chat`. Its messages are those of Chat Completions, with calls that may have no id.

use serde_json::{Value, json};

use super::{Author, Counts, Fields, Joinable, Part, Role, chat, is_error, unnumbered_call};
use crate::model::Result;
use crate::model::call::Node;
use crate::model::framing::Message;
use crate::model::join::turn::{Turn, pick, set, text_of};

pub struct Ollama;

impl Joinable for Ollama {
    fn fields(&self) -> &'static Fields {
        &Fields {
            format: &[&["format"]],
            // Clients divide the count by the duration.
            usage: Counts {
                at: &[&[]],
                output: &[&["eval_count"]],
                details: &[&["eval_duration"], &["total_duration"]],
                total: None,
            },
            ..Fields::PLAIN
        }
    }

    fn role(&self, line: &Value) -> Role {
        match line["done"].as_bool() {
            _ if is_error(line) => Role::Failure,
            Some(true) => Role::Last,
            _ => Role::Content,
        }
    }

    fn gather(&self, turn: &mut Turn, line: &Value) {
        turn.head = pick(line, &["model", "created_at"]);
        chat::gather_message(turn, &line["message"]);
    }

    fn take_content(&self, ending: &mut Node) -> Result<Option<Node>> {
        let empty = json!({"role": "assistant", "content": ""});
        let Some(message) = ending.at(&["message"])? else { return Ok(None) };
        if serde_json::from_str::<Value>(&message.json()).is_ok_and(|message| message == empty) {
            return Ok(None);
        }
        let message = std::mem::replace(message, empty.into());
        let mut content = Node::from(Value::from(crate::model::call::copy(ending, &["model", "created_at"])?));
        content.set("message", message)?;
        content.set("done", json!(false))?;
        Ok(Some(content))
    }

    fn surround(&self, document: &mut Node, before: &[Value], after: &[Value]) -> Result<bool> {
        document.at(&["message"])?.map_or(Ok(false), |message| chat::surround_text(message, before, after))
    }

    fn say(&self, shown: &Turn, text: &str) -> Result<(Value, Vec<Message>)> {
        let mut line = if shown.head.is_object() { shown.head.clone() } else { json!({}) };
        set(&mut line, "message", json!({"role": "assistant", "content": text}));
        set(&mut line, "done", false);
        Ok((self.text_part(text), vec![Message::new(None, line)]))
    }

    fn describe(&self, part: &Value) -> Part {
        match chat::is_call(part) {
            true => unnumbered_call(&part["function"]["name"], &part["function"]["arguments"]),
            false => Part::Text(text_of(&part["content"])),
        }
    }

    fn text_part(&self, text: &str) -> Value {
        json!({"content": text})
    }

    fn result(&self, call: &Value, why: &str) -> Option<Value> {
        let mut result = json!({"role": "tool", "tool_name": call["function"]["name"], "content": why});
        call.get("id").into_iter().for_each(|id| set(&mut result, "tool_call_id", id.clone()));
        Some(result)
    }

    fn entries(&self, parts: Vec<Value>) -> Vec<Value> {
        chat::entries(parts)
    }

    fn read_entry(&self, message: Value) -> (Author, Vec<Value>) {
        chat::read_entry(message)
    }
}
