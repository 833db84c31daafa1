//! Lets an agent carry on. When every call of an answer is refused, the model is asked again, with that turn and the
//! refusals as failed results, and what comes back is joined to the answer that is already streaming.
//!
//! ```text
//! bytes -> AnswerFilter -> splice (from the first refusal on) -> bytes
//!   `-> recording -> the real turn -> the further request
//! ```
//!
//! Until a call is refused or waits, nothing here reads the answer: it is only recorded. Each round's calls go through
//! an [`AnswerFilter`], and the splice adds nothing but text. An API adds a [`apis::Joinable`].

mod answer;
mod apis;
mod frames;
mod plan;
mod recording;
mod replay;
mod splice;
mod turn;
mod usage;

use std::collections::{BTreeMap, VecDeque};

use self::answer::{Answer, Outcome};
pub use self::plan::Plan;
pub use self::replay::{Joined, Key, restore};
use super::usage::Counted;
use super::{AnswerFilter, Api, ModelCall, Options, Output, Owed, Result, Step};
use crate::Verdict;
use crate::json::tree::Node;

/// The most requests of one WebSocket that are followed at a time.
const MAX_IN_FLIGHT: usize = 64;

/// What the joiner needs next.
#[derive(Debug, PartialEq)]
pub enum Next {
    NeedInput,
    /// A verdict on this call, through [`Joiner::resolve`].
    Judge(ModelCall),
    /// This request has to be sent, and its answer pushed in place of the last one's. Or else: [`Joiner::abandon`].
    Further(Vec<u8>),
    /// A further round has failed, and the answer has been ended without it.
    Abandoned,
    Done,
}

/// An [`AnswerFilter`] that can carry on. An answer that was not announced by [`Self::expect`] is only filtered.
pub struct Joiner {
    api: Api,
    options: Options,
    socket: bool,
    filter: AnswerFilter,
    /// The answers to come, by lane. A body has one. A WebSocket's server works off each lane in order.
    lanes: BTreeMap<String, VecDeque<Answer>>,
    /// The lane of what was pushed last.
    lane: String,
    /// A body is whole, and the rest of its input is of no use.
    abandoned: bool,
    owed: Vec<Owed>,
    joined: Vec<Joined>,
    /// Of the rounds before this one.
    counted: Option<Counted>,
    hides_counts: bool,
}

impl Joiner {
    pub fn for_body(api: Api, options: Options) -> Self {
        Self::new(api, options, false)
    }

    pub fn for_websocket(api: Api, options: Options) -> Self {
        Self::new(api, options, true)
    }

    fn new(api: Api, options: Options, socket: bool) -> Self {
        let (lanes, lane, owed, joined) = Default::default();
        let filter = recording::filter(api, options, socket);
        Self {
            api,
            options,
            socket,
            filter,
            lanes,
            lane,
            abandoned: false,
            owed,
            joined,
            counted: None,
            hides_counts: false,
        }
    }

    /// Announces the answer to a request. On a WebSocket, call it for each message that the client sends: one that
    /// has no plan may steer or cancel an answer, so none of those under way carries on.
    pub fn expect(&mut self, plan: Option<Plan>) {
        match plan.filter(|_| self.answers().count() < MAX_IN_FLIGHT) {
            Some(plan) => {
                let lane = self.lanes.entry(if self.socket { plan.lane.clone() } else { String::new() }).or_default();
                // A further request would queue up behind this one.
                lane.iter_mut().for_each(Answer::stop);
                lane.push_back(Answer::new(plan, self.options, self.socket));
            }
            None => self.lanes.values_mut().flatten().for_each(Answer::stop),
        }
    }

    pub fn push(&mut self, decoded: &[u8]) {
        self.filter.push(decoded);
        let mut kind = None;
        if self.socket && !self.lanes.is_empty() {
            let mut message = Node::parse(decoded).ok();
            let mut field = |key| message.as_mut()?.string_at(&[key]).ok()?;
            (self.lane, kind) = (field("stream_id").unwrap_or_default(), field("type"));
        }
        if let Some(answer) = self.current() {
            answer.record(decoded, kind.as_deref());
        }
    }

    /// The upstream ended cleanly, as far as HTTP can tell.
    pub fn end(&mut self) {
        self.filter.end();
        self.current().into_iter().for_each(Answer::end);
    }

    /// Appends all that may be sent now, also when it then fails. An error is final.
    pub fn poll(&mut self, out: &mut impl Output) -> Result<Next> {
        if self.abandoned {
            return Ok(Next::Done);
        }
        let answer = self.lanes.get_mut(&self.lane).and_then(VecDeque::front_mut);
        self.filter.set_notice(answer.as_ref().map_or(self.options.notice, |answer| answer.shows_notices()));
        let Some(answer) = answer else { return self.filter.poll(out).map(Next::from) };
        let outcome = answer.poll(&mut self.filter, out)?;
        self.joined.extend(answer.take_joined());
        match outcome {
            Outcome::Step(step) => {
                if self.socket && step == Step::NeedInput && answer.is_over() {
                    self.forget_current();
                }
                Ok(step.into())
            }
            Outcome::Further(request) => {
                if !self.socket {
                    self.keep_debts();
                    self.counted = self.counted();
                    self.filter = recording::filter(self.api, self.options, false);
                    self.filter.hide_counts(self.hides_counts);
                }
                Ok(Next::Further(request))
            }
            Outcome::Abandoned => {
                self.forget_current();
                Ok(Next::Abandoned)
            }
        }
    }

    /// Answers the last [`Next::Judge`]. `carries_on`: a refusal of this kind is a reason to ask the model again.
    pub fn resolve(&mut self, verdict: Verdict, carries_on: bool) {
        let verdict = match self.lanes.get_mut(&self.lane).and_then(VecDeque::front_mut) {
            Some(answer) => answer.resolve(verdict, carries_on, &self.filter),
            None => verdict,
        };
        self.filter.resolve(verdict);
    }

    /// Adds a paragraph to a streamed text answer, while a call waits for its verdict. False for any other answer.
    pub fn say(&mut self, text: &str, out: &mut impl Output) -> Result<bool> {
        let answer = self.lanes.get_mut(&self.lane).and_then(VecDeque::front_mut);
        answer.map_or(Ok(false), |answer| answer.say(text, &self.filter, out))
    }

    /// The further request failed, before or during its answer. Ends the answer as the round before would have ended.
    /// False if there is none, or if the client has a call of the failed round: then only [`Self::fail`] is left.
    pub fn abandon(&mut self, out: &mut impl Output) -> bool {
        let Some(answer) = self.current() else { return false };
        let ended = answer.abandon(out).unwrap_or(false);
        if ended {
            let joined = answer.take_joined();
            self.joined.extend(joined);
            self.forget_current();
        }
        ended
    }

    /// The same for each lane of a WebSocket whose server has gone. Returns how many answers it ended.
    pub fn abandon_all(&mut self, out: &mut impl Output) -> usize {
        let mut ended = 0;
        for lane in Vec::from_iter(self.lanes.keys().cloned()) {
            self.lane = lane;
            ended += usize::from(self.abandon(out));
        }
        ended
    }

    /// Appends the API's no-op event, if a call is being held or a further round is under way.
    pub fn keep_alive(&mut self, out: &mut impl Output) {
        let mut covered = false;
        for (lane, answers) in &mut self.lanes {
            covered |= answers.front_mut().is_some_and(|answer| answer.keep_alive(out)) && *lane == self.lane;
        }
        if !covered && !self.abandoned {
            self.filter.keep_alive(out);
        }
    }

    /// Appends the API's error event, if this is a stream. The connection should then be aborted.
    pub fn fail(&mut self, message: &str, out: &mut impl Output) {
        if !self.current().is_some_and(|answer| answer.fail(message, out)) {
            self.filter.fail(message, out);
        }
    }

    /// Bytes that the client is waiting for. Not zero while a further round is under way.
    pub fn held(&self) -> usize {
        self.filter.held() + self.answers().map(Answer::held).sum::<usize>()
    }

    /// About the memory that the filter takes.
    pub fn memory(&self) -> usize {
        self.filter.memory()
    }

    /// About the memory that is taken beside that: requests, recordings, and the turns of joined answers.
    pub fn kept(&self) -> usize {
        self.answers().map(Answer::memory).sum()
    }

    /// Whether the next poll may read all that is kept, in order to make a further request.
    pub fn may_go_further(&self) -> bool {
        self.answers().any(Answer::may_go_further)
    }

    /// Frees what is kept only in order to carry on, for when memory is short. Refusals then end their answers.
    pub fn shed(&mut self) {
        self.lanes.values_mut().flatten().for_each(Answer::shed);
    }

    /// What later requests must tell the vendor: [`AnswerFilter::take_owed`] and [`AnswerFilter::take_stand_ins`].
    pub fn take_owed(&mut self) -> Vec<Owed> {
        self.keep_debts();
        std::mem::take(&mut self.owed)
    }

    /// See [`AnswerFilter::take_awaited`].
    pub fn take_awaited(&mut self) -> Vec<Owed> {
        self.filter.take_awaited()
    }

    /// For an answer that was only observed so far. Unless it can be rewritten, a change to it is an error.
    pub fn take_over(&mut self, can_rewrite: bool) {
        if can_rewrite { self.filter.take_over() } else { self.filter.forbid_changes() }
    }

    /// Answers that have ended, and that differ from the model's real turns. [`restore`] needs them.
    pub fn take_joined(&mut self) -> Vec<Joined> {
        std::mem::take(&mut self.joined)
    }

    /// For a Chat stream whose client did not ask for the event with the counts.
    pub fn hide_counts(&mut self) {
        self.hides_counts = true;
        self.filter.hide_counts(true);
    }

    /// The vendor's counts so far, over all rounds.
    pub fn counted(&mut self) -> Option<Counted> {
        self.counted.into_iter().chain(*self.filter.counted()).reduce(Counted::plus)
    }

    /// On a WebSocket, where an answer gives its counts once.
    pub fn take_counted(&mut self) -> Option<Counted> {
        self.filter.counted().take()
    }

    fn keep_debts(&mut self) {
        self.owed.extend(self.filter.take_owed());
        self.owed.extend(self.filter.take_stand_ins());
    }

    fn answers(&self) -> impl Iterator<Item = &Answer> {
        self.lanes.values().flatten()
    }

    fn current(&mut self) -> Option<&mut Answer> {
        self.lanes.get_mut(&self.lane)?.front_mut()
    }

    fn forget_current(&mut self) {
        self.abandoned = !self.socket;
        self.lanes.get_mut(&self.lane).and_then(VecDeque::pop_front);
        self.lanes.retain(|_, answers| !answers.is_empty());
    }
}

impl From<Step> for Next {
    fn from(step: Step) -> Self {
        match step {
            Step::NeedInput => Self::NeedInput,
            Step::Judge(call) => Self::Judge(call),
            Step::Done => Self::Done,
        }
    }
}
