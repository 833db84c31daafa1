//! Who sent a request and where it goes: a CONNECT, an upstream, or the agent API.

use super::{Connection, connect, too_many};
use crate::error::{Failure, Fault};
use crate::gate::{Destination, HttpTarget};
use crate::http::{body::Body, errors, timed_body::FromClient};
use crate::identity::{self, Caller};
use crate::proxy::{error_format::ErrorFormat, exchange::Exchange, headers, request};
use crate::{egress, state::token::TokenHash};
use http::uri::{PathAndQuery, Scheme};
use http::{Method, Request, Response, header};
use hyper::body::Incoming;
use std::{convert::Infallible, sync::Arc};
use toolgate_api::{AGENT_API_HOST, ErrorType};
use toolgate_policy::{Host, HostPort};

/// Where a request goes, and what its sender has shown of itself.
#[derive(Clone)]
pub struct RequestContext {
    pub host: HostPort,
    pub secure: bool,
    pub token: Option<TokenHash>,
    pub task: Option<Arc<str>>,
}

type Handled = Result<Response<Body>, Infallible>;

/// A request on the client's own connection.
pub async fn handle(connection: Arc<Connection>, request: Request<Incoming>) -> Handled {
    let Ok(mut response) = handle_outer(&connection, request).await;
    // An agent that is past its share must not keep the connection as nobody's.
    if matches!(response.status().as_u16(), 429 | 503) && !connection.is_identified() {
        response.headers_mut().insert(header::CONNECTION, header::HeaderValue::from_static("close"));
    }
    Ok(response)
}

async fn handle_outer(connection: &Arc<Connection>, mut request: Request<Incoming>) -> Handled {
    let token = request.headers_mut().remove(header::PROXY_AUTHORIZATION).map(|login| identity::token_in(&login));
    let task = identity::take_task(request.headers_mut());
    let uri = request.uri();
    let host = if request.method() == Method::CONNECT {
        HostPort::parse(uri.authority().map_or("", |authority| authority.as_str()), None)
            .map_err(|invalid| Failure::bad_request(format!("CONNECT takes host:port. {invalid}")))
    } else if uri.scheme().is_some() {
        egress::target_of(uri)
    } else {
        return Ok(Box::pin(agent_api(connection, token, task, request)).await);
    };
    let context = match host {
        Ok(host) => RequestContext { host, secure: uri.scheme() == Some(&Scheme::HTTPS), token, task },
        Err(failure) => return Ok(errors::response(&failure)),
    };
    if request.method() == Method::CONNECT {
        return Ok(Box::pin(connect::answer(connection, context, request)).await);
    }
    headers::take_host_from_uri(&mut request);
    Ok(Box::pin(route(connection, context, request)).await)
}

/// A request inside an intercepted CONNECT.
pub async fn handle_inner(
    connection: Arc<Connection>,
    mut context: RequestContext,
    mut request: Request<Incoming>,
) -> Handled {
    context.task = identity::take_task(request.headers_mut()).or(context.task);
    Ok(Box::pin(route(&connection, context, request)).await)
}

async fn route(connection: &Arc<Connection>, context: RequestContext, request: Request<Incoming>) -> Response<Body> {
    if is_agent_api(connection, &context.host) {
        return Box::pin(agent_api(connection, context.token, context.task, request)).await;
    }
    let (proxy, config, (head, body)) = (&connection.proxy, connection.proxy.config.get(), request.into_parts());
    let (errors, body) = (ErrorFormat::of(&head.headers), FromClient::new(body, config.timeouts.client_idle));
    let RequestContext { host, secure, token, task } = context;
    let path = head.uri.path_and_query().cloned().unwrap_or_else(|| PathAndQuery::from_static("/"));
    let target = Arc::new(HttpTarget { method: head.method.clone(), secure, host, path, entry: None });

    let to = Destination::Http(target.clone());
    let admitted = identify(connection, token, task, &to).and_then(|caller| {
        let caller = caller.traced_by(&head.headers);
        let slot = headers::check_request(&head, &target.host).and_then(|()| {
            let slot = proxy.open.requests.take(caller.key(), config.limits.connections_per_agent);
            slot.ok_or_else(|| too_many("requests"))
        });
        let slot = slot.inspect_err(|failure| proxy.gate.turned_away(Some(&caller), &to, failure))?;
        Ok((proxy.gate.admit(&caller, to)?, caller, slot))
    });
    match admitted {
        Ok((permit, caller, _slot)) => {
            let exchange = Exchange { proxy: proxy.clone(), config, caller, target, errors, _slot };
            request::run(Arc::new(exchange), connection, permit, head, body).await
        }
        Err(failure) => errors.response(head.uri.path(), &failure),
    }
}

/// A failure is recorded, unless it is a first try without a token: git and Java send theirs only after a 407.
pub fn identify(
    connection: &Connection,
    token: Option<TokenHash>,
    task: Option<Arc<str>>,
    to: &Destination,
) -> Result<Caller, Failure> {
    connection.identify(token, task).inspect_err(|failure| {
        if failure.kind() != ErrorType::Authentication || token.is_some() {
            connection.proxy.gate.turned_away(None, to, failure);
        }
    })
}

/// Clients that proxy even localhost ask the proxy for its own address.
pub fn is_agent_api(connection: &Connection, target: &HostPort) -> bool {
    matches!(&target.host, Host::Name(name) if name == AGENT_API_HOST)
        || (target.port == connection.to.port() && egress::is_loopback(&target.host))
}

async fn agent_api(
    connection: &Connection,
    proxy_token: Option<TokenHash>,
    task: Option<Arc<str>>,
    mut request: Request<Incoming>,
) -> Response<Body> {
    let token = request.headers_mut().remove(header::AUTHORIZATION).map(|login| identity::token_in(&login));
    match agent_of(connection, token.or(proxy_token), task) {
        Ok(caller) => connection.proxy.agent_api.clone().handle(caller.traced_by(request.headers()), request).await,
        Err(failure) => errors::response(&failure),
    }
}

fn agent_of(connection: &Connection, token: Option<TokenHash>, task: Option<Arc<str>>) -> Result<Caller, Failure> {
    let gate = &connection.proxy.gate;
    if token.is_some_and(|token| gate.rules().admin_by_token(&token).is_some()) {
        return Err(Failure::new(Fault::NotAnAgent, "This is an admin token, and the agent API takes an agent's."));
    }
    let caller = connection.identify(token, task)?;
    gate.check_agent(&caller.agent)?;
    Ok(caller)
}
