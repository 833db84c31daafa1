//! Vercel's AI Gateway. Clients run a `tool-call` part, which is whole. The parts before it are only shown.

use serde_json::{Value, json};

use super::layout::{Context, Event, Held, Ids, Layout, Role};
use crate::model::Result;
use crate::model::call::{self, Found, Node, Path};
use crate::model::framing::Message;

pub struct Vercel;

impl Layout for Vercel {
    /// Parts have none.
    const INDEX: &str = "index";
    const ITEM: Path = &[];
    const ARGUMENTS: Path = &["input"];
    const LISTS: &[Path] = &[&["content"]];
    const SINGLES: &[Path] = &[];
    const FINISH: (&[Path], &str, &str) = (&[&["finishReason"], &["finishReason", "unified"]], "tool-calls", "stop");
    const RESTATES: bool = true;

    fn classify(&self, message: &mut Message) -> Result<Event> {
        let body = &mut message.body;
        let event = match body.string_at(&["type"])?.as_deref() {
            Some("tool-input-start") => Event::new(Role::Start, body, Self::INDEX)?,
            Some("tool-input-delta") => Event::fragment(Role::SharedFragment, body, Self::INDEX, &["delta"])?,
            Some("tool-input-end") => Event::new(Role::Repeat, body, Self::INDEX)?,
            Some("tool-call") => Event::new(Role::Stop, body, Self::INDEX)?,
            Some("finish") => Event::new(Role::End, body, Self::INDEX)?,
            _ => Event::new(Role::Other, body, Self::INDEX)?,
        };
        Ok(Event { ids: Ids::at(body, &[&["toolCallId"], &["id"]])?, ..event })
    }

    fn call(&self, part: &mut Node) -> Result<Option<Found>> {
        let is_call = matches!(part.string_at(&["type"])?.as_deref(), Some("tool-call" | "tool-input-start"));
        if !is_call || call::is_true(part, "providerExecuted")? {
            return Ok(None);
        }
        let (id, name) = (id_of(part)?, part.string_at(&["toolName"])?);
        Found::new(part, id, name, Self::ARGUMENTS).map(Some)
    }

    fn is_final(&self, _: &mut Held) -> Result<bool> {
        Ok(true)
    }

    fn assemble(&self, held: &mut Held) -> Result<Node> {
        if let Some(part) = self.item_of(held.stop.as_mut())? {
            return Ok(part);
        }
        let mut part = self.item_of(held.start.as_mut())?.unwrap_or_else(|| Value::Null.into());
        part.set("input", held.arguments.text())?;
        Ok(part)
    }

    fn send_call(&self, held: Held, mut part: Node, out: &mut Vec<Message>) -> Result<()> {
        if let Some(mut start) = held.start {
            part.at(&["toolName"])?.map(|name| start.edit().set("toolName", name.clone())).transpose()?;
            let (id, input) = (id_of(&mut start.body)?, call::text(&mut part, Self::ARGUMENTS)?);
            out.push(start);
            out.extend(
                input.map(|input| Message::new(None, json!({"type": "tool-input-delta", "id": id, "delta": input}))),
            );
        }
        out.extend(held.between);
        if let Some(mut stop) = held.stop {
            *stop.edit() = part;
            out.push(stop);
        }
        Ok(())
    }

    fn notice(&self, _: &mut Node, text: &str) -> Result<Value> {
        Ok(json!({"type": "text", "text": text}))
    }

    fn notice_events(&self, _: &mut Held, removed: &mut Node, text: &str) -> Result<Vec<Message>> {
        let id = format!("toolgate-{}", id_of(removed)?.unwrap_or_default());
        let parts = [
            json!({"type": "text-start", "id": id}),
            json!({"type": "text-delta", "id": id, "delta": text}),
            json!({"type": "text-end", "id": id}),
        ];
        Ok(parts.map(|part| Message::new(None, part)).into())
    }

    /// The client skips these unless it asked for them.
    fn keep_alive(&self, _: &Context) -> Option<Message> {
        Some(Message::new(None, json!({"type": "raw", "rawValue": {}})))
    }
}

fn id_of(part: &mut Node) -> Result<Option<String>> {
    Ok(call::text(part, &["toolCallId"])?.or(call::text(part, &["id"])?))
}
