//! One answer, over all its rounds: whether it carries on, and what is remembered of it.

use serde_json::Value;

use super::apis::{Part, Role};
use super::plan::Plan;
use super::recording::Recording;
use super::replay::{Joined, RefusedTurn};
use super::splice::{GAP, Splice};
use crate::Verdict;
use crate::model::framing::Format;
use crate::model::{AnswerFilter, Options, Output, Result, Step};

pub enum Outcome {
    Step(Step),
    Further(Vec<u8>),
    /// A further round failed, and the answer has been ended.
    Abandoned,
}

pub struct Answer {
    plan: Plan,
    options: Options,
    /// This round, until it grows too large.
    recording: Option<Recording>,
    /// This round's, in the order of their calls.
    refusals: Vec<String>,
    /// Where the request asks for JSON: the refusals that the client is told of only if no better round follows.
    untold: Vec<String>,
    splice: Option<Splice>,
    refused: Vec<RefusedTurn>,
    progress: Progress,
    socket: bool,
    joined: Option<Joined>,
}

/// How far a WebSocket's server is with the round.
#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Queued,
    Begun,
    Ended,
}

impl Answer {
    pub fn new(plan: Plan, options: Options, socket: bool) -> Self {
        Self {
            recording: Some(Recording::new(plan.api, options, socket)),
            plan,
            options,
            refusals: Vec::new(),
            untold: Vec::new(),
            splice: None,
            refused: Vec::new(),
            progress: if socket { Progress::Queued } else { Progress::Begun },
            socket,
            joined: None,
        }
    }

    /// `kind` is the type of a WebSocket's message.
    pub fn record(&mut self, bytes: &[u8], kind: Option<&str>) {
        self.progress = match (kind, self.progress) {
            (Some("response.created"), _) => Progress::Begun,
            (Some("error"), _) => Progress::Ended,
            (Some("response.completed" | "response.incomplete" | "response.failed"), Progress::Begun) => {
                Progress::Ended
            }
            (_, progress) => progress,
        };
        if self.progress != Progress::Queued && self.recording.as_mut().is_some_and(|copy| !copy.push(bytes)) {
            self.shed();
        }
    }

    pub fn end(&mut self) {
        self.recording.iter_mut().for_each(Recording::end);
    }

    /// No further round begins.
    pub fn stop(&mut self) {
        self.plan.stop();
    }

    pub fn shed(&mut self) {
        self.recording = None;
        self.stop();
    }

    pub fn is_over(&self) -> bool {
        self.splice.as_ref().map_or(self.progress == Progress::Ended, Splice::is_over)
    }

    pub fn may_go_further(&self) -> bool {
        self.plan.has_rounds() && !self.refusals.is_empty()
    }

    pub fn shows_notices(&self) -> bool {
        self.options.notice && !(self.plan.wants_json && self.splice.is_some())
    }

    pub fn take_joined(&mut self) -> Option<Joined> {
        self.joined.take()
    }

    pub fn held(&self) -> usize {
        self.splice.as_ref().map_or(0, Splice::held)
    }

    pub fn memory(&self) -> usize {
        let recording = self.recording.as_ref().map_or(0, Recording::memory);
        self.plan.memory() + recording + self.splice.as_ref().map_or(0, Splice::memory)
    }

    pub fn poll(&mut self, filter: &mut AnswerFilter, out: &mut impl Output) -> Result<Outcome> {
        if self.splice.is_none() {
            return filter.poll(out).map(Outcome::Step);
        }
        let mut frames = Vec::<Vec<u8>>::new();
        let step = filter.poll(&mut frames);
        match self.splice_in(&frames, filter.format(), step, out) {
            Err(_) if !self.socket && self.abandon(out)? => Ok(Outcome::Abandoned),
            outcome => outcome,
        }
    }

    fn splice_in(
        &mut self,
        frames: &[Vec<u8>],
        format: Option<Format>,
        step: Result<Step>,
        out: &mut impl Output,
    ) -> Result<Outcome> {
        for frame in frames {
            let Some(splice) = &mut self.splice else { break };
            match splice.take(frame, format, out)? {
                Role::Last => match self.end_round(out)? {
                    Some(request) => return Ok(Outcome::Further(request)),
                    None => continue,
                },
                Role::Failure if self.abandon(out)? => return Ok(Outcome::Abandoned),
                Role::Failure => self.finish(out)?,
                _ => {}
            }
        }
        let step = step?;
        if let Some(splice) = self.splice.as_mut().filter(|splice| step == Step::Done && !splice.is_over()) {
            if !splice.has_ending() {
                self.stop();
                if self.abandon(out)? {
                    return Ok(Outcome::Abandoned);
                }
            }
            if let Some(request) = self.end_round(out)? {
                return Ok(Outcome::Further(request));
            }
        }
        Ok(Outcome::Step(step))
    }

    /// Returns the verdict as the filter should apply it.
    pub fn resolve(&mut self, mut verdict: Verdict, carries_on: bool, filter: &AnswerFilter) -> Verdict {
        if !carries_on || !matches!(verdict, Verdict::Refuse(_)) {
            self.stop();
        }
        let goes_on = self.plan.has_rounds();
        if goes_on {
            self.start_splice(filter);
        }
        if let (Verdict::Refuse(refusal), Some(splice)) = (&mut verdict, &mut self.splice) {
            self.refusals.push(refusal.message.clone());
            splice.count(refusal.message.len());
            if !self.plan.wants_json {
                self.recording.iter().for_each(|recording| splice.preview(recording));
                refusal.message = splice.set_apart(&refusal.message, goes_on);
            }
        }
        if let Some(recording) = self.recording.as_mut().filter(|_| self.splice.is_none()) {
            recording.note(&verdict);
        }
        verdict
    }

    pub fn say(&mut self, text: &str, filter: &AnswerFilter, out: &mut impl Output) -> Result<bool> {
        if self.plan.wants_json || self.plan.is_document(filter.format()) {
            return Ok(false);
        }
        self.start_splice(filter);
        let Some(splice) = self.splice.as_mut().filter(|splice| !splice.is_over()) else { return Ok(false) };
        splice.say(text, out).map(|()| true)
    }

    /// Catches up with what the client has had. If that fails, the answer goes on as the filter alone has it.
    fn start_splice(&mut self, filter: &AnswerFilter) {
        let (None, Some(recording)) = (&self.splice, &self.recording) else { return };
        self.splice = Splice::new(&self.plan, filter.encoder(), self.options.max_held, recording).ok();
        if self.splice.is_none() {
            self.shed();
        }
    }

    /// The further request, or else the end of the answer.
    fn end_round(&mut self, out: &mut impl Output) -> Result<Option<Vec<u8>>> {
        self.untold.clear();
        let further = self.further();
        let Some(splice) = self.splice.as_mut().filter(|_| further.is_some()) else {
            return self.finish(out).map(|()| None);
        };
        self.untold = std::mem::take(&mut self.refusals);
        let records = self.plan.has_rounds() || splice.is_document();
        self.recording = records.then(|| Recording::new(self.plan.api, self.options, self.socket));
        self.progress = if self.socket { Progress::Queued } else { Progress::Begun };
        splice.next_round(out)?;
        Ok(further)
    }

    fn further(&mut self) -> Option<Vec<u8>> {
        if !self.may_go_further() {
            return None;
        }
        let api = self.plan.joinable;
        let turn = self.recording.as_ref()?.real_turn(api, self.splice.as_ref()?.is_document()).ok()?;
        // A call that was cut short or is malformed is not in the real turn, since no vendor would take it back.
        let calls = Vec::from_iter(turn.parts.iter().filter(|part| api.is_answerable(part)));
        if calls.len() != self.refusals.len() {
            return None;
        }
        let results = calls.into_iter().zip(&self.refusals).map(|(call, why)| api.result(call, why));
        let refused = RefusedTurn { results: results.collect::<Option<_>>()?, parts: turn.parts.clone() };
        let request = self.plan.further(&turn, &refused, self.socket).ok()??;
        self.refused.push(refused);
        Some(request)
    }

    pub fn abandon(&mut self, out: &mut impl Output) -> Result<bool> {
        if !self.splice.as_mut().map_or(Ok(false), |splice| splice.fall_back(out))? {
            return Ok(false);
        }
        self.refused.pop();
        self.finish(out).map(|()| true)
    }

    fn finish(&mut self, out: &mut impl Output) -> Result<()> {
        let tells = self.options.notice && self.plan.wants_json;
        let (api, marked) = (self.plan.joinable, self.shows_notices());
        let Some(splice) = &mut self.splice else { return Ok(()) };
        self.untold.append(&mut self.refusals);
        if tells && !self.untold.is_empty() {
            splice.add_to_round(&self.untold.join(GAP), out)?;
        }
        let ended = splice.finish(out)?;
        if !self.refused.is_empty() || ended.shown.parts != ended.last {
            let spoke = |part: &Value| matches!(api.describe(part), Part::Text(text) if !text.trim().is_empty());
            let marked = (marked || ended.has_notes) && ended.shown.parts.iter().any(spoke);
            self.joined = Joined::new(&self.plan, ended, std::mem::take(&mut self.refused), marked);
        }
        self.shed();
        Ok(())
    }

    /// Whether this answer sees to its own keep-alives.
    pub fn keep_alive(&mut self, out: &mut impl Output) -> bool {
        // It is a few bytes that we made, so it cannot be too long to frame.
        self.splice.as_mut().map(|splice| splice.keep_alive(out).ok()).is_some()
    }

    /// Whether the error event was this answer's to write.
    pub fn fail(&mut self, message: &str, out: &mut impl Output) -> bool {
        self.splice.as_mut().map(|splice| splice.fail(message, out)).is_some()
    }
}
