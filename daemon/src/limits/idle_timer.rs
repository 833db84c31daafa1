//! Measures how long something has been waited for, at the cost of a clock read while it keeps coming.

use std::task::{Context, Poll, ready};
use std::{pin::Pin, time::Duration};
use tokio::time::{Instant, Sleep, sleep_until};

pub struct IdleTimer {
    pub limit: Duration,
    since: Option<Instant>,
    /// Set for an earlier deadline and moved only when it fires, since moving a timer takes a lock.
    timer: Option<Pin<Box<Sleep>>>,
}

impl IdleTimer {
    pub fn new(limit: Duration) -> Self {
        Self { limit, since: None, timer: None }
    }

    pub fn broken(&mut self) {
        self.since = None;
    }

    pub fn is_over(&self) -> bool {
        self.since.is_some_and(|since| since.elapsed() >= self.limit)
    }

    /// Ready each time that the limit passes in silence, for keep-alives.
    pub fn poll_tick(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_too_long(cx).map(|()| self.broken())
    }

    pub fn poll_too_long(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let deadline = *self.since.get_or_insert_with(Instant::now) + self.limit;
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        loop {
            ready!(timer.as_mut().poll(cx));
            if timer.deadline() >= deadline {
                return Poll::Ready(());
            }
            timer.as_mut().reset(deadline);
        }
    }
}
