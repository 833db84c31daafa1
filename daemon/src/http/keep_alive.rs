//! Keeps a client from giving up on a stream that has nothing to say yet.

use super::body::{self, Body};
use super::channel::{Sender, channel};
use crate::{error::Failure, limits::IdleTimer};
use bytes::Bytes;
use http::{Response, StatusCode};
use http_body::Frame;
use std::{future::poll_fn, time::Duration};

/// An event stream that has a comment every `period` while `wait` lasts, and then what `finish` writes.
pub fn event_stream<T: Send, Finishing: Future<Output = Result<(), Failure>> + Send>(
    period: Duration,
    wait: impl Future<Output = T> + Send + Unpin + 'static,
    finish: impl FnOnce(T, Sender) -> Finishing + Send + 'static,
) -> Response<Body> {
    let (events, stream) = channel();
    tokio::spawn(async move {
        let (mut wait, mut quiet) = (wait, IdleTimer::new(period));
        let writing = async {
            loop {
                events.send(Frame::data(Bytes::from_static(b": waiting for approval\n\n"))).await;
                tokio::select! {
                    outcome = &mut wait => return finish(outcome, events.clone()).await,
                    () = poll_fn(|cx| quiet.poll_tick(cx)) => {}
                }
            }
        };
        events.while_read(writing).await;
    });
    body::response(StatusCode::OK, "text/event-stream", "").map(|_| stream)
}
