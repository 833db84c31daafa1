//! Makes one well-formed answer of several rounds: it drops the later openings, holds each ending back, and renumbers
//! what lies between.

mod text;

use serde_json::{Value, json};

pub use self::text::GAP;
use super::apis::{Joinable, Part, Role, SoFar};
use super::frames::{self, Event, Piece};
use super::plan::Plan;
use super::recording::Recording;
use super::turn::Turn;
use super::usage::{self, Usage};
use crate::model::call::{self, Node};
use crate::model::framing::{Encoder, Format, Message};
use crate::model::{Api, FilterError, Output, Result, unreadable};
use crate::sse;

const SEQUENCE: &str = "sequence_number";

pub struct Splice {
    api: Api,
    joinable: &'static dyn Joinable,
    format: Format,
    is_document: bool,
    wants_json: bool,
    encoder: Encoder,
    /// All that the client has been sent.
    shown: Turn,
    /// The parts of the rounds before this one, as they were shown.
    earlier: Vec<Value>,
    round: Round,
    /// The round before, whose ending is the answer's if this one fails.
    previous: Option<Round>,
    first_id: Option<String>,
    usage: Usage,
    next_sequence: u64,
    /// How a notice that is on its way through the filter will leave the text: whether more text would need a gap.
    needs_gap: Option<bool>,
    has_notes: bool,
    over: bool,
    size: usize,
    limit: usize,
}

#[derive(Default)]
struct Round {
    /// What the filter has let through.
    turn: Turn,
    /// The client's index of the round's first slot.
    base: u64,
    /// What we said in between: the round's own index of the slot that it precedes, and its part.
    notes: Vec<(u64, Value)>,
    /// `None` is `[DONE]`.
    ending: Vec<Option<Message>>,
}

/// An answer that has ended.
pub struct Ended {
    pub shown: Turn,
    /// Its last round alone.
    pub last: Vec<Value>,
    /// The id that the answer began with, and its last round's.
    pub ids: Option<(String, String)>,
    pub has_notes: bool,
}

impl Splice {
    /// Starts in the middle of the first round.
    pub fn new(plan: &Plan, encoder: Encoder, limit: usize, recording: &Recording) -> Result<Self> {
        let format = encoder.format;
        let mut splice = Self {
            api: plan.api,
            joinable: plan.joinable,
            format,
            is_document: plan.is_document(Some(format)),
            wants_json: plan.wants_json,
            encoder: encoder.clone(),
            shown: Turn::default(),
            earlier: Vec::new(),
            round: Round::default(),
            previous: None,
            first_id: None,
            usage: Usage::new(&plan.joinable.fields().usage),
            next_sequence: 0,
            needs_gap: None,
            has_notes: false,
            over: false,
            size: 0,
            limit,
        };
        for frame in recording.sent()? {
            if matches!(splice.take(&frame, Some(format), &mut Vec::<u8>::new())?, Role::Last | Role::Failure) {
                return unreadable("a call comes after the answer's end");
            }
        }
        splice.round.ending.clear();
        Ok(Self { encoder, ..splice })
    }

    pub fn is_document(&self) -> bool {
        self.is_document
    }

    pub fn is_over(&self) -> bool {
        self.over
    }

    pub fn has_ending(&self) -> bool {
        !self.round.ending.is_empty()
    }

    pub fn held(&self) -> usize {
        usize::from(!self.over && (self.previous.is_some() || self.has_ending()))
    }

    /// A stream's events are far longer than what they add to a turn. A document is kept in several forms.
    pub fn memory(&self) -> usize {
        self.size * if self.is_document { 4 } else { 2 }
    }

    pub fn count(&mut self, bytes: usize) {
        self.size += bytes;
    }

    /// Takes a frame from the filter. After [`Role::Last`] and [`Role::Failure`], the round has to be ended.
    pub fn take(&mut self, raw: &[u8], format: Option<Format>, out: &mut impl Output) -> Result<Role> {
        let Some(piece) = frames::read(self.api, format, raw)? else { return Ok(Role::Content) };
        if format != Some(self.format) && !(self.is_document && format == Some(Format::Lines)) {
            return unreadable("a further round came in another format");
        }
        let Event { mut message, value } = match piece {
            Piece::Event(event) => *event,
            Piece::Done if !self.over && (self.has_ending() || self.previous.is_none() || self.has_spoken()) => {
                self.round.ending.push(None);
                return Ok(Role::Last);
            }
            Piece::Done if !self.over => return Ok(Role::Failure),
            _ => {
                // An unfinished frame would run into the next round's first.
                if self.over || (!self.is_document && matches!(raw.last(), Some(b'\n' | b'\r'))) {
                    out.put(raw);
                }
                return Ok(Role::Content);
            }
        };
        self.renumber(&mut message.body)?;
        if self.over {
            return self.send(message, out).map(|()| Role::Content);
        }
        self.count(raw.len());
        if self.size > self.limit {
            return Err(FilterError::TooLarge { limit: self.limit });
        }
        let role = match self.joinable.role(&value) {
            Role::Failure => Role::Failure,
            _ if self.is_document => Role::Last,
            role => role,
        };
        if role != Role::Failure {
            self.round.turn.gather(self.joinable, &value, self.is_document);
        }
        if self.previous.is_some() && !self.is_document {
            let so_far = SoFar { shown: &self.shown, earlier: &self.earlier, round: &self.round.turn };
            self.joinable.adapt(&mut message.body, so_far)?;
        }
        self.usage.add_to(&mut message.body)?;
        match role {
            Role::Opening if self.previous.is_some() => {
                self.joinable.unpack_opening(&value).into_iter().try_for_each(|mut message| {
                    self.renumber(&mut message.body)?;
                    self.send(message, out)
                })?;
            }
            Role::Opening | Role::Content => self.send(message, out)?,
            Role::Ending | Role::Last | Role::Failure => self.hold(message, role, out)?,
        }
        Ok(role)
    }

    fn has_spoken(&self) -> bool {
        !self.round.turn.parts.is_empty()
    }

    fn renumber(&self, event: &mut Node) -> Result<()> {
        let Some(key) = self.joinable.fields().index else { return Ok(()) };
        let Ok(Some(index)) = call::index(event, key) else { return Ok(()) };
        let notes = self.round.notes.iter().filter(|(at, _)| *at <= index).count();
        Ok(event.set(key, json!(self.round.base + index + notes as u64))?)
    }

    fn hold(&mut self, mut ending: Message, role: Role, out: &mut impl Output) -> Result<()> {
        if !self.is_document
            && role != Role::Failure
            && let Some(content) = self.joinable.take_content(&mut ending.body)?
        {
            let mut message = Message::new(None, Value::Null);
            message.body = content;
            self.send(message, out)?;
        }
        if self.lists_parts(&mut ending.body)? {
            if let Some(list) = self.joinable.parts_in(&mut ending.body)? {
                self.round.insert_notes(list);
            }
            // The text before a refused call would spoil a document's JSON.
            let earlier = if self.is_document && self.wants_json { &[] } else { &self.earlier[..] };
            if !self.joinable.surround(&mut ending.body, earlier, &[])? && self.previous.is_some() {
                return unreadable("a further round is no answer");
            }
        }
        self.round.ending.push(Some(ending));
        Ok(())
    }

    /// Whether an ending repeats the whole answer. Some servers leave that list empty, and so do we then.
    fn lists_parts(&self, ending: &mut Node) -> Result<bool> {
        if self.is_document || self.joinable.fields().index.is_none() {
            return Ok(self.is_document);
        }
        let said_nothing = self.round.turn.next_index == 0;
        Ok(self.joinable.parts_in(ending)?.is_some_and(|list| !list.is_empty() || said_nothing))
    }

    fn send(&mut self, mut message: Message, out: &mut impl Output) -> Result<()> {
        if let Some(number) = usage::number(&mut message.body, &[SEQUENCE])? {
            let number = number.max(self.next_sequence);
            message.body.set(SEQUENCE, json!(number))?;
            self.next_sequence = number.saturating_add(1);
        }
        if !self.over {
            let event = serde_json::from_str(&message.body.json()).unwrap_or_default();
            self.shown.gather(self.joinable, &event, self.is_document);
            self.first_id = self.first_id.take().or_else(|| self.shown.id.clone());
            self.needs_gap = None;
        }
        self.encoder.write(message, out)
    }

    fn add_to_ending(&mut self, parts: &[Value]) -> Result<()> {
        let mut ending = std::mem::take(&mut self.round.ending);
        for message in ending.iter_mut().flatten() {
            if self.lists_parts(&mut message.body)? || (self.wants_json && self.repeats(&mut message.body)?) {
                self.joinable.surround(&mut message.body, &[], parts)?;
            }
        }
        self.round.ending = ending;
        Ok(())
    }

    fn repeats(&self, ending: &mut Node) -> Result<bool> {
        Ok(self.joinable.fields().index.is_some() && self.joinable.parts_in(ending)?.is_some())
    }

    pub fn next_round(&mut self, out: &mut impl Output) -> Result<()> {
        let mut parts = self.round.turn.parts.clone();
        if !self.is_document {
            parts.iter_mut().for_each(|part| self.joinable.adapt_part(part, &self.earlier));
        }
        self.round.insert_notes(&mut parts);
        self.earlier.append(&mut parts);
        self.needs_gap = None;
        if self.joinable.fields().index.is_none() && !self.wants_json && !self.gap().is_empty() {
            let gap = self.send_text(GAP, out)?;
            self.earlier.push(gap);
        }
        self.close_slots(out)?;
        self.usage.next_round();
        let next = Round { base: self.shown.next_index, ..Round::default() };
        self.previous = Some(std::mem::replace(&mut self.round, next));
        Ok(())
    }

    fn close_slots(&mut self, out: &mut impl Output) -> Result<()> {
        let open = self.shown.open.iter().filter_map(|(&index, &at)| Some((index, self.shown.parts.get(at)?)));
        let stops = Vec::from_iter(open.filter_map(|(index, part)| self.joinable.stop(&self.shown, index, part)));
        stops.into_iter().try_for_each(|stop| self.send(stop, out))
    }

    /// Goes back to the round before, keeping what the client has had of this one. False if that cannot be done.
    pub fn fall_back(&mut self, out: &mut impl Output) -> Result<bool> {
        let has_calls = self.round.turn.parts.iter().any(|part| self.joinable.is_answerable(part));
        let Some(previous) = self.previous.take_if(|_| !self.over && !has_calls) else { return Ok(false) };
        let failed = std::mem::replace(&mut self.round, previous);
        self.close_slots(out)?;
        let sent = self.shown.parts.len().saturating_sub(failed.turn.parts.len() + failed.notes.len());
        if !self.is_document && self.joinable.fields().index.is_some() {
            let parts = self.shown.parts[sent..].to_vec();
            self.add_to_ending(&parts)?;
        }
        // Half a thought has no signature, and the vendor has stored nothing under these ids.
        for part in &failed.turn.parts {
            if let Part::Text(text) = self.joinable.describe(part)
                && !text.trim().is_empty()
            {
                self.round.turn.parts.push(self.joinable.text_part(&text));
            }
        }
        Ok(true)
    }

    pub fn finish(&mut self, out: &mut impl Output) -> Result<Ended> {
        for message in std::mem::take(&mut self.round.ending) {
            match message {
                Some(message) => self.send(message, out)?,
                None => {
                    let mut done = Vec::new();
                    sse::write(None, b"[DONE]", &mut done);
                    out.put(&done);
                }
            }
        }
        if self.format == Format::Array {
            out.put(b"]");
        }
        (self.over, self.size, self.previous, self.earlier) = (true, 0, None, Vec::new());
        let last = std::mem::take(&mut self.round.turn);
        let ids = self.first_id.take().zip(last.id).filter(|(first, last)| first != last);
        Ok(Ended { shown: std::mem::take(&mut self.shown), last: last.parts, ids, has_notes: self.has_notes })
    }

    pub fn keep_alive(&mut self, out: &mut impl Output) -> Result<()> {
        if self.over || self.is_document {
            return Ok(());
        }
        self.joinable.keep_alive(&self.shown).map_or(Ok(()), |message| self.send(message, out))
    }

    pub fn fail(&mut self, text: &str, out: &mut impl Output) {
        self.encoder.fail(Some(self.format).filter(|_| !self.is_document), text, out);
    }
}

impl Round {
    fn insert_notes<T: From<Value>>(&self, parts: &mut Vec<T>) {
        for (at, note) in self.notes.iter().rev() {
            parts.insert(parts.len().min(usize::try_from(*at).unwrap_or(usize::MAX)), note.clone().into());
        }
    }
}
