//! The calls in a model's answer.

use super::judging::{Judging, Progress};
use super::{joined::JoinedAnswers, pump::Filter};
use crate::error::{Failure, Fault};
use crate::limits::{self, Reservation};
use crate::proxy::{exchange::Exchange, request::Expected, request::model::Counting};
use crate::{config, gate::Gate, gate::Meter, state::Snapshot};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use toolgate_api::Surface;
use toolgate_wire::model::join::{Joiner, Next};
use toolgate_wire::model::{Api, FilterError, Options, Output};

/// One model answer, or all that come on a WebSocket.
pub struct Answer {
    pub exchange: Arc<Exchange>,
    pub joiner: Joiner,
    api: Api,
    /// The rules under which an observed answer was let through unheld.
    observed_under: Option<Arc<Snapshot>>,
    judging: Option<Judging>,
    /// For what the joiner keeps, once an answer has been expected.
    kept: Option<Reservation>,
    meter: Option<Arc<Meter>>,
}

/// Why there is nothing more to work off.
pub enum Settled {
    NeedInput,
    /// This request has to be sent, or else the answer abandoned.
    Further(Vec<u8>),
    /// A further round has failed, and its answer has been ended.
    Abandoned,
    Done,
}

impl Answer {
    pub fn new(exchange: Arc<Exchange>, api: Api, observed_under: Option<Arc<Snapshot>>) -> Self {
        Self {
            joiner: Joiner::for_body(api, options(&exchange)),
            api,
            exchange,
            observed_under,
            judging: None,
            kept: None,
            meter: None,
        }
    }

    pub fn for_websocket(exchange: Arc<Exchange>, api: Api) -> Self {
        let joiner = Joiner::for_websocket(api, options(&exchange));
        Self { joiner, api, exchange, observed_under: None, judging: None, kept: None, meter: None }
    }

    pub fn counted_by(mut self, counting: Option<Counting>) -> Self {
        counting.iter().filter(|counting| counting.is_hidden).for_each(|_| self.joiner.hide_counts());
        Self { meter: counting.map(|counting| counting.meter), ..self }
    }

    /// Announces the answer to a request, or to each message that a WebSocket's client sends.
    pub fn expect(&mut self, expected: Option<Expected>) {
        let (plan, reservation) = expected.map(|it| (it.plan, it.reservation)).unzip();
        self.kept = self.kept.take().or(reservation);
        self.joiner.expect(plan);
        // A failure here comes up again at the next poll.
        self.fit_budget().ok();
    }

    /// Works off what was pushed. Pending while a call waits for its verdict.
    pub fn poll_into(&mut self, cx: &mut Context<'_>, out: &mut impl Output) -> Poll<Result<Settled, Failure>> {
        loop {
            self.fit_budget()?;
            ready!(self.poll_verdict(cx, out))?;
            let work = if self.joiner.may_go_further() { self.joiner.kept() } else { 0 };
            let next = limits::scan(work, || self.joiner.poll(out));
            self.remember();
            let settled = match next.map_err(failure)? {
                Next::Judge(call) => {
                    let tells = self.kept.is_some() && self.exchange.config.model.notice;
                    self.judging = Some(Judging::start(&self.exchange, self.observed_under.clone(), call, tells));
                    continue;
                }
                Next::NeedInput => Settled::NeedInput,
                Next::Further(request) => Settled::Further(request),
                Next::Abandoned => {
                    self.count_failures(1);
                    Settled::Abandoned
                }
                Next::Done => Settled::Done,
            };
            self.fit_budget().ok();
            return Poll::Ready(Ok(settled));
        }
    }

    fn poll_verdict(&mut self, cx: &mut Context<'_>, out: &mut impl Output) -> Poll<Result<(), Failure>> {
        while let Some(judging) = &mut self.judging {
            let progress = ready!(judging.poll(&self.exchange, cx));
            // Either may make the joiner read what it has recorded.
            match progress {
                Progress::Waiting(note) => {
                    if limits::scan(self.joiner.kept(), || self.joiner.say(&note, out)).map_err(failure)? {
                        self.exchange.proxy.metrics.count_waiting_note(&self.exchange.caller.agent.org);
                    }
                }
                Progress::Judged { verdict, carries_on } => {
                    let work = if carries_on { self.joiner.kept() } else { 0 };
                    limits::scan(work, || self.joiner.resolve(verdict, carries_on));
                    self.judging = None;
                }
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Ends an answer whose further request has failed. False if only an error is left for the client.
    pub fn abandon(&mut self, out: &mut impl Output) -> bool {
        let ended = self.joiner.abandon(out);
        self.remember();
        self.count_failures(1);
        ended
    }

    /// The same for each answer on a WebSocket that is waiting for a further round.
    pub fn abandon_all(&mut self, out: &mut impl Output) {
        let ended = self.joiner.abandon_all(out);
        self.remember();
        self.count_failures(ended);
    }

    fn count_failures(&self, count: usize) {
        (0..count).for_each(|_| self.exchange.proxy.metrics.count_further_failure(&self.exchange.caller.agent.org));
    }

    /// Keeps what the agent's next request may need, before the client can make it.
    fn remember(&mut self) {
        if let (Some(meter), counted @ Some(_)) = (&self.meter, self.joiner.counted()) {
            meter.note(counted);
        }
        self.joiner.take_owed().into_iter().for_each(|owed| self.exchange.agent().owe(owed));
        self.joiner.take_joined().into_iter().for_each(|joined| JoinedAnswers::of(&self.exchange).add(joined));
    }

    /// When memory is short, an answer gives up carrying on before anything fails.
    fn fit_budget(&mut self) -> Result<(), Failure> {
        let Some(kept) = &mut self.kept else { return Ok(()) };
        if kept.resize_if_spare(self.joiner.kept()) {
            return Ok(());
        }
        self.joiner.shed();
        kept.resize(self.joiner.kept())
    }
}

fn options(exchange: &Exchange) -> Options {
    let config = &exchange.config;
    Options { notice: config.model.notice, max_held: config::bytes(config.limits.held_call) }
}

fn failure(error: FilterError) -> Failure {
    let what = format!("Toolgate stopped the model's answer: {error}");
    match error {
        FilterError::TooLarge { .. } => Failure::past_limit(Fault::Upstream, what, "limits.held_call"),
        _ => Failure::upstream(what),
    }
}

impl Filter for Answer {
    fn push(&mut self, decoded: &[u8], _: &mut Vec<u8>) -> Result<(), Failure> {
        self.joiner.push(decoded);
        Ok(())
    }

    fn end(&mut self, _: &mut Vec<u8>) {
        self.joiner.end();
    }

    fn poll_settle(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Poll<Result<(), Failure>> {
        self.poll_into(cx, out).map_ok(drop)
    }

    fn keep_alive(&mut self, out: &mut Vec<u8>) {
        self.joiner.keep_alive(out);
    }

    fn fail(&mut self, why: &Failure, out: &mut Vec<u8>) {
        self.joiner.fail(why.message(), out);
    }

    fn must_hold(&mut self) -> bool {
        let Some(known) = &mut self.observed_under else { return false };
        let rules = self.exchange.proxy.gate.rules();
        if Arc::ptr_eq(known, &rules) {
            return false;
        }
        self.observed_under =
            Some(rules).filter(|rules| !Gate::could_refuse(rules, &self.exchange.caller, Surface::Model));
        self.observed_under.is_none()
    }

    fn give_up(&mut self, why: &Failure, is_success: bool) {
        (self.joiner, self.judging) = (Joiner::for_body(self.api, options(&self.exchange)), None);
        if is_success {
            self.exchange.proxy.gate.lost_track(&self.exchange.caller, why);
        }
    }

    fn take_over(&mut self, can_rewrite: bool) {
        self.joiner.take_over(can_rewrite);
    }

    fn held(&self) -> usize {
        self.joiner.held().max(usize::from(self.judging.is_some()))
    }

    fn memory(&self) -> usize {
        self.joiner.memory()
    }
}
