//! Who sent a request and where it goes: a CONNECT, an upstream, or the agent API.

use super::{Connection, connect};
use crate::http::{body::Body, timed_body};
use crate::identity::{self, Caller};
use crate::proxy::{
    connection,
    exchange::{self, Exchange},
    request::headers::{self, ErrorFormat},
};
use crate::{agent_api, egress, error::Refusal, gate::Visit, state::token::TokenHash};
use http::{Method, Request, Response, StatusCode, header, uri::Scheme};
use hyper::body::Incoming;
use std::{convert::Infallible, sync::Arc};
use toolgate_api::{AGENT_API_HOST, ErrorType};
use toolgate_policy::{Host, HostPort};

/// Where a request goes, and what its sender has shown of itself.
#[derive(Clone)]
pub struct RequestContext {
    pub target: HostPort,
    pub secure: bool,
    pub token: Option<TokenHash>,
    pub task: Option<Arc<str>>,
}

/// A request on the client's own connection.
pub async fn handle(connection: Arc<Connection>, mut request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
    let token = request.headers_mut().remove(header::PROXY_AUTHORIZATION).map(|login| identity::token_in(&login));
    let task = identity::take_task(request.headers_mut());
    let uri = request.uri();
    let target = if request.method() == Method::CONNECT {
        HostPort::parse(uri.authority().map_or("", |authority| authority.as_str()), None)
            .map_err(|invalid| Refusal::new(ErrorType::BadRequest, format!("CONNECT takes host:port. {invalid}")))
    } else if uri.scheme().is_some() {
        egress::target_of(uri)
    } else {
        return Ok(Box::pin(agent_api(&connection, token, task, request)).await);
    };
    let context = match target {
        Ok(target) => RequestContext { target, secure: uri.scheme() == Some(&Scheme::HTTPS), token, task },
        Err(refusal) => return Ok(refusal.to_response()),
    };
    if request.method() == Method::CONNECT {
        return Ok(Box::pin(connect::answer(&connection, context, request)).await);
    }
    headers::take_host_from_uri(&mut request);
    Ok(Box::pin(route(&connection, context, request)).await)
}

/// A request inside an intercepted CONNECT.
pub async fn handle_inner(
    connection: Arc<Connection>,
    mut context: RequestContext,
    mut request: Request<Incoming>,
) -> Result<Response<Body>, Infallible> {
    context.task = identity::take_task(request.headers_mut()).or(context.task);
    Ok(Box::pin(route(&connection, context, request)).await)
}

async fn route(connection: &Arc<Connection>, context: RequestContext, request: Request<Incoming>) -> Response<Body> {
    if is_agent_api(connection, &context.target) {
        return Box::pin(agent_api(connection, context.token, context.task, request)).await;
    }
    let proxy = &connection.proxy;
    let (snapshot, settings) = (proxy.daemon.state.snapshot(), proxy.daemon.settings());
    let errors = ErrorFormat::of(&request);
    let (head, body) = request.into_parts();
    let body = timed_body::FromClient::new(body, settings.config.timeouts.client_idle);

    let visit = Visit { target: &context.target, method: &head.method, path: Some(head.uri.path()) };
    let caller = match connection.identify(&snapshot, &settings, context.token, context.task.clone()) {
        Ok(caller) => caller,
        Err(refusal) => return errors.refusal(&challenge(connection, &context, &visit, refusal)),
    };
    let slot = headers::check_request(&head, &context.target).and_then(|()| {
        let slot = proxy.requests.take(caller.key(), settings.config.limits.connections_per_agent);
        slot.ok_or_else(|| connection::too_many("requests"))
    });
    let slot = slot.inspect_err(|refusal| proxy.daemon.gate.turned_away(Some(&caller), &visit, refusal));
    let (slot, permit) = match slot.and_then(|slot| Ok((slot, proxy.daemon.gate.visit(&snapshot, &caller, &visit)?))) {
        Ok(admitted) => admitted,
        Err(refusal) => return errors.refusal(&refusal),
    };

    let (RequestContext { target, secure, .. }, uri) = (context, head.uri.clone());
    let exchange = Exchange { proxy: proxy.clone(), settings, caller, target, secure, uri, errors, _slot: slot };
    exchange::run(Arc::new(exchange), connection, permit, head, body).await
}

/// Turns a failure to identify into a proxy's answer.
pub fn challenge(connection: &Connection, context: &RequestContext, visit: &Visit<'_>, refusal: Refusal) -> Refusal {
    let unknown = refusal.kind == ErrorType::Authentication;
    // git and Java send their password only after a 407, so a first try without one is no event.
    if !unknown || context.token.is_some() {
        connection.proxy.daemon.gate.turned_away(None, visit, &refusal);
    }
    if unknown { refusal.with_status(StatusCode::PROXY_AUTHENTICATION_REQUIRED) } else { refusal }
}

/// Clients that proxy even localhost ask the proxy for its own address.
pub fn is_agent_api(connection: &Connection, target: &HostPort) -> bool {
    matches!(&target.host, Host::Name(name) if name == AGENT_API_HOST)
        || (target.port == connection.local_port() && egress::is_loopback(&target.host))
}

async fn agent_api(
    connection: &Connection,
    proxy_token: Option<TokenHash>,
    task: Option<Arc<str>>,
    mut request: Request<Incoming>,
) -> Response<Body> {
    let token = request.headers_mut().remove(header::AUTHORIZATION).map(|login| identity::token_in(&login));
    match agent_of(connection, token.or(proxy_token), task) {
        Ok(caller) => agent_api::handle(connection.proxy.daemon.clone(), caller, request).await,
        Err(refusal) => refusal.to_response(),
    }
}

fn agent_of(connection: &Connection, token: Option<TokenHash>, task: Option<Arc<str>>) -> Result<Caller, Refusal> {
    let daemon = &connection.proxy.daemon;
    let snapshot = daemon.state.snapshot();
    if token.is_some_and(|token| snapshot.admin_by_token(&token).is_some()) {
        return Err(Refusal::new(ErrorType::AgentOnly, "This is an admin token, and the agent API takes an agent's."));
    }
    let caller = connection.identify(&snapshot, &daemon.settings(), token, task)?;
    crate::gate::check_thawed(&caller.agent)?;
    Ok(caller)
}
