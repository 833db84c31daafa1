//! OpenAI Responses, and Realtime, which has the same events. A call is repeated in up to five of them. The item in
//! `output_item.done` is the one that is judged, and the others are rebuilt from it.

mod items;

use serde_json::{Value, json};

pub use self::items::NOTICE_ID;
use super::layout::{self, Context, Event, Held, Ids, Layout, Role};
use crate::model::Result;
use crate::model::call::{self, Found, Node, Path};
use crate::model::framing::Message;

const SEQUENCE: &str = "sequence_number";

pub struct Responses {
    pub realtime: bool,
}

impl Layout for Responses {
    const INDEX: &str = "output_index";
    const ITEM: Path = &["item"];
    const ARGUMENTS: Path = &["arguments"];
    const LISTS: &[Path] = &[&["output"], &["response", "output"], &["data"]];
    const SINGLES: &[Path] = &[Self::ITEM, &[]];
    const RESTATES: bool = true;

    fn classify(&self, message: &mut Message) -> Result<Event> {
        let kind = layout::kind(message, "type", |name| name.starts_with("response."))?;
        let body = &mut message.body;
        let role = match kind.strip_prefix("response.").unwrap_or_default() {
            "created" => Role::Begin,
            "output_item.added" => Role::Start,
            "output_item.done" => Role::Stop,
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => Role::Fragment,
            // With a name it is a whole call, which is judged if no slot is open for it.
            "function_call_arguments.done" if body.at(&["name"])?.is_some() => Role::Repeat,
            "function_call_arguments.done" | "custom_tool_call_input.done" => Role::Summary,
            "completed" | "incomplete" | "failed" | "done" => Role::End,
            kind if kind.starts_with("shell_call_command.") => Role::SharedFragment,
            kind if kind.contains("_call") || body.at(Self::ITEM)?.is_some() => Role::Repeat,
            _ => Role::Other,
        };
        let mut event = match role {
            Role::Fragment => Event::fragment(role, body, Self::INDEX, &["delta"])?,
            _ => Event::new(role, body, Self::INDEX)?,
        };
        event.ids = Ids::at(body, &[&["item_id"], &["item", "id"], &["item", "call_id"], &["call_id"]])?;
        Ok(event)
    }

    fn lane(&self, body: &mut Node) -> Result<Option<String>> {
        match self.realtime {
            true => Ok(body.string_at(&["response_id"])?.or(body.string_at(&["response", "id"])?)),
            false => Ok(body.string_at(&["stream_id"])?),
        }
    }

    fn observe(&self, context: &mut Context, role: Role, message: &mut Message) -> Result<()> {
        let root: Path = if message.is_document { &[] } else { &["response"] };
        if let Some(response) = message.body.at(root)?.filter(|_| !self.realtime) {
            context.id = call::text(response, &["id"])?.or(context.id.take());
            context.conversation = call::text(response, &["conversation", "id"])?.or(context.conversation.take());
        }
        if role == Role::Begin || (role == Role::Start && !context.holding) {
            context.echo = call::copy(&mut message.body, &["stream_id", SEQUENCE])?;
            context.echo.insert("type".into(), "keepalive".into());
            // A client resumes after the last number that it saw, and it has not seen a held start.
            if let Some(number) = context.echo.get_mut(SEQUENCE).filter(|_| role == Role::Start) {
                *number = number.as_u64().unwrap_or(0).saturating_sub(1).into();
            }
        }
        Ok(())
    }

    fn call(&self, item: &mut Node) -> Result<Option<Found>> {
        items::call(item)
    }

    fn holds_call(&self, event: &mut Node) -> Result<Option<bool>> {
        match event.at(Self::ITEM)? {
            Some(item) => Ok(Some(items::call(item)?.is_some())),
            None => Ok(items::call(event)?.map(|_| true)),
        }
    }

    fn is_final(&self, held: &mut Held) -> Result<bool> {
        let item = held.stop.as_mut().map(|stop| stop.body.at(Self::ITEM)).transpose()?.flatten();
        Ok(held.arguments.is_closed() || item.map_or(Ok(None), items::unfilled_key)?.is_none())
    }

    fn is_complete(&self, message: &mut Message) -> Result<bool> {
        let status = message.body.string_at(&["response", "status"])?;
        let kind = message.body.string_at(&["type"])?;
        Ok(status.map_or(kind.as_deref() == Some("response.completed"), |status| status == "completed"))
    }

    /// Some servers leave the arguments out of the stop, and have them only in an earlier event.
    fn assemble(&self, held: &mut Held) -> Result<Node> {
        let (start, stop) = (self.item_of(held.start.as_mut())?, self.item_of(held.stop.as_mut())?);
        let is_stopped = stop.is_some();
        let mut item = stop.or_else(|| start.clone()).unwrap_or_else(|| Value::Null.into());
        let key = if is_stopped { items::unfilled_key(&mut item)? } else { items::streamed_key(&mut item)? };
        let Some(key) = key else { return Ok(item) };
        let opening = start.map_or(Ok(None), |mut start| start.string_at(&[key]))?.unwrap_or_default();
        let pieces = held.arguments.text();
        let arguments =
            if key == "arguments" && held.arguments.is_json() { pieces.to_owned() } else { opening + pieces };
        if !arguments.is_empty() {
            item.set(key, arguments.as_str())?;
        }
        for message in &mut held.between {
            call::text(&mut message.body, &[key])?.map(|whole| item.set(key, whole.as_str())).transpose()?;
        }
        Ok(item)
    }

    fn send_call(&self, held: Held, mut item: Node, out: &mut Vec<Message>) -> Result<()> {
        let mut opening = item.clone();
        let key = items::streamed_key(&mut item)?;
        let arguments = key.map_or(Ok(None), |key| item.string_at(&[key]))?;
        let mut between = Vec::new();
        for mut message in held.between {
            let role = self.classify(&mut message)?.role;
            let body = message.edit();
            match (key, &arguments) {
                // Realtime's `conversation.item.added` and `.done`, which get their item below.
                _ if body.at(Self::ITEM)?.is_some() => {}
                (Some(key), Some(arguments)) if role == Role::Fragment => {
                    opening.set(key, "")?;
                    body.set("delta", arguments.as_str())?;
                }
                (Some(key), Some(arguments)) if body.at(&[key])?.is_some() => body.set(key, arguments.as_str())?,
                _ => continue,
            }
            for field in ["name", "namespace", "call_id"] {
                if body.remove(field)?.is_some() {
                    item.at(&[field])?.map(|value| body.set(field, value.clone())).transpose()?;
                }
            }
            between.push(message);
        }
        call::replace(&mut opening, &["status"], &["completed"], "in_progress")?;
        for mut message in held.start.into_iter().chain(between).chain(held.stop) {
            let kind = message.body.string_at(&["type"])?.or(message.name.clone());
            let item = if kind.is_some_and(|kind| kind.ends_with(".done")) { &item } else { &opening };
            message.edit().at(Self::ITEM)?.into_iter().for_each(|place| *place = item.clone());
            out.push(message);
        }
        Ok(())
    }

    fn notice(&self, removed: &mut Node, text: &str) -> Result<Value> {
        items::notice(removed, text, self.realtime)
    }

    fn notice_events(&self, held: &mut Held, removed: &mut Node, text: &str) -> Result<Vec<Message>> {
        let done = self.notice(removed, text)?;
        let (mut added, part) = (done.clone(), &done["content"][0]);
        (added["status"], added["content"]) = ("in_progress".into(), json!([]));
        let mut empty_part = part.clone();
        empty_part["text"] = "".into();
        let id = &done["id"];
        let events = [
            ("output_item.added", json!({"item": added})),
            ("content_part.added", json!({"item_id": id, "content_index": 0, "part": empty_part})),
            ("output_text.delta", json!({"item_id": id, "content_index": 0, "delta": text, "logprobs": []})),
            ("output_text.done", json!({"item_id": id, "content_index": 0, "text": text, "logprobs": []})),
            ("content_part.done", json!({"item_id": id, "content_index": 0, "part": part})),
            ("output_item.done", json!({"item": done})),
        ];
        // The numbers stay within the removed events' own, since a stream is resumed by them.
        let mut frames = Vec::new();
        for source in held.start.iter_mut().chain(&mut held.stop) {
            frames
                .push(call::copy(&mut source.body, &[SEQUENCE, Self::INDEX, "stream_id", "response_id", "event_id"])?);
        }
        let (first, last) = (frames.first().cloned().unwrap_or_default(), frames.pop().unwrap_or_default());
        let message = |(kind, fields): (&str, Value)| {
            let mut event = json!({"type": format!("response.{kind}")});
            let frame = if kind == "output_item.done" { &last } else { &first };
            frame
                .iter()
                .chain(fields.as_object().into_iter().flatten())
                .for_each(|(key, value)| event[key] = value.clone());
            layout::named("type", event)
        };
        Ok(events.map(message).into())
    }

    fn refusal(&self, removed: &mut Node, text: &str) -> Result<Option<(String, Value)>> {
        if self.realtime { Ok(None) } else { items::refusal(removed, text) }
    }

    fn notice_id(&self, removed: &mut Node) -> Result<Option<String>> {
        items::notice_id(removed).map(Some)
    }

    /// A response with several agents takes outputs as it runs.
    fn awaits_output(&self, removed: &mut Node) -> Result<bool> {
        Ok(removed.at(&["agent"])?.is_some())
    }

    /// Not `response.in_progress`: Node's SDK would replace the output that it has gathered with that event's.
    fn keep_alive(&self, context: &Context) -> Option<Message> {
        (!self.realtime && !context.echo.is_empty()).then(|| layout::named("type", context.echo.clone().into()))
    }
}
