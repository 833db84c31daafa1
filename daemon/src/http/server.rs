//! Serves HTTP on one connection, within the configured limits, until it ends or a stop has drained it.

use super::{MAX_HEADERS, request_line::Mended, stall};
use crate::config::{self, Config};
use futures_util::TryFutureExt;
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{convert::Infallible, pin::Pin, pin::pin, time::Duration};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

/// A connection that was accepted just before a stop still gets to send its first request.
const FIRST_REQUEST_GRACE: Duration = Duration::from_secs(2);
const MAX_STREAMS: u32 = 256;
/// The most that hyper buffers for one HTTP/1 connection, each way.
const MAX_BUFFER: usize = 400 << 10;

#[derive(Clone, Copy)]
pub struct ServerOptions {
    h2: bool,
    /// For a request head to arrive, which also bounds the wait between two requests.
    head_within: Duration,
    max_head: usize,
}

impl ServerOptions {
    pub fn new(config: &Config) -> Self {
        Self { h2: false, head_within: config.timeouts.handshake, max_head: config::bytes(config.limits.header) }
    }

    /// The client is known by now, and may keep its connection for later.
    pub fn in_tunnel(config: &Config, h2: bool) -> Self {
        Self { h2, head_within: config.timeouts.client_idle, ..Self::new(config) }
    }
}

pub async fn serve<Io, Answer, B>(
    io: Io,
    options: ServerOptions,
    stopping: &CancellationToken,
    handle: impl Fn(Request<Incoming>) -> Answer,
) -> hyper::Result<()>
where
    Io: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    Answer: Future<Output = Result<Response<B>, Infallible>> + Send + 'static,
    B: Body<Data: Send, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let used = AtomicBool::new(false);
    let handle = |request| {
        used.store(true, Relaxed);
        handle(request)
    };
    let stop = async {
        stopping.cancelled().await;
        if !used.load(Relaxed) {
            tokio::time::sleep(FIRST_REQUEST_GRACE).await;
        }
    };
    // Each is boxed, so that a connection has memory only for the protocol that it speaks.
    if options.h2 {
        let watch = |response: Response<B>| response.map(|body| stall::Watched { body });
        let service = service_fn(|request| handle(request).map_ok(watch));
        // hyper waits for a preface for ever, and pings only after it.
        let never_used = Box::pin(async {
            tokio::time::sleep(options.head_within).await;
            if used.load(Relaxed) {
                std::future::pending().await
            }
        });
        let connection = Box::pin(
            http2::Builder::new(stall::Patience(options.head_within))
                .timer(TokioTimer::new())
                .max_concurrent_streams(MAX_STREAMS)
                .max_header_list_size(options.max_head.try_into().unwrap_or(u32::MAX))
                .keep_alive_interval(options.head_within)
                .keep_alive_timeout(options.head_within)
                .serve_connection(TokioIo::new(io), service),
        );
        tokio::select! {
            biased;
            ended = drain_on(stop, connection, |connection| connection.graceful_shutdown()) => ended,
            () = never_used => Ok(()),
        }
    } else {
        let (io, body_length) = Mended::new(io);
        let handle = move |request| {
            body_length.report(&request);
            handle(request)
        };
        let connection = Box::pin(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(options.head_within)
                .max_header_size(options.max_head)
                .max_buf_size(MAX_BUFFER.max(options.max_head))
                .max_headers(MAX_HEADERS)
                .preserve_header_case(true)
                .serve_connection(TokioIo::new(io), service_fn(handle))
                .with_upgrades(),
        );
        drain_on(stop, connection, |connection| connection.graceful_shutdown()).await
    }
}

async fn drain_on<C: Future>(
    stop: impl Future<Output = ()>,
    mut connection: Pin<Box<C>>,
    begin_drain: impl FnOnce(Pin<&mut C>),
) -> C::Output {
    let stop = pin!(stop);
    tokio::select! {
        biased;
        ended = &mut connection => return ended,
        () = stop => begin_drain(connection.as_mut()),
    }
    connection.await
}
