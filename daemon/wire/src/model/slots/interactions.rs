//! Gemini's Interactions API. A call is a `function_call` step.

use serde_json::{Value, json};

use super::layout::{self, Context, Event, Held, Layout, Role};
use crate::model::Result;
use crate::model::call::{self, Found, Node, Path};
use crate::model::framing::Message;

const KIND: &str = "event_type";

pub struct Interactions;

impl Layout for Interactions {
    const INDEX: &str = "index";
    const ITEM: Path = &["step"];
    const ARGUMENTS: Path = &["arguments"];
    // `outputs`, `content` and a whole call in a `delta` are the API's earlier forms.
    const LISTS: &[Path] = &[&["steps"], &["interaction", "steps"], &["outputs"], &["interaction", "outputs"]];
    const SINGLES: &[Path] = &[Self::ITEM, &["delta"], &["content"]];
    const FINISH: (&[Path], &str, &str) = (&[&["status"], &["interaction", "status"]], "requires_action", "completed");

    fn classify(&self, message: &mut Message) -> Result<Event> {
        let kind = layout::kind(message, KIND, |name| name.starts_with("step."))?;
        let body = &mut message.body;
        let role = match kind.as_str() {
            "step.start" => Role::Start,
            _ if body.string_at(&["delta", "type"])?.as_deref() == Some("arguments_delta") => {
                return Event::fragment(Role::SharedFragment, body, Self::INDEX, &["delta", "arguments"]);
            }
            "step.stop" => Role::Stop,
            "interaction.completed" => Role::End,
            _ if body.string_at(&["status"])?.as_deref() == Some("requires_action") => Role::Finish,
            _ => Role::Other,
        };
        Event::new(role, body, Self::INDEX)
    }

    fn observe(&self, context: &mut Context, _: Role, message: &mut Message) -> Result<()> {
        let paths: &[Path] =
            if message.is_document { &[&["id"]] } else { &[&["interaction", "id"], &["interaction_id"]] };
        for path in paths {
            context.id = call::text(&mut message.body, path)?.or(context.id.take());
        }
        Ok(())
    }

    fn call(&self, step: &mut Node) -> Result<Option<Found>> {
        if step.string_at(&["type"])?.as_deref() != Some("function_call") {
            return Ok(None);
        }
        let (id, name) = (step.string_at(&["id"])?, step.string_at(&["name"])?);
        Found::new(step, id, name, Self::ARGUMENTS).map(Some)
    }

    fn delta(&self, index: Option<u64>, arguments: &str) -> Option<Message> {
        let delta = json!({"type": "arguments_delta", "arguments": arguments});
        Some(layout::named(KIND, json!({KIND: "step.delta", "index": index, "delta": delta})))
    }

    fn notice(&self, _: &mut Node, text: &str) -> Result<Value> {
        Ok(json!({"type": "model_output", "content": [{"type": "text", "text": text}]}))
    }

    fn notice_events(&self, held: &mut Held, _: &mut Node, text: &str) -> Result<Vec<Message>> {
        let events = [
            json!({KIND: "step.start", "index": held.index, "step": {"type": "model_output"}}),
            json!({KIND: "step.delta", "index": held.index, "delta": {"type": "text", "text": text}}),
            json!({KIND: "step.stop", "index": held.index}),
        ];
        Ok(events.map(|event| layout::named(KIND, event)).into())
    }

    fn refusal(&self, step: &mut Node, text: &str) -> Result<Option<(String, Value)>> {
        let (Some(id), name) = (step.string_at(&["id"])?, step.string_at(&["name"])?) else { return Ok(None) };
        let result = json!({"type": "function_result", "call_id": id, "name": name, "result": text, "is_error": true});
        Ok(Some((id, result)))
    }

    fn keep_alive(&self, context: &Context) -> Option<Message> {
        let id = context.id.as_ref()?;
        Some(layout::named(
            KIND,
            json!({KIND: "interaction.status_update", "interaction_id": id, "status": "in_progress"}),
        ))
    }
}
