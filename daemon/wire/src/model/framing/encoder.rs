//! Writes messages in the format that the answer came in.

use super::{Format, Message, aws, element_start};
use crate::model::{Api, Result};
use crate::sse::{self, Event};

/// Where frames go: a `Vec<u8>` joins them into a body, and a `Vec<Vec<u8>>` keeps a WebSocket's messages apart.
pub trait Output {
    fn put(&mut self, frame: &[u8]);
}

impl Output for Vec<u8> {
    fn put(&mut self, frame: &[u8]) {
        self.extend_from_slice(frame);
    }
}

impl Output for Vec<Vec<u8>> {
    fn put(&mut self, frame: &[u8]) {
        self.push(frame.to_vec());
    }
}

#[derive(Clone)]
pub struct Encoder {
    api: Api,
    pub format: Format,
    array_opened: bool,
    /// A keep-alive opened the array, so the upstream's own `[` has to become a comma.
    opened_early: bool,
}

impl Encoder {
    pub fn new(api: Api, socket: bool) -> Self {
        let format = if socket { Format::Socket } else { Format::Text };
        Self { api, format, array_opened: false, opened_early: false }
    }

    /// Sends a frame as it came.
    pub fn pass(&mut self, mut raw: &[u8], out: &mut impl Output) {
        self.array_opened |= self.format == Format::Array;
        if std::mem::take(&mut self.opened_early) {
            out.put(b",");
            raw = memchr::memchr(b'[', raw).map_or(raw, |at| &raw[at + 1..]);
        }
        out.put(raw);
    }

    pub fn write(&mut self, message: Message, out: &mut impl Output) -> Result<()> {
        if !message.edited {
            self.pass(&message.raw, out);
            return Ok(());
        }
        let (name, json) = (message.name.as_deref(), message.body.to_string());
        let mut frame = Vec::new();
        match self.format {
            Format::Sse if message.raw.is_empty() => sse::write(name, json.as_bytes(), &mut frame),
            Format::Sse => Event { raw: &message.raw }.write_with_data(json.as_bytes(), &mut frame),
            Format::Aws if self.api == Api::Converse => frame = aws::write_event(name.unwrap_or_default(), json)?,
            Format::Aws => frame = aws::write_chunk(&json)?,
            Format::Array if message.raw.is_empty() => {
                self.opened_early |= !self.array_opened;
                out.put(if std::mem::replace(&mut self.array_opened, true) { b"," } else { b"[" });
                out.put(json.as_bytes());
                return Ok(());
            }
            Format::Array => frame = [&message.raw[..element_start(&message.raw)], json.as_bytes()].concat(),
            Format::Lines => frame = (json + "\n").into_bytes(),
            Format::Document | Format::Socket | Format::Text => frame = json.into_bytes(),
        }
        self.pass(&frame, out);
        Ok(())
    }

    /// Writes the API's error event, if the answer is known to be a stream.
    pub fn fail(&mut self, format: Option<Format>, text: &str, out: &mut impl Output) {
        match format {
            None | Some(Format::Text | Format::Document) => {}
            Some(Format::Aws) => out.put(&aws::write_error(text).unwrap_or_default()),
            Some(format) => {
                self.format = format;
                let (name, event) = self.api.error_event(text);
                // Only an AWS frame can fail to be written.
                self.write(Message::new(name, event), out).ok();
            }
        }
    }
}
