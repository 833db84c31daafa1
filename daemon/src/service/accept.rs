//! Accepts connections within their limits, and hands each to what serves its listener.

use super::listeners::Listeners;
use crate::http::server::{self, ServerOptions};
use crate::telemetry::metrics;
use crate::{console, control, daemon::Daemon, error::Refusal, identity::Peer, limits::Slots, proxy::Proxy};
use axum::Router;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use nix::errno::Errno;
use socket2::SockRef;
use std::{fs::File, io, sync::Arc, time::Duration};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, UnixListener};
use tokio_util::task::TaskTracker;
use toolgate_api::ErrorType;

/// For each user on the control socket, and in all on the console's and the metrics port.
const MAX_ADMIN_CONNECTIONS: usize = 1024;
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);
/// How long a refused connection has to send its request, so that closing does not reset our answer.
const REFUSAL_PATIENCE: Duration = Duration::from_millis(20);

pub fn start(daemon: &Arc<Daemon>, listeners: Listeners, tasks: &TaskTracker) -> io::Result<()> {
    let proxy = Proxy::new(daemon.clone());
    tokio::spawn(proxy.clone().close_revoked_connections());
    let slots = Slots::default();
    for (listener, peer) in listeners.proxy {
        tasks.spawn(agents(daemon.clone(), proxy.clone(), tcp(listener)?, peer, slots.clone(), tasks.clone()));
    }
    for listener in listeners.control {
        listener.set_nonblocking(true)?;
        tasks.spawn(admins(daemon.clone(), UnixListener::from_std(listener)?, tasks.clone()));
    }
    let console = listeners.console.into_iter().map(|listener| (listener, console::router(daemon.clone())));
    let metrics_router = metrics::router(daemon.metrics.clone(), daemon.audit.clone());
    for (listener, router) in console.chain(listeners.metrics.into_iter().map(|one| (one, metrics_router.clone()))) {
        tasks.spawn(pages(daemon.clone(), tcp(listener)?, router, tasks.clone()));
    }
    Ok(())
}

fn tcp(listener: std::net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

async fn agents(
    daemon: Arc<Daemon>,
    proxy: Arc<Proxy>,
    listener: TcpListener,
    peer: Option<Peer>,
    slots: Slots<()>,
    tasks: TaskTracker,
) {
    let mut acceptor = Acceptor::new(&daemon);
    while let Some((tcp, from)) = acceptor.next(|| listener.accept()).await {
        let settings = daemon.settings();
        let Some(slot) = slots.take((), settings.config.limits.connections) else {
            let what = "Toolgate has too many connections open";
            turn_away(&daemon, tcp, &Refusal::past_limit(ErrorType::Unavailable, what, "limits.connections")).await;
            continue;
        };
        let _ = tcp.set_nodelay(true);
        // The kernel ends the connection of a client that has stopped reading.
        let _ = SockRef::from(&tcp).set_tcp_user_timeout(Some(settings.config.timeouts.client_idle));
        let serving = proxy.clone().serve(tcp, from, peer.clone());
        tasks.spawn(futures_util::FutureExt::map(serving, |()| drop(slot)));
    }
}

async fn admins(daemon: Arc<Daemon>, listener: UnixListener, tasks: TaskTracker) {
    let (mut acceptor, slots, router) = (Acceptor::new(&daemon), Slots::default(), control::router(daemon.clone()));
    while let Some((socket, _)) = acceptor.next(|| listener.accept()).await {
        let Ok(peer) = control::Peer::of(&socket) else { continue };
        if let Some(slot) = slots.take(peer.uid, MAX_ADMIN_CONNECTIONS) {
            tasks.spawn(serve_router(daemon.clone(), socket, router.clone(), Some(peer), slot));
        }
    }
}

async fn pages(daemon: Arc<Daemon>, listener: TcpListener, router: Router, tasks: TaskTracker) {
    let (mut acceptor, slots) = (Acceptor::new(&daemon), Slots::default());
    while let Some((tcp, _)) = acceptor.next(|| listener.accept()).await {
        if let Some(slot) = slots.take((), MAX_ADMIN_CONNECTIONS) {
            let _ = tcp.set_nodelay(true);
            tasks.spawn(serve_router(daemon.clone(), tcp, router.clone(), None, slot));
        }
    }
}

async fn serve_router(
    daemon: Arc<Daemon>,
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    peer: Option<control::Peer>,
    _slot: impl Send,
) {
    let (service, options) = (TowerToHyperService::new(router), ServerOptions::new(&daemon.settings().config));
    let handle = |mut request: http::Request<_>| {
        if let Some(peer) = &peer {
            request.extensions_mut().insert(peer.clone());
        }
        service.call(request)
    };
    let _ = server::serve(io, options, &daemon.stopping, handle).await;
}

/// Accepts until a stop begins, and keeps answering when the process has no descriptor left.
struct Acceptor<'a> {
    daemon: &'a Daemon,
    /// Given up to accept a connection just long enough to refuse it.
    spare: Option<File>,
}

impl<'a> Acceptor<'a> {
    fn new(daemon: &'a Daemon) -> Self {
        Self { daemon, spare: None }
    }

    async fn next<Io, Address, Accept>(&mut self, accept: impl Fn() -> Accept) -> Option<(Io, Address)>
    where
        Io: AsyncRead + AsyncWrite + Unpin,
        Accept: Future<Output = io::Result<(Io, Address)>>,
    {
        self.reserve();
        loop {
            match self.daemon.stopping.run_until_cancelled(accept()).await? {
                Ok(accepted) if self.reserve() => return Some(accepted),
                Ok((io, _)) => {
                    let message = "Toolgate has no file descriptors left; raise its limit (LimitNOFILE, ulimit -n)";
                    let refusal =
                        Refusal { limit: Some("descriptors"), ..Refusal::new(ErrorType::Unavailable, message) };
                    turn_away(self.daemon, io, &refusal).await;
                }
                Err(error) => {
                    let exhausted =
                        matches!(error.raw_os_error().map(Errno::from_raw), Some(Errno::EMFILE | Errno::ENFILE));
                    if !(exhausted && self.spare.take().is_some()) {
                        tokio::time::sleep(ACCEPT_BACKOFF).await;
                    }
                }
            }
        }
    }

    fn reserve(&mut self) -> bool {
        if self.spare.is_none() {
            self.spare = File::open("/dev/null").ok();
        }
        self.spare.is_some()
    }
}

async fn turn_away(daemon: &Daemon, mut io: impl AsyncRead + AsyncWrite + Unpin, refusal: &Refusal) {
    refusal.limit.into_iter().for_each(|key| daemon.metrics.limit_hit(key));
    let body = refusal.to_json();
    let head = "HTTP/1.1 503 Too Many Connections\r\ncontent-type: application/json\r\nconnection: close";
    let answer = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let refuse = async {
        io.write_all(answer.as_bytes()).await?;
        io.read(&mut vec![0; 8 << 10]).await
    };
    let _ = tokio::time::timeout(REFUSAL_PATIENCE, refuse).await;
}
