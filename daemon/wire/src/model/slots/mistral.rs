//! Mistral's Conversations. A call is a `function.call` entry. In a stream, each piece has its name and ids.

use serde_json::{Value, json};

use super::layout::{self, Context, Event, Held, Ids, Layout, Role};
use crate::model::Result;
use crate::model::call::{self, Found, Node, Path};
use crate::model::framing::Message;

const PIECE: &str = "function.call.delta";

pub struct Mistral;

impl Layout for Mistral {
    const INDEX: &str = "output_index";
    const ITEM: Path = &[];
    const ARGUMENTS: Path = &["arguments"];
    const LISTS: &[Path] = &[&["outputs"], &["entries"]];
    const SINGLES: &[Path] = &[Self::ITEM];

    fn classify(&self, message: &mut Message) -> Result<Event> {
        match layout::kind(message, "type", |name| name == PIECE)?.as_str() {
            PIECE => {
                let body = message.edit();
                body.set("type", PIECE)?;
                let event = Event::fragment(Role::NamedFragment, body, Self::INDEX, Self::ARGUMENTS)?;
                Ok(Event { ids: Ids::at(body, &[&["tool_call_id"]])?, ..event })
            }
            "conversation.response.done" => Event::new(Role::End, &mut message.body, Self::INDEX),
            _ => Event::new(Role::Other, &mut message.body, Self::INDEX),
        }
    }

    fn observe(&self, context: &mut Context, _: Role, message: &mut Message) -> Result<()> {
        // A history also has the calls that were answered long ago.
        if message.body.at(&["entries"])?.is_none() {
            context.conversation = call::text(&mut message.body, &["conversation_id"])?.or(context.conversation.take());
        }
        Ok(())
    }

    /// The SDK tells an entry without a type by its fields.
    fn call(&self, entry: &mut Node) -> Result<Option<Found>> {
        let (id, name) = (entry.string_at(&["tool_call_id"])?, entry.string_at(&["name"])?);
        match entry.string_at(&["type"])?.as_deref() {
            Some("function.call" | PIECE) => {}
            None if id.is_some() && name.is_some() => {}
            _ => return Ok(None),
        }
        Found::new(entry, id, name, Self::ARGUMENTS).map(Some)
    }

    /// The SDK joins all that has one index. Arguments that are never empty cannot join into another call.
    fn send_call(&self, held: Held, mut item: Node, out: &mut Vec<Message>) -> Result<()> {
        if item.string_at(Self::ARGUMENTS)?.is_some_and(|arguments| arguments.trim().is_empty()) {
            item.set("arguments", "{}")?;
        }
        let Some(mut message) = held.start else { return Ok(()) };
        *message.edit() = item;
        out.push(message);
        Ok(())
    }

    fn notice(&self, removed: &mut Node, text: &str) -> Result<Value> {
        let mut entry = json!({"object": "entry", "type": "message.output", "role": "assistant", "content": text});
        call::copy(removed, &["id", "created_at"])?.into_iter().for_each(|(key, value)| entry[key] = value);
        Ok(entry)
    }

    fn notice_events(&self, held: &mut Held, removed: &mut Node, text: &str) -> Result<Vec<Message>> {
        let (id, index) = (removed.string_at(&["id"])?.unwrap_or_default(), held.index.unwrap_or(0));
        let event =
            json!({"type": "message.output.delta", "id": id, Self::INDEX: index, "role": "assistant", "content": text});
        Ok(vec![layout::named("type", event)])
    }

    fn refusal(&self, entry: &mut Node, text: &str) -> Result<Option<(String, Value)>> {
        let result = |id: String| (id.clone(), json!({"type": "function.result", "tool_call_id": id, "result": text}));
        Ok(call::text(entry, &["tool_call_id"])?.map(result))
    }

    /// There is no event for this, but the SDK hands on one that it does not know.
    fn keep_alive(&self, _: &Context) -> Option<Message> {
        Some(layout::named("type", json!({"type": "ping"})))
    }
}
