//! A copy of one round as it came. It is read only if a call is refused or has to wait, which few are.

use super::apis::{Joinable, Role};
use super::frames::{self, Piece};
use super::turn::Turn;
use crate::Verdict;
use crate::model::{AnswerFilter, Api, Options, Result, Step};

pub fn filter(api: Api, options: Options, socket: bool) -> AnswerFilter {
    if socket { AnswerFilter::for_websocket(api, options) } else { AnswerFilter::for_body(api, options) }
}

pub struct Recording {
    api: Api,
    options: Options,
    socket: bool,
    bytes: Vec<u8>,
    /// Where each of a WebSocket's messages ends.
    ends: Vec<usize>,
    ended: bool,
    verdicts: Vec<Verdict>,
}

impl Recording {
    pub fn new(api: Api, options: Options, socket: bool) -> Self {
        Self { api, options, socket, bytes: Vec::new(), ends: Vec::new(), ended: false, verdicts: Vec::new() }
    }

    /// False if the round is too long to keep.
    pub fn push(&mut self, bytes: &[u8]) -> bool {
        let fits = self.bytes.len() + size_of_val(&*self.ends) + bytes.len() <= self.options.max_held;
        if fits {
            self.bytes.extend_from_slice(bytes);
            self.ends.extend(self.socket.then_some(self.bytes.len()));
        }
        fits
    }

    pub fn end(&mut self) {
        self.ended = true;
    }

    pub fn note(&mut self, verdict: &Verdict) {
        self.verdicts.push(verdict.clone());
    }

    pub fn memory(&self) -> usize {
        self.bytes.capacity() + size_of_val(&*self.ends) + self.verdicts.len() * VERDICT_SIZE
    }

    /// The frames that the client had been sent when the next verdict was asked for.
    pub fn sent(&self) -> Result<Vec<Vec<u8>>> {
        let (_, frames, result) = self.filtered(self.options, self.verdicts.iter().cloned());
        result.map(|()| frames)
    }

    /// The turn with all its calls. The filter joins their pieces, so they are the ones that were judged.
    pub fn real_turn(&self, api: &dyn Joinable, is_document: bool) -> Result<Turn> {
        let options = Options { notice: false, ..self.options };
        let (filter, frames, result) = self.filtered(options, std::iter::repeat(Verdict::Allow));
        let mut turn = Turn::default();
        for frame in frames {
            let Some(Piece::Event(event)) = frames::read(self.api, filter.format(), &frame)? else { continue };
            turn.gather(api, &event.value, is_document);
            if is_document || api.role(&event.value) == Role::Last {
                return Ok(turn);
            }
        }
        result.map(|()| turn)
    }

    /// Runs a filter for as long as the verdicts last.
    fn filtered(
        &self,
        options: Options,
        mut verdicts: impl Iterator<Item = Verdict>,
    ) -> (AnswerFilter, Vec<Vec<u8>>, Result<()>) {
        let (mut filter, mut frames, mut start) = (filter(self.api, options, self.socket), Vec::new(), 0);
        for &end in self.ends.iter().chain((!self.socket).then_some(&self.bytes.len())) {
            filter.push(&self.bytes[std::mem::replace(&mut start, end)..end]);
        }
        if self.ended {
            filter.end();
        }
        let result = loop {
            match filter.poll(&mut frames).map(|step| matches!(step, Step::Judge(_)).then(|| verdicts.next())) {
                Ok(Some(Some(verdict))) => filter.resolve(verdict),
                other => break other.map(drop),
            }
        };
        (filter, frames, result)
    }
}

/// With the text of a refusal.
const VERDICT_SIZE: usize = 512;
