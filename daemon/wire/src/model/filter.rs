//! The one filter that every model answer goes through.

use super::framing::{Decoder, Encoder, Format, Frame, Message, Output};
use super::judge::Judge;
use super::slots::{Anthropic, Cohere, Converse, Interactions, Mistral, Responses, Slots, Vercel};
use super::usage::{self, Counted};
use super::{Api, Debts, Dialect, Ending, FilterError, Options, Owed, Result, Step, chat, gemini, ollama, words};
use crate::Verdict;

/// A call is joined, unescaped, parsed, scanned and written again, and these copies exist at one time.
const COPIES_OF_A_CALL: usize = 6;

/// Removes refused calls from one answer, or from all that a WebSocket's server sends.
pub struct AnswerFilter {
    decoder: Decoder,
    reader: Reader,
    failure: Option<FilterError>,
    straddling: Option<Straddling>,
}

/// The frame that the client had the start of when calls began to be held.
enum Straddling {
    /// It has this many bytes.
    Arriving(usize),
    /// The rest goes as it came, once the frame's calls have passed.
    Read(Vec<u8>),
}

struct Nowhere;

impl Output for Nowhere {
    fn put(&mut self, _: &[u8]) {}
}

/// All that happens to a frame. It is apart from the decoder, which the frame borrows.
struct Reader {
    api: Api,
    max_held: usize,
    dialect: Box<dyn Dialect>,
    judge: Judge,
    encoder: Encoder,
    /// A `[DONE]` that waits for the calls before it.
    done: Option<Vec<u8>>,
    skip_quiet: bool,
    /// The bytes that the calls under review came in. A dialect may stop counting a call once it is whole.
    in_review: usize,
    counted: Option<Counted>,
    hides_counts: bool,
}

impl AnswerFilter {
    /// The framing is told from the first bytes, never from a header.
    pub fn for_body(api: Api, options: Options) -> Self {
        Self::new(api, options, Decoder::for_body(api, options.max_held), false)
    }

    /// Each `push` is one message. Pass a `Vec<Vec<u8>>` as `out`, to get the messages apart.
    pub fn for_websocket(api: Api, options: Options) -> Self {
        Self::new(api, options, Decoder::for_websocket(api, options.max_held), true)
    }

    fn new(api: Api, options: Options, decoder: Decoder, socket: bool) -> Self {
        let (dialect, repeats): (Box<dyn Dialect>, _) = match api {
            Api::Chat => (Box::<chat::Chat>::default(), false),
            Api::Gemini => (Box::<gemini::Gemini>::default(), false),
            Api::Ollama => (Box::<ollama::Ollama>::default(), false),
            Api::Anthropic => (Box::new(Slots::new(Anthropic, socket)), false),
            Api::Converse => (Box::new(Slots::new(Converse, socket)), false),
            Api::Cohere => (Box::new(Slots::new(Cohere, socket)), false),
            Api::Mistral => (Box::new(Slots::new(Mistral, socket)), false),
            Api::Vercel => (Box::new(Slots::new(Vercel, socket)), false),
            Api::Interactions => (Box::new(Slots::new(Interactions, socket)), true),
            Api::Responses | Api::Live => (Box::new(Slots::new(Responses { realtime: false }, socket)), true),
            Api::Realtime => (Box::new(Slots::new(Responses { realtime: true }, socket)), true),
        };
        let (judge, encoder) = (Judge::new(options.notice, repeats), Encoder::new(api, socket));
        let max_held = options.max_held;
        let reader = Reader {
            api,
            max_held,
            dialect,
            judge,
            encoder,
            done: None,
            skip_quiet: true,
            in_review: 0,
            counted: None,
            hides_counts: false,
        };
        Self { decoder, reader, failure: None, straddling: None }
    }

    /// Parses every event, also those that cannot hold a call. Tests hold the quick path to this one.
    pub fn without_shortcuts(mut self) -> Self {
        self.reader.skip_quiet = false;
        self
    }

    pub fn push(&mut self, decoded: &[u8]) {
        self.decoder.push(decoded);
    }

    /// The upstream ended cleanly, as far as HTTP can tell.
    pub fn end(&mut self) {
        self.decoder.end();
    }

    /// Appends all that may be sent now, also when it then fails. An error is final.
    pub fn poll(&mut self, out: &mut impl Output) -> Result<Step> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.advance(out).inspect_err(|failure| self.failure = Some(failure.clone()))
    }

    /// So far the client has had the upstream's own bytes, all that were pushed, and the output was thrown away. From
    /// here on it gets the output. A call that it has a part of is finished if it is allowed, and else is an error.
    /// Call this after [`Step::NeedInput`].
    pub fn take_over(&mut self) {
        match self.decoder.held() {
            0 => self.reader.dialect.hand_over(),
            had => (self.straddling, self.reader.judge.unchangeable) = (Some(Straddling::Arriving(had)), true),
        }
    }

    /// For an answer that cannot be rewritten: from here on, a call that may not stand as it is is an error.
    pub fn forbid_changes(&mut self) {
        self.reader.judge.unchangeable = true;
    }

    /// For a Chat stream whose client did not ask for the event with the counts.
    pub(super) fn hide_counts(&mut self, hides: bool) {
        self.reader.hides_counts = hides;
    }

    /// The vendor's counts so far.
    pub fn counted(&mut self) -> &mut Option<Counted> {
        &mut self.reader.counted
    }

    /// Answers the last [`Step::Judge`].
    pub fn resolve(&mut self, verdict: Verdict) {
        self.reader.judge.resolve(verdict);
    }

    /// Appends the API's no-op event, if a call is being held and one is legal here.
    pub fn keep_alive(&mut self, out: &mut impl Output) {
        let reader = &mut self.reader;
        if (reader.judge.is_busy() || reader.dialect.held() > 0)
            && !self.decoder.is_document()
            && self.straddling.is_none()
            && let Some(message) = reader.dialect.keep_alive()
        {
            // It is a few bytes that we made, so it cannot be too long to frame.
            reader.encoder.write(message, out).ok();
        }
    }

    /// Appends the API's error event, if this is a stream. The connection should then be aborted.
    pub fn fail(&mut self, message: &str, out: &mut impl Output) {
        // An event after half a frame would end that frame.
        self.reader.encoder.fail(self.decoder.format().filter(|_| self.straddling.is_none()), message, out);
    }

    /// Bytes buffered now.
    pub fn held(&self) -> usize {
        self.decoder.held() + self.reader.held_calls()
    }

    /// About the memory that what is buffered takes by the time it is judged.
    pub fn memory(&self) -> usize {
        self.decoder.held() + COPIES_OF_A_CALL * self.reader.held_calls()
    }

    /// Removed calls whose output the vendor's stored copy still waits for.
    pub fn take_owed(&mut self) -> Vec<Owed> {
        self.take_debts(|debts| &mut debts.owed)
    }

    /// For each notice that a client may send back under its made-up id, the items that the vendor knows in its place.
    /// That id is the `continuation`.
    pub fn take_stand_ins(&mut self) -> Vec<Owed> {
        self.take_debts(|debts| &mut debts.stand_ins)
    }

    /// The outputs that a response on a WebSocket waits for, and does not end without.
    pub fn take_awaited(&mut self) -> Vec<Owed> {
        self.take_debts(|debts| &mut debts.awaited)
    }

    fn take_debts(&mut self, kind: fn(&mut Debts) -> &mut Vec<Owed>) -> Vec<Owed> {
        self.reader.dialect.debts().map(kind).map(std::mem::take).unwrap_or_default()
    }

    /// The framing, once the first bytes have shown it.
    pub(super) fn format(&self) -> Option<Format> {
        self.decoder.format()
    }

    /// To write on where this filter has got to.
    pub(super) fn encoder(&self) -> Encoder {
        self.reader.encoder.clone()
    }

    /// Overrides [`Options::notice`] for the verdicts that are not applied yet.
    pub(super) fn set_notice(&mut self, notice: bool) {
        self.reader.judge.notice = notice;
    }

    fn advance(&mut self, out: &mut impl Output) -> Result<Step> {
        loop {
            if let Some(call) = self.reader.judge.question() {
                return Ok(Step::Judge(call));
            }
            if self.reader.judge.is_busy() {
                match self.straddling {
                    None => self.reader.release(out)?,
                    Some(_) => self.reader.release(&mut Nowhere)?,
                }
            } else if let Some(Straddling::Read(rest)) = &self.straddling {
                out.put(rest);
                (self.straddling, self.reader.judge.unchangeable) = (None, false);
                self.reader.dialect.hand_over();
            } else if let Some(frame) = self.decoder.next_frame()? {
                if let Some(Straddling::Arriving(had)) = self.straddling {
                    self.straddling = Some(match had.checked_sub(frame.raw.len()) {
                        Some(more @ 1..) => Straddling::Arriving(more),
                        _ => Straddling::Read(frame.raw[had..].to_vec()),
                    });
                    self.reader.read(frame, &mut Nowhere)?;
                } else {
                    self.reader.read(frame, out)?;
                }
            } else if !self.decoder.has_ended() {
                return Ok(Step::NeedInput);
            } else if self.reader.dialect.held() == 0 {
                return Ok(Step::Done);
            } else {
                self.reader.close(Ending::Silent, out)?;
            }
        }
    }
}

impl Reader {
    fn held_calls(&self) -> usize {
        self.dialect.held().max(if self.judge.is_busy() { self.in_review } else { 0 })
    }

    fn read(&mut self, frame: Frame, out: &mut impl Output) -> Result<()> {
        self.encoder.format = frame.format;
        let words = words::of(self.api);
        let suspect = frame.mentions(words)?;
        if self.count(frame) && self.hides_counts && frame.format != Format::Document {
            return Ok(());
        }
        let idle = frame.format == Format::Document || self.dialect.is_idle();
        if frame.format == Format::Text || (!suspect && idle && self.skip_quiet) {
            self.encoder.pass(frame.raw, out);
            return Ok(());
        }
        let content = frame.open(self.api, words)?;
        let holding = self.dialect.held() > 0;
        self.in_review = self.dialect.held() + frame.raw.len();
        match Message::parse(frame, &content) {
            Ok(mut message) => {
                // What is held will follow it, so it needs its ending.
                message.edited |= frame.unfinished && holding;
                self.dialect.accept(message)?;
            }
            Err(_) if holding && content.payload.starts_with(b"[DONE]") => {
                self.done = Some(frame.raw.to_vec());
                return self.close(Ending::Said, out);
            }
            Err(_) if frame.unfinished && (holding || (suspect && content.may_be_json)) => {
                return Err(FilterError::Cut);
            }
            Err(error) if suspect && content.may_be_json => return Err(error),
            Err(_) => {
                self.encoder.pass(frame.raw, out);
                return Ok(());
            }
        }
        if self.dialect.held() > self.max_held {
            return Err(FilterError::TooLarge { limit: self.max_held });
        }
        self.release(out)
    }

    /// Returns whether the frame has nothing but counts.
    fn count(&mut self, frame: Frame) -> bool {
        // Bedrock wraps Anthropic's events in base64.
        let is_wrapped = frame.format == Format::Aws && self.api == Api::Anthropic;
        if !is_wrapped && !usage::may_count(self.api, frame.raw) {
            return false;
        }
        let content =
            frame.open(self.api, words::of(self.api)).ok().filter(|it| usage::may_count(self.api, &it.payload));
        let Some((counted, is_all)) = content.and_then(|it| usage::read(self.api, &it.payload)) else { return false };
        self.counted = Some(self.counted.unwrap_or_default().at_least(counted));
        is_all
    }

    fn close(&mut self, ending: Ending, out: &mut impl Output) -> Result<()> {
        self.in_review = self.dialect.held();
        self.dialect.close(ending)?;
        self.release(out)?;
        if self.judge.is_busy() || self.dialect.held() == 0 { Ok(()) } else { Err(FilterError::Cut) }
    }

    fn release(&mut self, out: &mut impl Output) -> Result<()> {
        let mut messages = Vec::new();
        let released = self.dialect.release(&mut self.judge, &mut messages);
        for message in messages {
            self.encoder.write(message, out)?;
        }
        released?;
        if let Some(done) = self.done.take_if(|_| !self.judge.is_busy()) {
            self.encoder.pass(&done, out);
        }
        Ok(())
    }
}
