//! Counts a WebSocket message against the memory budget while it is still arriving.

use crate::limits::Reservation;
use parking_lot::Mutex;
use pin_project_lite::pin_project;
use std::task::{Context, Poll, ready};
use std::{io, pin::Pin, sync::Arc};
use tokio::io::{AsyncRead, ReadBuf};

/// What has been read since the last whole message.
pub type Meter = Arc<Mutex<Reservation>>;

pin_project! {
    /// Past the budget, a read fails with the refusal inside its error.
    pub struct Metered<Read> {
        #[pin]
        pub read: Read,
        pub meter: Meter,
    }
}

impl<Read: AsyncRead> AsyncRead for Metered<Read> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (this, before) = (self.project(), buf.filled().len());
        ready!(this.read.poll_read(cx, buf))?;
        Poll::Ready(this.meter.lock().grow(buf.filled().len() - before).map_err(io::Error::other))
    }
}
