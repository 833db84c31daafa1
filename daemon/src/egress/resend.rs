//! Keeps the start of a request's body until the answer begins, so that a request which was refused can go again.

use crate::error::Failure;
use crate::http::{body::Body, body::Room, timed_body::Polled};
use bytes::Bytes;
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use std::task::{Context, Poll, ready};
use std::{pin::Pin, sync::Arc};

/// Beyond the first frame, which is all of a body that was held.
const MAX_KEPT: usize = 64 << 10;

pub struct Resendable(Arc<Mutex<Source>>);

struct Source {
    rest: Body,
    /// All that has been read, or `None` once that is too much.
    kept: Option<Vec<Frame<Bytes>>>,
    kept_after_first: usize,
    /// Only the latest may read.
    attempts: usize,
}

impl Resendable {
    /// With the first attempt.
    pub fn new(body: Body) -> (Self, Attempt) {
        let source = Source { rest: body, kept: Some(Vec::new()), kept_after_first: 0, attempts: 0 };
        let source = Arc::new(Mutex::new(source));
        (Self(source.clone()), Attempt { source, number: 0, again: Default::default(), room: None })
    }

    /// The body from its start, unless that is gone.
    pub fn again(&self) -> Option<Attempt> {
        let mut source = self.0.lock();
        let again: Vec<_> = source.kept.as_ref()?.iter().filter_map(copy).collect();
        source.attempts += 1;
        Some(Attempt { source: self.0.clone(), number: source.attempts, again: again.into_iter(), room: None })
    }
}

pub struct Attempt {
    source: Arc<Mutex<Source>>,
    number: usize,
    /// What earlier attempts have read.
    again: std::vec::IntoIter<Frame<Bytes>>,
    pub room: Option<Room>,
}

impl http_body::Body for Attempt {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        if let Some(frame) = self.again.next() {
            return Poll::Ready(Some(Ok(frame)));
        }
        let source = &mut *self.source.lock();
        if source.attempts != self.number {
            return Poll::Ready(Some(Err(Failure::upstream("The request was sent again."))));
        }
        let frame = ready!(Pin::new(&mut source.rest).poll_frame(cx));
        match (&frame, &mut source.kept) {
            (None, _) => source.rest = Body::default(),
            (Some(Ok(frame)), Some(kept)) => {
                // An empty frame takes room too.
                source.kept_after_first += if kept.is_empty() { 0 } else { size(frame).max(16) };
                kept.extend(copy(frame));
                source.kept.take_if(|_| source.kept_after_first > MAX_KEPT);
            }
            _ => source.kept = None,
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.again.len() == 0 && self.source.lock().rest.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let again = self.again.as_slice().iter().map(size).sum::<usize>() as u64;
        self.source.lock().rest.size_hint().exact().map(|rest| SizeHint::with_exact(again + rest)).unwrap_or_default()
    }
}

fn size(frame: &Frame<Bytes>) -> usize {
    frame.data_ref().map_or(0, Bytes::len)
}

fn copy(frame: &Frame<Bytes>) -> Option<Frame<Bytes>> {
    frame.data_ref().cloned().map(Frame::data).or_else(|| frame.trailers_ref().cloned().map(Frame::trailers))
}
