//! Accepts connections within their limits, and hands each to what serves its listener.

use super::listeners::Listeners;
use crate::control::{self, Control};
use crate::error::{Failure, Fault};
use crate::http::{errors, server, server::ServerOptions};
use crate::{console, identity::Peer, limits, limits::Share, limits::Slots, proxy::Proxy, telemetry::metrics};
use axum::Router;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use nix::errno::Errno;
use socket2::SockRef;
use std::{fs::File, io, sync::Arc, time::Duration};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, UnixListener};
use tokio_util::task::TaskTracker;

/// On the console's port, and on that of the metrics.
const MAX_PAGE_CONNECTIONS: usize = 1024;
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);
/// How long a refused connection has to send its request, so that closing does not reset our answer.
const REFUSAL_PATIENCE: Duration = Duration::from_millis(20);

pub fn start(daemon: &Arc<Control>, proxy: &Arc<Proxy>, listeners: Listeners, tasks: &TaskTracker) -> io::Result<()> {
    let room = (Slots::default(), daemon.resources.share());
    for (listener, peer) in listeners.proxy {
        tasks.spawn(agents(daemon.clone(), proxy.clone(), tcp(listener)?, peer, room.clone(), tasks.clone()));
    }
    for listener in listeners.control {
        listener.set_nonblocking(true)?;
        tasks.spawn(admins(daemon.clone(), UnixListener::from_std(listener)?, tasks.clone()));
    }
    let console = listeners.console.into_iter().map(|listener| (listener, console::router(daemon.clone())));
    let metrics_router = metrics::router(proxy.metrics.clone(), daemon.audit.clone());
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
    daemon: Arc<Control>,
    proxy: Arc<Proxy>,
    listener: TcpListener,
    peer: Option<Peer>,
    (slots, unidentified): (Slots<()>, Arc<Share>),
    tasks: TaskTracker,
) {
    let mut acceptor = Acceptor::new(&daemon);
    while let Some((tcp, from)) = acceptor.next(|| listener.accept()).await {
        let config = daemon.config.get();
        let slot = slots.take((), config.limits.connections).ok_or_else(|| {
            Failure::past_limit(Fault::Unavailable, "Toolgate has too many connections open", "limits.connections")
        });
        let (slot, descriptor) = match slot.and_then(|slot| Ok((slot, unidentified.upstream_descriptor()?))) {
            Ok(room) => room,
            Err(failure) => {
                turn_away(&daemon, tcp, &failure).await;
                continue;
            }
        };
        let _ = tcp.set_nodelay(true);
        // The kernel ends the connection of a client that has stopped reading.
        let _ = SockRef::from(&tcp).set_tcp_user_timeout(Some(config.timeouts.client_idle));
        let serving = proxy.clone().serve(tcp, from, peer.clone(), descriptor);
        tasks.spawn(futures_util::FutureExt::map(serving, |()| drop(slot)));
    }
}

async fn admins(daemon: Arc<Control>, listener: UnixListener, tasks: TaskTracker) {
    let (mut acceptor, slots, router) = (Acceptor::new(&daemon), Slots::default(), control::router(daemon.clone()));
    while let Some((socket, _)) = acceptor.next(|| listener.accept()).await {
        let Ok(peer) = control::Peer::of(&socket) else { continue };
        // Anyone may connect. An administrator's `run`s hold up to half of what one user may have.
        let limit = daemon.resources.admin_descriptors;
        match slots.take(peer.uid, limit) {
            Some(slot) => drop(tasks.spawn(serve_router(daemon.clone(), socket, router.clone(), Some(peer), slot))),
            None => {
                daemon.gate.metrics.limit_hit("admin_connections");
                let error = format!("this user has {limit} connections to the daemon open. Close some");
                answer_503(socket, &serde_json::json!({ "error": error }).to_string()).await;
            }
        }
    }
}

async fn pages(daemon: Arc<Control>, listener: TcpListener, router: Router, tasks: TaskTracker) {
    let (mut acceptor, slots) = (Acceptor::new(&daemon), Slots::default());
    while let Some((tcp, _)) = acceptor.next(|| listener.accept()).await {
        let Some(slot) = slots.take((), MAX_PAGE_CONNECTIONS.min(daemon.resources.admin_descriptors / 2)) else {
            daemon.gate.metrics.limit_hit("page_connections");
            continue;
        };
        let _ = tcp.set_nodelay(true);
        tasks.spawn(serve_router(daemon.clone(), tcp, router.clone(), None, slot));
    }
}

async fn serve_router(
    daemon: Arc<Control>,
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    peer: Option<control::Peer>,
    _slot: impl Send,
) {
    let (service, options) = (TowerToHyperService::new(router), ServerOptions::new(&daemon.config.get()));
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
    daemon: &'a Control,
    /// Given up to accept a connection just long enough to refuse it.
    spare: Option<File>,
}

impl<'a> Acceptor<'a> {
    fn new(daemon: &'a Control) -> Self {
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
                Ok((io, _)) => turn_away(self.daemon, io, &limits::out_of_descriptors()).await,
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

async fn turn_away(daemon: &Control, io: impl AsyncRead + AsyncWrite + Unpin, failure: &Failure) {
    daemon.gate.count_limit(failure.clone());
    answer_503(io, &errors::json(failure)).await;
}

async fn answer_503(mut io: impl AsyncRead + AsyncWrite + Unpin, body: &str) {
    let head = "HTTP/1.1 503 Too Many Connections\r\ncontent-type: application/json\r\nconnection: close";
    let answer = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let refuse = async {
        io.write_all(answer.as_bytes()).await?;
        io.read(&mut vec![0; 8 << 10]).await
    };
    let _ = tokio::time::timeout(REFUSAL_PATIENCE, refuse).await;
}
