//! Cohere's Chat. A whole answer has its calls as Chat Completions does. A stream numbers them apart from its text.

use serde_json::{Value, json};

use super::layout::{self, Context, Event, Held, Layout, Role};
use crate::model::call::{Found, Node, Path};
use crate::model::framing::Message;
use crate::model::judge::{Review, Tally};
use crate::model::{Result, chat, unreadable};

const PIECE: Path = &["delta", "message", "tool_calls", "function", "arguments"];

pub struct Cohere;

impl Layout for Cohere {
    const INDEX: &str = "index";
    const ITEM: Path = &["delta", "message", "tool_calls"];
    const ARGUMENTS: Path = &["function", "arguments"];
    const LISTS: &[Path] = &[];
    const SINGLES: &[Path] = &[];
    const FINISH: (&[Path], &str, &str) = (&[&["finish_reason"], &["delta", "finish_reason"]], "TOOL_CALL", "COMPLETE");
    const COUNTS_CALLS_APART: bool = true;

    fn classify(&self, message: &mut Message) -> Result<Event> {
        let kind = layout::kind(message, "type", |name| name.starts_with("tool-call-"))?;
        let body = &mut message.body;
        let is_named = body.at(&["delta", "message", "tool_calls", "function", "name"])?.is_some();
        let role = match kind.as_str() {
            "tool-call-start" if body.items_at(Self::ITEM)?.is_none() => Role::Start,
            "tool-call-delta" => Role::Fragment,
            "tool-call-end" if !is_named => return Event::new(Role::Stop, body, Self::INDEX),
            _ if is_named || body.items_at(Self::ITEM)?.is_some_and(|calls| !calls.is_empty()) => {
                return unreadable("a call lies outside the events of calls");
            }
            "message-end" => return Event::new(Role::End, body, Self::INDEX),
            _ => return Ok(Event { index: None, ..Event::new(Role::Other, body, Self::INDEX)? }),
        };
        Event::fragment(role, body, Self::INDEX, PIECE)
    }

    fn observe(&self, context: &mut Context, _: Role, message: &mut Message) -> Result<()> {
        context.texts += u64::from(message.body.string_at(&["type"])?.as_deref() == Some("content-start"));
        Ok(())
    }

    fn call(&self, item: &mut Node) -> Result<Option<Found>> {
        let (id, name) = (item.string_at(&["id"])?, item.string_at(&["function", "name"])?);
        Found::new(item, id, name, Self::ARGUMENTS).map(Some)
    }

    /// Only a start has a call.
    fn holds_call(&self, event: &mut Node) -> Result<Option<bool>> {
        Ok(event.at(&["delta", "message", "tool_calls", "function"])?.map(|_| true))
    }

    fn sift(&self, review: &mut Review, body: &mut Node) -> Result<Tally> {
        let Some(message) = body.at(&["message"])? else { return Ok(Tally::default()) };
        let had_content = message.at(&["content"])?.is_some();
        let tally = chat::sift_message(review, message, false)?;
        // Content is a list here.
        if let Some(text) = message.string_at(&["content"])?.filter(|_| !had_content) {
            message
                .set("content", Value::from_iter((!text.is_empty()).then(|| json!({"type": "text", "text": text}))))?;
        }
        Ok(tally)
    }

    fn open(&self, item: &mut Node) -> Result<()> {
        item.at(Self::ARGUMENTS)?.into_iter().for_each(|arguments| *arguments = "".into());
        Ok(())
    }

    fn delta(&self, index: Option<u64>, arguments: &str) -> Option<Message> {
        let delta = json!({"message": {"tool_calls": {"function": {"arguments": arguments}}}});
        Some(layout::named("type", json!({"type": "tool-call-delta", "index": index, "delta": delta})))
    }

    fn notice(&self, _: &mut Node, text: &str) -> Result<Value> {
        Ok(json!({"type": "text", "text": text}))
    }

    fn notice_events(&self, held: &mut Held, _: &mut Node, text: &str) -> Result<Vec<Message>> {
        let content = |content: Value| json!({"message": {"content": content}});
        let events = [
            json!({"type": "content-start", "index": held.index, "delta": content(json!({"type": "text", "text": ""}))}),
            json!({"type": "content-delta", "index": held.index, "delta": content(json!({"text": text}))}),
            json!({"type": "content-end", "index": held.index}),
        ];
        Ok(events.map(|event| layout::named("type", event)).into())
    }

    fn keep_alive(&self, _: &Context) -> Option<Message> {
        Some(layout::named("type", json!({"type": "tool-plan-delta", "delta": {"message": {"tool_plan": ""}}})))
    }
}
