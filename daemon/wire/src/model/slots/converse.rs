//! Bedrock Converse. The frame's header names the event, and text blocks have no start.

use serde_json::{Value, json};

use super::layout::{Context, Event, Held, Layout, Role};
use crate::model::call::{Found, Node, Path};
use crate::model::framing::Message;
use crate::model::{Result, unreadable};

pub struct Converse;

impl Layout for Converse {
    const INDEX: &str = "contentBlockIndex";
    const ITEM: Path = &["start"];
    const ARGUMENTS: Path = &["toolUse", "input"];
    const LISTS: &[Path] = &[&["output", "message", "content"]];
    const SINGLES: &[Path] = &[];
    const FINISH: (&[Path], &str, &str) = (&[&["stopReason"]], "tool_use", "end_turn");

    fn classify(&self, message: &mut Message) -> Result<Event> {
        let body = &mut message.body;
        let (starts, goes_on) = (body.at(&["start", "toolUse"])?.is_some(), body.at(&["delta", "toolUse"])?.is_some());
        let role = match message.name.as_deref() {
            _ if starts && goes_on => return unreadable("an event is both a start and a delta"),
            _ if starts => Role::Start,
            _ if goes_on => return Event::fragment(Role::Fragment, body, Self::INDEX, &["delta", "toolUse", "input"]),
            Some("contentBlockStop") => Role::Stop,
            Some("messageStop") => Role::End,
            _ => Role::Other,
        };
        Event::new(role, body, Self::INDEX)
    }

    /// The vendor's own tools count too: only a `type` tells them apart, and older clients do not look at it.
    fn call(&self, block: &mut Node) -> Result<Option<Found>> {
        let Some(tool) = block.at(&["toolUse"])? else { return Ok(None) };
        let (id, name) = (tool.string_at(&["toolUseId"])?, tool.string_at(&["name"])?);
        Found::new(block, id, name, Self::ARGUMENTS).map(Some)
    }

    fn open(&self, block: &mut Node) -> Result<()> {
        block.at(&["toolUse"])?.map(|tool| tool.remove("input")).transpose()?;
        Ok(())
    }

    fn delta(&self, index: Option<u64>, arguments: &str) -> Option<Message> {
        Some(Message::new(
            Some("contentBlockDelta"),
            json!({Self::INDEX: index, "delta": {"toolUse": {"input": arguments}}}),
        ))
    }

    fn notice(&self, _: &mut Node, text: &str) -> Result<Value> {
        Ok(json!({"text": text}))
    }

    fn notice_events(&self, held: &mut Held, _: &mut Node, text: &str) -> Result<Vec<Message>> {
        Ok(vec![
            Message::new(Some("contentBlockDelta"), json!({Self::INDEX: held.index, "delta": {"text": text}})),
            Message::new(Some("contentBlockStop"), json!({Self::INDEX: held.index})),
        ])
    }

    /// Converse has no event for this, but AWS's clients skip those that they do not know.
    fn keep_alive(&self, _: &Context) -> Option<Message> {
        Some(Message::new(Some("keepAlive"), json!({})))
    }
}
