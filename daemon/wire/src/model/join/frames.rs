//! Reads back the frames that a filter has put out.

use serde_json::Value;

use crate::model::framing::{Format, Frame, Message};
use crate::model::{Api, Result};

pub enum Piece {
    Event(Box<Event>),
    /// `[DONE]`.
    Done,
    /// A comment, or anything else that is no JSON.
    Other,
}

pub struct Event {
    /// For editing. What is not edited keeps its bytes.
    pub message: Message,
    /// For reading. Null if the event has something that only a lenient parser takes, such as half a surrogate pair.
    pub value: Value,
}

/// `None` for what only frames the others: an array's brackets and commas, and text before a stream.
pub fn read(api: Api, format: Option<Format>, raw: &[u8]) -> Result<Option<Piece>> {
    let format = match format {
        None | Some(Format::Text) => return Ok(None),
        Some(Format::Array) if !raw.contains(&b'{') => return Ok(None),
        Some(format) => format,
    };
    let frame = Frame { format, raw, unfinished: false };
    let content = frame.open(api, &[])?;
    let Ok(parsed) = Message::parse(frame, &content) else {
        return Ok(Some(if content.payload.starts_with(b"[DONE]") { Piece::Done } else { Piece::Other }));
    };
    // It is framed anew: it may have been a round's first or its unfinished last, and SSE ids count within one round.
    let mut message = Message::new(parsed.name.as_deref(), Value::Null);
    message.body = parsed.body;
    let value = serde_json::from_slice(&content.payload).unwrap_or_default();
    Ok(Some(Piece::Event(Box::new(Event { message, value }))))
}
