//! Bodies that come off the network: each may be silent only for so long, and may last for ever.

use super::body::{ReceiveError, Received};
use crate::error::Fault;
use crate::error::{self, Failure};
use crate::limits::{IdleTimer, Reservation};
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::{pin::Pin, sync::Arc, time::Duration};

/// How long the rest of a refused upload is read and dropped.
const LINGER: Duration = Duration::from_secs(10);

/// What the buffers on both sides of a body can hold for a reader that has stalled.
const MOST_BUFFERED: usize = 1 << 20;
/// Up to here, a body's buffers are those that any connection has.
const LEAST_COUNTED: usize = 32 << 10;

pub type Polled = Poll<Option<Result<Frame<Bytes>, Failure>>>;

impl IdleTimer {
    /// `Err(None)` when the body was silent for too long.
    fn poll_body(
        &mut self,
        body: &mut (impl Body<Data = Bytes, Error: Into<ReceiveError>> + Unpin),
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Option<String>>>> {
        let Poll::Ready(frame) = Pin::new(body).poll_frame(cx) else {
            return self.poll_too_long(cx).map(|()| Some(Err(None)));
        };
        self.broken();
        Poll::Ready(frame.map(|frame| frame.map_err(|error| Some(error::root_cause(&*error.into())))))
    }

    fn too_long(&self, fault: Fault, who: &str, key: &'static str) -> Failure {
        let what = format!("The {who} sent nothing for {}", humantime::format_duration(self.limit));
        Failure::past_limit(fault, what, key)
    }
}

pub struct FromUpstream {
    body: Received,
    silence: IdleTimer,
    /// The bytes that have come without a pause. Buffers grow with that.
    burst: usize,
    buffers: Reservation,
}

impl FromUpstream {
    pub fn new(body: Received, idle: Duration, buffers: Reservation) -> Self {
        Self { body, silence: IdleTimer::new(idle), burst: 0, buffers }
    }

    /// Where the length is known, so that a refusal comes before the head and not as a cut.
    pub fn reserve_ahead(&mut self) -> Result<(), Failure> {
        self.reserve_for(self.body.size_hint().lower().try_into().unwrap_or(usize::MAX))
    }

    fn reserve_for(&mut self, bytes: usize) -> Result<(), Failure> {
        if bytes < LEAST_COUNTED { Ok(()) } else { self.buffers.grow_to_buffers(bytes.min(MOST_BUFFERED)) }
    }
}

impl Body for FromUpstream {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let this = self.get_mut();
        let polled = this.silence.poll_body(&mut this.body, cx);
        this.burst = match &polled {
            Poll::Ready(Some(Ok(frame))) => this.burst.saturating_add(frame.data_ref().map_or(0, Bytes::len)),
            _ => 0,
        };
        let buffered = this.burst.saturating_mul(3);
        this.reserve_for(this.body.size_hint().exact().map_or(buffered, |_| 0))?;
        let silence = &this.silence;
        polled.map_err(|cause| match cause {
            Some(cause) => Failure::upstream(format!("The upstream's answer broke off: {cause}")),
            None => silence.too_long(Fault::Timeout, "upstream", "timeouts.upstream_idle"),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

pub struct FromClient {
    /// `None` once it has ended or failed.
    body: Option<Incoming>,
    silence: IdleTimer,
    moved: Option<Arc<AtomicBool>>,
}

impl FromClient {
    pub fn new(body: Incoming, idle: Duration) -> Self {
        Self { body: Some(body), silence: IdleTimer::new(idle), moved: None }
    }

    /// A flag that each further frame sets.
    pub fn watch(&mut self) -> Arc<AtomicBool> {
        self.moved.get_or_insert_default().clone()
    }
}

impl Body for FromClient {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let Self { body, silence, moved } = self.get_mut();
        let Some(incoming) = body else { return Poll::Ready(None) };
        let frame = ready!(silence.poll_body(incoming, cx));
        match (&frame, moved) {
            (Some(Ok(_)), Some(moved)) => moved.store(true, Relaxed),
            (Some(Ok(_)), None) => {}
            _ => *body = None,
        }
        Poll::Ready(frame).map_err(|cause| match cause {
            Some(cause) => Failure::bad_request(format!("The request's body broke off: {cause}")),
            None => silence.too_long(Fault::SlowClient, "client", "timeouts.client_idle"),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), Incoming::size_hint)
    }
}

impl Drop for FromClient {
    /// Most clients read only after they have sent everything. Closing on them would turn our answer into a reset.
    fn drop(&mut self) {
        let unread = self.body.take().filter(|body| !body.is_end_stream());
        if let (Some(mut body), Ok(runtime)) = (unread, tokio::runtime::Handle::try_current()) {
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            runtime.spawn(async move { tokio::time::timeout(LINGER, discard).await });
        }
    }
}
