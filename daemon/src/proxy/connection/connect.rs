//! CONNECT: intercepted, unless a `--tunnel` rule says to relay it unread.

use super::Connection;
use super::route::{self, RequestContext};
use crate::gate::{self, Caller, Permit, Visit};
use crate::http::{
    body::Body,
    server::{self, ServerOptions},
};
use crate::{egress::Stream, error::Refusal, proxy::request::headers::ErrorFormat};
use http::{Method, Request, Response, header::USER_AGENT};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use std::{io, sync::Arc};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::TlsAcceptor;
use toolgate_api::{ErrorType, HostAction};
use toolgate_policy::HostPort;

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
        Err(refusal) => ErrorFormat::of(&request).refusal(&refusal),
    }
}

/// A denied host is accepted too, and its inner requests are refused: no client shows why a CONNECT failed.
async fn accept(
    connection: &Arc<Connection>,
    context: RequestContext,
    client: OnUpgrade,
    offer_h2: bool,
) -> Result<(), Refusal> {
    let daemon = &connection.proxy.daemon;
    let (snapshot, settings) = (daemon.state.snapshot(), daemon.settings());
    let visit = visit(&context.target);
    let caller = connection
        .identify(&snapshot, &settings, context.token, context.task.clone())
        .map_err(|refusal| route::challenge(connection, &context, &visit, refusal))?;
    gate::check_thawed(&caller.agent).inspect_err(|refusal| daemon.gate.turned_away(Some(&caller), &visit, refusal))?;

    let rule =
        snapshot.org(&caller.agent.org).and_then(|org| org.rulebook.host_rule(&caller.agent.id, &context.target));
    if rule.is_some_and(|rule| rule.action == HostAction::Tunnel) && !route::is_agent_api(connection, &context.target) {
        let permit = daemon.gate.visit(&snapshot, &caller, &visit)?;
        match settings.egress.proxied.open(&permit, &context.target).await {
            Ok(upstream) => {
                connection.upgrade_to(relay(connection.clone(), caller, context.target, permit, client, upstream));
                return Ok(());
            }
            Err(refusal) => {
                permit.refuse(&refusal);
                if refusal.kind != ErrorType::SsrfBlocked {
                    return Err(refusal);
                }
            }
        }
    }
    connection.upgrade_to(intercept(connection.clone(), caller, context, client, offer_h2));
    Ok(())
}

fn visit(target: &HostPort) -> Visit<'_> {
    Visit { target, method: &Method::CONNECT, path: None }
}

async fn relay(
    connection: Arc<Connection>,
    caller: Caller,
    target: HostPort,
    mut permit: Permit,
    client: OnUpgrade,
    mut upstream: Stream,
) {
    let Ok(client) = client.await else { return };
    let mut client = TokioIo::new(client);
    permit.note_answered();
    tokio::select! {
        // Either side may end a protocol that we do not read with a reset, so that is no failure.
        _ = tokio::io::copy_bidirectional_with_sizes(&mut client, &mut upstream, RELAY_BUFFER, RELAY_BUFFER) => {}
        refusal = connection.proxy.daemon.gate.withdrawn(&caller, &target, true) => permit.refuse(&refusal),
    }
}

async fn intercept(
    connection: Arc<Connection>,
    caller: Caller,
    context: RequestContext,
    client: OnUpgrade,
    offer_h2: bool,
) {
    let target = context.target.clone();
    if let Err(problem) = read_as_http(&connection, context, client, offer_h2).await {
        let message = format!("{problem}. To relay {target} unread, add a host rule with --tunnel");
        let refusal = Refusal::new(ErrorType::BadRequest, message);
        connection.proxy.daemon.gate.turned_away(Some(&caller), &visit(&target), &refusal);
    }
}

/// Fails only in ways that a person would want to find in the audit trail.
async fn read_as_http(
    connection: &Arc<Connection>,
    context: RequestContext,
    client: OnUpgrade,
    offer_h2: bool,
) -> Result<(), String> {
    let daemon = &connection.proxy.daemon;
    let deadline = daemon.settings().config.timeouts.handshake;
    // Taking the socket back frees the buffers of the connection that carried the CONNECT.
    let Ok(Ok(parts)) = client.await.map(|client| client.downcast::<TokioIo<TcpStream>>()) else { return Ok(()) };
    let (tcp, early) = (parts.io.into_inner(), parts.read_buf.to_vec());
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

    let config = daemon.ca.server_config(&context.target.host, jiff::Timestamp::now());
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
    let daemon = &connection.proxy.daemon;
    let options = ServerOptions::in_tunnel(&daemon.settings().config, h2);
    let handle = |request| route::handle_inner(connection.clone(), context.clone(), request);
    match server::serve(io, options, &daemon.stopping, handle).await {
        Err(error) if error.is_parse() && !error.is_parse_too_large() => {
            Err(format!("The client sent no HTTP: {error}"))
        }
        _ => Ok(()),
    }
}
