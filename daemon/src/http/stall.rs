//! Ends an h2 stream whose client has stopped reading it. On HTTP/1.1 the kernel does that, for the connection.

use crate::limits::IdleTimer;
use hyper::body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use std::task::{Context, Poll};
use std::{cell::Cell, future::poll_fn, pin::Pin, pin::pin, time::Duration};

tokio::task_local! {
    /// Whether the stream's body has handed hyper a frame, and has not been asked for another.
    static WAITS_FOR_CLIENT: Cell<bool>;
}

/// Runs each stream's task, and drops it once it has waited this long for its client.
#[derive(Clone, Copy)]
pub struct Patience(pub Duration);

impl<Stream: Future<Output = ()> + Send + 'static> hyper::rt::Executor<Stream> for Patience {
    fn execute(&self, stream: Stream) {
        let mut silence = IdleTimer::new(self.0);
        tokio::spawn(WAITS_FOR_CLIENT.scope(Cell::new(false), async move {
            let mut stream = pin!(stream);
            let watched = poll_fn(|cx| {
                if stream.as_mut().poll(cx).is_ready() {
                    return Poll::Ready(());
                }
                // Whatever woke the task, other than this timer, was the client making room.
                if !WAITS_FOR_CLIENT.with(Cell::get) || !silence.is_over() {
                    silence.broken();
                }
                if WAITS_FOR_CLIENT.with(Cell::get) { silence.poll_too_long(cx) } else { Poll::Pending }
            });
            watched.await;
        }));
    }
}

pin_project! {
    /// A response body that tells its stream's task whom it waits for.
    pub struct Watched<B> {
        #[pin]
        pub body: B,
    }
}

impl<B: Body> Body for Watched<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let frame = self.project().body.poll_frame(cx);
        let _ = WAITS_FOR_CLIENT.try_with(|waits| waits.set(frame.is_ready()));
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
