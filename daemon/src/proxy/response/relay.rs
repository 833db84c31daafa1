//! Response bodies on their way to the client. One that fails is cut, and never looks whole.

use crate::error::Refusal;
use crate::http::{
    body::Body,
    timed_body::{FromUpstream, Polled},
};
use crate::proxy::{exchange::Exchange, ledger::Ledger};
use bytes::Bytes;
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use std::task::{Context, Poll, ready};
use std::{pin::Pin, sync::Arc, time::Duration};
use tokio::sync::mpsc;
use tokio::time::{Sleep, sleep};
use toolgate_api::ErrorType;

/// hyper drops what it has not yet written when a body fails, so a failure waits for that to leave.
const FLUSH_BEFORE_FAILING: Duration = Duration::from_millis(20);

/// A body that a task writes. If the task ends without saying that it is whole, the client sees it cut.
pub fn channel() -> (Sender, Body) {
    let (sender, receiver) = mpsc::channel(1);
    (Sender(sender), Relayed::new(Receiver(receiver), None).boxed_unsync())
}

pub struct Sender(mpsc::Sender<Option<Result<Frame<Bytes>, Refusal>>>);

impl Sender {
    pub async fn send(&self, frame: Frame<Bytes>) {
        let _ = self.0.send(Some(Ok(frame))).await; // `while_read` notices a reader that has left.
    }

    /// Runs the writing until it ends, or until the client leaves.
    pub async fn while_read(&self, writing: impl Future<Output = Result<(), Refusal>>) {
        tokio::select! {
            biased;
            written = writing => drop(self.0.send(written.err().map(Err)).await),
            () = self.0.closed() => {}
        }
    }
}

struct Receiver(mpsc::Receiver<Option<Result<Frame<Bytes>, Refusal>>>);

impl http_body::Body for Receiver {
    type Data = Bytes;
    type Error = Refusal;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let abandoned = || Some(Err(Refusal::new(ErrorType::Unavailable, "The stream was abandoned.")));
        self.0.poll_recv(cx).map(|item| item.unwrap_or_else(abandoned))
    }
}

/// A response that nothing needs to read.
pub fn relay(exchange: Arc<Exchange>, ledger: Ledger, source: FromUpstream) -> Body {
    if source.is_end_stream() {
        ledger.complete();
        return Body::default();
    }
    Relayed::new(source, Some((ledger, exchange))).boxed_unsync()
}

struct Relayed<B> {
    source: B,
    /// The exchange keeps its place among the agent's requests until the response ends.
    open: Option<(Ledger, Arc<Exchange>)>,
    failing: Option<Box<(Pin<Box<Sleep>>, Refusal)>>,
}

impl<B> Relayed<B> {
    fn new(source: B, open: Option<(Ledger, Arc<Exchange>)>) -> Self {
        Self { source, open, failing: None }
    }
}

impl<B: http_body::Body<Data = Bytes, Error = Refusal> + Unpin> http_body::Body for Relayed<B> {
    type Data = Bytes;
    type Error = Refusal;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        loop {
            if let Some((pause, refusal)) = self.failing.as_deref_mut() {
                return pause.as_mut().poll(cx).map(|()| Some(Err(refusal.clone())));
            }
            match ready!(Pin::new(&mut self.source).poll_frame(cx)).transpose() {
                Ok(frame) => {
                    let trailers = frame.as_ref().and_then(Frame::trailers_ref);
                    let ended = frame.is_none() || trailers.is_some() || self.source.is_end_stream();
                    if let Some((ledger, _)) = self.open.take_if(|_| ended) {
                        trailers.into_iter().for_each(|trailers| ledger.note_trailers(trailers));
                        ledger.complete();
                    }
                    return Poll::Ready(frame.map(Ok));
                }
                Err(refusal) => {
                    self.open.take().into_iter().for_each(|(ledger, _)| ledger.refuse(&refusal));
                    self.failing = Some(Box::new((Box::pin(sleep(FLUSH_BEFORE_FAILING)), refusal)));
                }
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.failing.is_none() && self.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.source.size_hint()
    }
}
