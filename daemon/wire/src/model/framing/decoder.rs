//! Tells a body's format from its first bytes, and cuts it into frames. No byte is searched twice.

use std::collections::VecDeque;

use memchr::{memchr, memchr2};

use super::{Format, Frame, aws, without_bom};
use crate::json::tree::Node;
use crate::model::pieces::Nesting;
use crate::model::{Api, FilterError, Result, unreadable};
use crate::sse::{self, BOM};

pub struct Decoder {
    api: Api,
    limit: usize,
    format: Option<Format>,
    ended: bool,
    /// Holds the bytes once the format is SSE.
    events: sse::Framer,
    buffer: Vec<u8>,
    start: usize,
    /// How far past `start` the search for the frame's end has come.
    searched: usize,
    mid_line: bool,
    /// The white space that the body starts with does not end in a line break.
    indented: bool,
    nesting: Nesting,
    message_lengths: VecDeque<usize>,
}

impl Decoder {
    pub fn for_body(api: Api, limit: usize) -> Self {
        Self {
            api,
            limit,
            format: None,
            ended: false,
            events: sse::Framer::new(limit),
            buffer: Vec::new(),
            start: 0,
            searched: 0,
            mid_line: false,
            indented: false,
            nesting: Nesting::default(),
            message_lengths: VecDeque::new(),
        }
    }

    pub fn for_websocket(api: Api, limit: usize) -> Self {
        Self { format: Some(Format::Socket), ..Self::for_body(api, limit) }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        match self.format {
            Some(Format::Sse) => return self.events.push(bytes),
            Some(Format::Socket) => self.message_lengths.push_back(bytes.len()),
            _ => {}
        }
        if self.start >= self.rest().len() {
            self.buffer.drain(..std::mem::take(&mut self.start));
            self.buffer.shrink_to((self.buffer.len() * 2).max(64 * 1024));
        }
        self.buffer.extend_from_slice(bytes);
    }

    pub fn end(&mut self) {
        self.ended = true;
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    pub fn format(&self) -> Option<Format> {
        self.format
    }

    pub fn is_document(&self) -> bool {
        self.format == Some(Format::Document)
    }

    pub fn held(&self) -> usize {
        self.rest().len() + self.events.held()
    }

    pub fn next_frame(&mut self) -> Result<Option<Frame<'_>>> {
        let too_large = FilterError::TooLarge { limit: self.limit };
        if self.format.is_none() {
            // Some servers keep a slow JSON answer alive with white space, so that goes at once.
            let (from, space) = (self.start, self.rest().len() - self.rest().trim_ascii_start().len());
            if space > 0 {
                self.start += space;
                self.indented = !matches!(self.buffer[self.start - 1], b'\n' | b'\r');
                return Ok(Some(Frame {
                    format: Format::Text,
                    raw: &self.buffer[from..self.start],
                    unfinished: false,
                }));
            }
            self.buffer.drain(..std::mem::take(&mut self.start));
            self.format = self.sniff();
            if self.format.is_some() {
                (self.searched, self.mid_line) = (0, self.indented && self.api != Api::Ollama);
            }
        }
        let length = match self.format {
            Some(Format::Text) => self.text_length(),
            _ => None,
        };
        let length = match self.format {
            Some(Format::Sse) => return self.next_event().map_err(|_| too_large),
            Some(Format::Lines) => self.line_length(),
            Some(Format::Array) => self.element_length(),
            Some(Format::Aws) => self.aws_length()?,
            Some(Format::Socket) => self.message_lengths.pop_front(),
            Some(Format::Text | Format::Document) | None => length,
        };
        let available = self.rest().len();
        if length.unwrap_or(available) > self.limit && self.format != Some(Format::Text) {
            return Err(too_large);
        }
        let Some(format) = self.format.filter(|_| length.is_some() || (self.ended && available > 0)) else {
            return Ok(None);
        };
        let unfinished = length.is_none() && format != Format::Document;
        if unfinished && format == Format::Aws {
            return Err(FilterError::Cut);
        }
        let from = self.start;
        (self.start, self.searched) = (from + length.unwrap_or(available), 0);
        Ok(Some(Frame { format, raw: &self.buffer[from..self.start], unfinished }))
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    fn next_event(&mut self) -> Result<Option<Frame<'_>>, sse::TooLarge> {
        let unfinished = self.ended && !self.events.has_event();
        let event = if unfinished && self.events.held() <= self.limit {
            self.events.finish()
        } else {
            self.events.next_event()?
        };
        Ok(event.map(|event| Frame { format: Format::Sse, raw: event.raw, unfinished }))
    }

    fn sniff(&mut self) -> Option<Format> {
        let body = without_bom(&self.buffer);
        let wait = |format| self.ended.then_some(format);
        if self.mid_line {
            // An Ollama body that starts with a brace: a stream, if its first line is whole.
            let Some(offset) = memchr(b'\n', &body[self.searched..]) else {
                self.searched = body.len();
                return wait(Format::Document);
            };
            let whole = Node::parse(&body[..self.searched + offset]).is_ok();
            return Some(if whole { Format::Lines } else { Format::Document });
        }
        if BOM.starts_with(&self.buffer) {
            return wait(Format::Text);
        }
        self.searched = body.len() - body[self.searched..].trim_ascii_start().len();
        match body[self.searched..] {
            [] => wait(Format::Text),
            [0 | 1, ..] if matches!(self.api, Api::Anthropic | Api::Converse) => match self.buffer.first_chunk() {
                Some(&prelude) => Some(aws::frame_length(prelude).map_or(Format::Document, |_| Format::Aws)),
                None => wait(Format::Document),
            },
            [b'{', ..] if self.api == Api::Ollama => {
                self.mid_line = true;
                self.sniff()
            }
            [b'[', ..] if self.api == Api::Gemini => Some(Format::Array),
            // All but the first two start UTF-16 or UTF-32, which Python's JSON parser reads.
            [b'{' | b'[' | 0 | 0xFE | 0xFF, ..] | [_, 0, ..] => Some(Format::Document),
            [_] => wait(Format::Text),
            _ => Some(Format::Text),
        }
    }

    /// How much text can pass now. At a line that a client would read, the format changes instead.
    fn text_length(&mut self) -> Option<usize> {
        const FIELDS: [&[u8]; 2] = [b"data:", b"event:"];
        let rest = &self.buffer[self.start..];
        if !self.mid_line {
            let line = without_bom(rest);
            if FIELDS.iter().any(|field| line.starts_with(field)) {
                self.events.push(rest);
                (self.format, self.buffer, self.start) = (Some(Format::Sse), Vec::new(), 0);
                return None;
            }
            if BOM.starts_with(rest) || FIELDS.iter().any(|field| field.starts_with(line)) {
                return None;
            }
            match line {
                [b'{', ..] if self.api == Api::Ollama => {
                    self.format = Some(Format::Lines);
                    return None;
                }
                [b' ' | b'\t', ..] if self.api == Api::Ollama => return Some(rest.len() - line.len() + 1),
                _ => {}
            }
        }
        let end = memchr2(b'\n', b'\r', rest);
        self.mid_line = end.is_none();
        Some(end.map_or(rest.len(), |end| end + 1)).filter(|&length| length > 0)
    }

    fn line_length(&mut self) -> Option<usize> {
        let length = memchr(b'\n', &self.rest()[self.searched..]).map(|offset| self.searched + offset + 1);
        self.searched = self.rest().len();
        length
    }

    fn element_length(&mut self) -> Option<usize> {
        let unread = &self.buffer[self.start + self.searched..];
        let length = unread.iter().position(|&byte| self.nesting.closes(byte)).map(|at| self.searched + at + 1);
        self.searched += unread.len();
        length
    }

    fn aws_length(&self) -> Result<Option<usize>> {
        let Some(&prelude) = self.rest().first_chunk() else { return Ok(None) };
        match aws::frame_length(prelude) {
            Some(length) => Ok(Some(length).filter(|&length| length <= self.rest().len() || length > self.limit)),
            None => unreadable("an event stream frame has an impossible length"),
        }
    }
}
