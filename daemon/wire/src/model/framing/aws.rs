//! AWS's binary event stream.

use aws_smithy_eventstream::frame::{read_message_from, write_message_to};
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::json::tree::Node;
use crate::model::{FilterError, Result};

/// The event type of a frame that wraps a model's own event, in base64.
const CHUNK: &str = "chunk";

/// The length of the frame that starts with these bytes, if one can.
pub fn frame_length(prelude: [u8; 8]) -> Option<usize> {
    let lengths = u64::from_be_bytes(prelude);
    let (total, headers) = (lengths >> 32, lengths & u64::from(u32::MAX));
    usize::try_from(total).ok().filter(|_| headers + 16 <= total)
}

/// A frame's event type and payload. A chunk is unwrapped, and has no type.
pub fn read(frame: &[u8]) -> Result<(Option<String>, Vec<u8>)> {
    let message = read_message_from(frame).map_err(damaged)?;
    let kind = message.headers().iter().rfind(|header| header.name().as_str() == ":event-type");
    let kind = kind.and_then(|header| header.value().as_string().ok()).map(|kind| kind.as_str().to_owned());
    let wrapped = Node::parse(message.payload()).and_then(|mut payload| payload.string_at(&["bytes"]));
    match wrapped {
        Ok(Some(event)) => Ok((None, BASE64_STANDARD.decode(event).map_err(damaged)?)),
        Err(error) if kind.as_deref() == Some(CHUNK) => Err(error.into()),
        _ => Ok((kind, message.payload().to_vec())),
    }
}

pub fn write_event(kind: &str, payload: String) -> Result<Vec<u8>> {
    write("event", ":event-type", kind, payload)
}

pub fn write_chunk(event: &str) -> Result<Vec<u8>> {
    write_event(CHUNK, serde_json::json!({"bytes": BASE64_STANDARD.encode(event)}).to_string())
}

pub fn write_error(message: &str) -> Result<Vec<u8>> {
    let payload = serde_json::json!({"message": message}).to_string();
    write("exception", ":exception-type", "modelStreamErrorException", payload)
}

fn write(class: &str, kind_header: &'static str, kind: &str, payload: String) -> Result<Vec<u8>> {
    let headers = [(kind_header, kind), (":content-type", "application/json"), (":message-type", class)];
    let headers = headers.map(|(name, value)| Header::new(name, HeaderValue::String(value.to_owned().into())));
    let mut frame = Vec::new();
    write_message_to(&Message::new_from_parts(headers.into(), payload), &mut frame).map_err(damaged)?;
    Ok(frame)
}

fn damaged(cause: impl std::fmt::Display) -> FilterError {
    FilterError::Unreadable(format!("a damaged event stream frame: {cause}"))
}
