//! A model's answer over HTTP that may take several rounds. The pump reads the first, and this reads the others.

use super::further::Round;
use super::model::{Answer, Settled};
use super::pump::{BATCH, Filter};
use crate::error::Failure;
use http::request::Parts;
use std::task::{Context, Poll, ready};

pub struct CarryOn {
    answer: Answer,
    /// The first request's.
    head: Parts,
    round: Option<Round>,
    is_done: bool,
}

impl CarryOn {
    pub fn new(answer: Answer, head: Parts) -> Self {
        Self { answer, head, round: None, is_done: false }
    }

    /// Ready when the first round needs input, or a later one has ended the answer.
    fn poll_rounds(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Poll<Result<(), Failure>> {
        let mut worked = 0;
        loop {
            match ready!(self.answer.poll_into(cx, out))? {
                Settled::Further(request) => {
                    self.end_round(&Ok(()));
                    self.round = Some(Round::ask(self.answer.exchange.clone(), self.head.clone(), request));
                }
                Settled::Abandoned => {
                    let why = "The answer to a further request was an error, broke off, or could not be read";
                    self.end_round(&Err(Failure::upstream(why)));
                    self.is_done = true;
                }
                Settled::Done => self.is_done |= self.end_round(&Ok(())),
                Settled::NeedInput => {}
            }
            let Some(round) = &mut self.round else { return Poll::Ready(Ok(())) };
            if worked >= BATCH {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            match ready!(round.poll_piece(cx))? {
                Some(piece) => {
                    worked += piece.len().max(1);
                    self.answer.push(&piece, out)?;
                }
                None => self.answer.end(out),
            }
        }
    }

    /// Returns whether there was one.
    fn end_round(&mut self, outcome: &Result<(), Failure>) -> bool {
        self.round.take().map(|round| round.end(outcome)).is_some()
    }
}

impl Filter for CarryOn {
    fn push(&mut self, decoded: &[u8], out: &mut Vec<u8>) -> Result<(), Failure> {
        self.answer.push(decoded, out)
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        self.answer.end(out);
    }

    fn poll_settle(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Poll<Result<(), Failure>> {
        let outcome = ready!(self.poll_rounds(cx, out));
        self.is_done |= outcome.is_err() && self.end_round(&outcome) && self.answer.abandon(out);
        Poll::Ready(if self.is_done { Ok(()) } else { outcome })
    }

    fn keep_alive(&mut self, out: &mut Vec<u8>) {
        self.answer.keep_alive(out);
    }

    fn fail(&mut self, why: &Failure, out: &mut Vec<u8>) {
        self.answer.fail(why, out);
    }

    fn is_done(&self) -> bool {
        self.is_done
    }

    fn held(&self) -> usize {
        self.answer.held()
    }

    fn memory(&self) -> usize {
        self.answer.memory()
    }
}
