//! A response that nothing needs to read.

use crate::http::timed_body::{FromUpstream, Polled};
use crate::http::{body::Body, channel::LateFailure};
use crate::{error::Failure, gate::Permit, proxy::exchange::Exchange};
use bytes::Bytes;
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use std::task::{Context, Poll, ready};
use std::{pin::Pin, sync::Arc};

pub fn relay(exchange: Arc<Exchange>, permit: Permit, source: FromUpstream) -> Body {
    if source.is_end_stream() {
        permit.complete();
        return Body::default();
    }
    Relayed { source, open: Some((permit, exchange)), late: LateFailure::default() }.boxed_unsync()
}

struct Relayed {
    source: FromUpstream,
    /// The exchange keeps its place among the agent's requests until the response ends.
    open: Option<(Permit, Arc<Exchange>)>,
    late: LateFailure,
}

impl http_body::Body for Relayed {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let Self { source, open, late } = self.get_mut();
        late.poll(cx, |cx| {
            let frame = ready!(Pin::new(&mut *source).poll_frame(cx)).transpose();
            let trailers = frame.iter().flatten().find_map(Frame::trailers_ref);
            let ended = !matches!(frame, Ok(Some(_))) || trailers.is_some() || source.is_end_stream();
            if let Some((permit, _)) = open.take_if(|_| ended) {
                trailers.into_iter().for_each(|trailers| permit.note_trailers(trailers));
                permit.end(&frame);
            }
            Poll::Ready(frame.transpose())
        })
    }

    fn is_end_stream(&self) -> bool {
        !self.late.is_due() && self.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.source.size_hint()
    }
}
