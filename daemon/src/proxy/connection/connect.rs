//! CONNECT: intercepted, unless a `--tunnel` rule says to relay it unread.

use super::Connection;
use super::route::{self, RequestContext};
use crate::gate::{Destination, Permit, Protocol};
use crate::http::{body::Body, request_line::Mended, server, server::ServerOptions};
use crate::{egress::Stream, error::Failure, identity::Caller, limits::Descriptor, proxy::error_format::ErrorFormat};
use http::{Request, Response, header::USER_AGENT};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use std::{io, sync::Arc};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::TlsAcceptor;
use toolgate_api::ErrorType;

const TLS_HANDSHAKE: u8 = 0x16;
const H2_PREFACE: &[u8; 3] = b"PRI";
const RELAY_BUFFER: usize = 16 << 10;

pub async fn answer(
    connection: &Arc<Connection>,
    context: RequestContext,
    mut request: Request<Incoming>,
) -> Response<Body> {
    // Over h2, libcurl 7.88 may ask git for more of a body that has ended, and git then hangs for good.
    let offer_h2 = request.headers().get(USER_AGENT).is_none_or(|agent| !agent.as_bytes().starts_with(b"git/"));
    match accept(connection, context, hyper::upgrade::on(&mut request), offer_h2).await {
        Ok(()) => Response::default(),
        Err(failure) => ErrorFormat::of(request.headers()).response("", &failure),
    }
}

/// A denied host is accepted too, and its inner requests are refused: no client shows why a CONNECT failed.
async fn accept(
    connection: &Arc<Connection>,
    context: RequestContext,
    client: OnUpgrade,
    offer_h2: bool,
) -> Result<(), Failure> {
    let (proxy, to) = (&connection.proxy, Destination::Tunnel(context.host.clone()));
    let caller = route::identify(connection, context.token, context.task.clone(), &to)?;
    let served = proxy.gate.check_agent(&caller.agent).map_err(Failure::from);
    served.inspect_err(|failure| proxy.gate.turned_away(Some(&caller), &to, failure))?;

    if proxy.gate.protocol(&caller, &to) == Protocol::Tunnel && !route::is_agent_api(connection, &context.host) {
        let permit = proxy.gate.admit(&caller, to)?;
        match proxy.egress.routes().proxied.open(&permit).await {
            Ok(upstream) => {
                connection.upgrade_to(relay(connection.clone(), permit, client, upstream));
                return Ok(());
            }
            Err(failure) if failure.kind() == ErrorType::SsrfBlocked => drop(permit.fail(failure)),
            Err(failure) => return Err(permit.fail(failure)),
        }
    }
    connection.upgrade_to(intercept(connection.clone(), caller, context, client, offer_h2));
    Ok(())
}

async fn relay(connection: Arc<Connection>, mut permit: Permit, client: OnUpgrade, upstream: (Stream, Descriptor)) {
    let (mut upstream, _descriptor) = upstream;
    let Ok(client) = client.await else { return };
    let mut client = TokioIo::new(client);
    permit.note_answered();
    let revoked = tokio::select! {
        // Either side may end a protocol that we do not read with a reset, so that is no failure.
        _ = tokio::io::copy_bidirectional_with_sizes(&mut client, &mut upstream, RELAY_BUFFER, RELAY_BUFFER) => return,
        failure = connection.proxy.revoked(&permit) => failure,
    };
    permit.fail(revoked);
}

async fn intercept(
    connection: Arc<Connection>,
    caller: Caller,
    context: RequestContext,
    client: OnUpgrade,
    offer_h2: bool,
) {
    let host = context.host.clone();
    if let Err(problem) = read_as_http(&connection, context, client, offer_h2).await {
        let failure = Failure::bad_request(format!("{problem}. To relay {host} unread, add a host rule with --tunnel"));
        connection.proxy.gate.turned_away(Some(&caller), &Destination::Tunnel(host), &failure);
    }
}

/// Fails only in ways that a person would want to find in the audit trail.
async fn read_as_http(
    connection: &Arc<Connection>,
    context: RequestContext,
    client: OnUpgrade,
    offer_h2: bool,
) -> Result<(), String> {
    let proxy = &connection.proxy;
    let deadline = proxy.config.get().timeouts.handshake;
    // Taking the socket back frees the buffers of the connection that carried the CONNECT.
    let Ok(Ok(parts)) = client.await.map(|client| client.downcast::<TokioIo<Mended<TcpStream>>>()) else {
        return Ok(());
    };
    let (tcp, unread) = parts.io.into_inner().into_parts();
    let early = [&parts.read_buf[..], &unread].concat();
    drop(parts.read_buf);

    // Some clients speak plain HTTP inside a CONNECT.
    let mut opening = [0; H2_PREFACE.len()];
    if early.is_empty() {
        let peeked = timeout(deadline, tcp.peek(&mut opening)).await;
        if !matches!(peeked.map_err(|_| "The client sent nothing after its CONNECT")?, Ok(1..)) {
            return Ok(());
        }
    }
    opening.iter_mut().zip(&early).for_each(|(to, from)| *to = *from);
    let (read, write) = tcp.into_split();
    let io = tokio::io::join(io::Cursor::new(early).chain(read), write);
    if opening[0] != TLS_HANDSHAKE {
        return Box::pin(serve(connection, RequestContext { secure: false, ..context }, io, &opening == H2_PREFACE))
            .await;
    }

    let config = proxy.ca.server_config(&context.host.host, jiff::Timestamp::now());
    let mut config = config.map_err(|error| format!("No certificate could be made: {error:#}"))?;
    if !offer_h2 {
        Arc::make_mut(&mut config).alpn_protocols.retain(|protocol| protocol != b"h2");
    }
    let acceptor = TlsAcceptor::from(config);
    let serving = match timeout(deadline, Box::pin(acceptor.accept(io))).await {
        Ok(Ok(tls)) => {
            let h2 = tls.get_ref().1.alpn_protocol() == Some(b"h2");
            Box::pin(serve(connection, RequestContext { secure: true, ..context }, Box::new(tls), h2))
        }
        Ok(Err(error)) => {
            return Err(format!("The client's TLS handshake failed ({error}); it must trust Toolgate's CA"));
        }
        Err(_elapsed) => return Err("The client did not finish its TLS handshake".into()),
    };
    serving.await
}

async fn serve(
    connection: &Arc<Connection>,
    context: RequestContext,
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    h2: bool,
) -> Result<(), String> {
    let proxy = &connection.proxy;
    let options = ServerOptions::in_tunnel(&proxy.config.get(), h2);
    let handle = |request| route::handle_inner(connection.clone(), context.clone(), request);
    match server::serve(io, options, &proxy.stopping, handle).await {
        Err(error) if error.is_parse() && !error.is_parse_too_large() => {
            Err(format!("The client sent no HTTP: {error}"))
        }
        _ => Ok(()),
    }
}
