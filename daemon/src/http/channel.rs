//! Response bodies that may fail on their way to the client. One that does is cut, and never looks whole.

use super::{body::Body, timed_body::Polled};
use crate::error::{Failure, Fault};
use bytes::Bytes;
use http_body::Frame;
use http_body_util::BodyExt;
use std::task::{Context, Poll, ready};
use std::{pin::Pin, time::Duration};
use tokio::sync::mpsc;
use tokio::time::{Sleep, sleep};

/// hyper drops what it has not yet written when a body fails, so a failure waits for that to leave.
const FLUSH_BEFORE_FAILING: Duration = Duration::from_millis(20);

/// Holds a body's failure back for a moment.
#[derive(Default)]
pub struct LateFailure(Option<Box<(Pin<Box<Sleep>>, Failure)>>);

impl LateFailure {
    pub fn poll(&mut self, cx: &mut Context<'_>, next: impl FnOnce(&mut Context<'_>) -> Polled) -> Polled {
        let (pause, failure) = &mut **match &mut self.0 {
            Some(failing) => failing,
            failing => match ready!(next(cx)) {
                Some(Err(failure)) => failing.insert(Box::new((Box::pin(sleep(FLUSH_BEFORE_FAILING)), failure))),
                frame => return Poll::Ready(frame),
            },
        };
        pause.as_mut().poll(cx).map(|()| Some(Err(failure.clone())))
    }

    pub fn is_due(&self) -> bool {
        self.0.is_some()
    }
}

/// A body that a task writes. If the task ends without saying that it is whole, the client sees it cut.
pub fn channel() -> (Sender, Body) {
    let (sender, frames) = mpsc::channel(1);
    (Sender(sender), Receiver { frames, late: LateFailure::default() }.boxed_unsync())
}

type Item = Option<Result<Frame<Bytes>, Failure>>;

#[derive(Clone)]
pub struct Sender(mpsc::Sender<Item>);

impl Sender {
    pub async fn send(&self, frame: Frame<Bytes>) {
        let _ = self.0.send(Some(Ok(frame))).await; // `while_read` notices a reader that has left.
    }

    /// Runs the writing until it ends, or until the client leaves.
    pub async fn while_read(&self, writing: impl Future<Output = Result<(), Failure>>) {
        tokio::select! {
            biased;
            written = writing => drop(self.0.send(written.err().map(Err)).await),
            () = self.0.closed() => {}
        }
    }
}

struct Receiver {
    frames: mpsc::Receiver<Item>,
    late: LateFailure,
}

impl http_body::Body for Receiver {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let Self { frames, late } = self.get_mut();
        let abandoned = || Some(Err(Failure::new(Fault::Unavailable, "The stream was abandoned.")));
        late.poll(cx, |cx| frames.poll_recv(cx).map(|item| item.unwrap_or_else(abandoned)))
    }
}
