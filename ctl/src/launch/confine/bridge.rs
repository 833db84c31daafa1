//! The proxy's port inside the namespace. A request for a server on the command's own localhost stays inside, where
//! the command could reach it anyway. Every other goes to the daemon.

#![expect(clippy::disallowed_methods, reason = "it dials only the daemon and the confined loopback")]

use anyhow::Result;
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, Uri, header, uri::Scheme};
use http_body_util::{Either, Full};
use hyper::{body::Incoming, client, server, service::service_fn, upgrade};
use hyper_util::rt::TokioIo;
use std::{
    convert::Infallible,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::unix::fs::fchown,
    sync::Arc,
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes},
    net::{TcpListener, TcpSocket, TcpStream},
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
};
use url::Host;

const MAX_CONNECTIONS: usize = 4096;
const RELAY_BUFFER: usize = 32 << 10;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

type Answer = Response<Either<Incoming, Full<Bytes>>>;
type Seat = Arc<OwnedSemaphorePermit>;

#[derive(Clone)]
pub struct WayOut {
    /// Its thread is in the host's network namespace.
    host: Handle,
    proxy: SocketAddr,
    owner: Option<u32>,
}

impl WayOut {
    /// Call it on the host's side. `owner` is the command's uid, if that is not the caller's.
    pub fn new(proxy: SocketAddr, owner: Option<u32>) -> Self {
        Self { host: Handle::current(), proxy, owner }
    }

    async fn dial(&self) -> Result<TcpStream> {
        let (proxy, owner) = (self.proxy, self.owner);
        let dialled = self.host.spawn(async move {
            let socket = if proxy.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            // The daemon knows an agent by the owner of its socket, and must not see root's.
            owner.map_or(Ok(()), |uid| fchown(&socket, Some(uid), None))?;
            socket.connect(proxy).await?.into_std()
        });
        Ok(TcpStream::from_std(dialled.await??)?)
    }
}

pub async fn serve(listener: TcpListener, way_out: WayOut) {
    let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(seat) = seats.clone().acquire_owned().await {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let _ = client.set_nodelay(true);
        let (way_out, seat) = (way_out.clone(), Arc::new(seat));
        // Each request is routed, since clients reuse one proxy connection for many hosts.
        let service = service_fn(move |request| answer(way_out.clone(), seat.clone(), request));
        let mut http = server::conn::http1::Builder::new();
        http.preserve_header_case(true).auto_date_header(false);
        tokio::spawn(http.serve_connection(TokioIo::new(client), service).with_upgrades());
    }
}

async fn answer(way_out: WayOut, seat: Seat, request: Request<Incoming>) -> Result<Answer, Infallible> {
    let answered = match own_server(&request, way_out.proxy.port()).await {
        Some(server) => stay_inside(server, seat, request).await.map_err(|error| format!("the local server: {error}")),
        None => async { forward(way_out.dial().await?, seat, request).await }
            .await
            .map_err(|error| format!("the Toolgate daemon: {error}")),
    };
    Ok(answered.unwrap_or_else(|cause| {
        let mut failure = Response::new(Either::Right(format!("No answer from {cause}\n").into()));
        *failure.status_mut() = StatusCode::BAD_GATEWAY;
        failure
    }))
}

/// If nothing listens inside, the host's localhost may be meant, and the daemon's rules decide.
async fn own_server(request: &Request<Incoming>, proxy_port: u16) -> Option<TcpStream> {
    let uri = request.uri();
    let is_plain = uri.scheme() == Some(&Scheme::HTTP);
    let port = uri.port_u16().or(is_plain.then_some(80)).filter(|port| *port != proxy_port)?;
    let host = uri.host().filter(|_| is_plain || request.method() == Method::CONNECT)?;
    let addresses: Vec<_> = loopback_addresses(host).into_iter().map(|ip| SocketAddr::new(ip, port)).collect();
    TcpStream::connect(addresses.as_slice()).await.ok()
}

fn loopback_addresses(host: &str) -> Vec<IpAddr> {
    let ip: IpAddr = match Host::parse(host) {
        Ok(Host::Domain(name)) if name.trim_end_matches('.').rsplit('.').next() == Some("localhost") => {
            return vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        }
        Ok(Host::Ipv4(ip)) => ip.into(),
        Ok(Host::Ipv6(ip)) => ip.into(),
        _ => return vec![],
    };
    // Development servers print 0.0.0.0 as their address.
    if ip.is_loopback() || ip.is_unspecified() { vec![ip] } else { vec![] }
}

async fn stay_inside(server: TcpStream, seat: Seat, mut request: Request<Incoming>) -> Result<Answer> {
    if request.method() == Method::CONNECT {
        server.set_nodelay(true)?;
        tokio::spawn(relay(upgrade::on(request), server, seat));
        return Ok(Response::new(Either::Right(Full::default())));
    }
    *request.uri_mut() = request.uri().path_and_query().cloned().map_or_else(Uri::default, Uri::from);
    request.headers_mut().remove(header::PROXY_AUTHORIZATION);
    request.headers_mut().remove("proxy-connection");
    forward(server, seat, request).await
}

async fn forward(server: TcpStream, seat: Seat, mut request: Request<Incoming>) -> Result<Answer> {
    server.set_nodelay(true)?;
    let (is_connect, client) = (request.method() == Method::CONNECT, upgrade::on(&mut request));
    let handshake = client::conn::http1::Builder::new().preserve_header_case(true).handshake(TokioIo::new(server));
    let (mut sender, connection) = handshake.await?;
    tokio::spawn(connection.with_upgrades());
    let mut response = sender.send_request(request).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS || (is_connect && response.status().is_success()) {
        tokio::spawn(relay(client, TokioIo::new(upgrade::on(&mut response).await?), seat));
    }
    Ok(response.map(Either::Left))
}

async fn relay(client: upgrade::OnUpgrade, mut server: impl AsyncRead + AsyncWrite + Unpin, _seat: Seat) {
    if let Ok(client) = client.await {
        let _ = copy_bidirectional_with_sizes(&mut TokioIo::new(client), &mut server, RELAY_BUFFER, RELAY_BUFFER).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_stays_inside() {
        for host in ["localhost", "LocalHost.", "app.localhost", "127.0.0.1", "127.9.9.9", "[::1]", "0.0.0.0"] {
            assert!(!loopback_addresses(host).is_empty(), "{host}");
        }
        for host in ["", "localhost.example", "notlocalhost", "192.0.2.1", "toolgate.internal"] {
            assert!(loopback_addresses(host).is_empty(), "{host}");
        }
    }
}
