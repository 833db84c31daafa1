//! Who sent a request and where it goes: a CONNECT, an upstream, or the agent API.

use super::exchange::{self, Exchange};
use super::headers::{self, Reader};
use super::session::{self, Session};
use super::{Body, connect, paced};
use crate::gate::Visit;
use crate::identity::{self, Caller};
use crate::{egress, refusal::Refusal, token::TokenHash, tools};
use http::{Method, Request, Response, StatusCode, header, uri::Scheme};
use hyper::body::Incoming;
use std::{convert::Infallible, sync::Arc};
use toolgate_api::{AGENT_API_HOST, ErrorType};
use toolgate_policy::{Host, HostPort};

/// Where a request goes, and what its sender has shown of itself.
#[derive(Clone)]
pub struct Course {
    pub target: HostPort,
    pub secure: bool,
    pub token: Option<TokenHash>,
    pub task: Option<Arc<str>>,
}

/// A request on the client's own connection.
pub async fn handle(session: Arc<Session>, mut request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
    let token = request.headers_mut().remove(header::PROXY_AUTHORIZATION).map(|login| identity::token_in(&login));
    let task = identity::take_task(request.headers_mut());
    let uri = request.uri();
    let target = if request.method() == Method::CONNECT {
        HostPort::parse(uri.authority().map_or("", |authority| authority.as_str()), None)
            .map_err(|invalid| Refusal::new(ErrorType::BadRequest, format!("CONNECT takes host:port. {invalid}")))
    } else if uri.scheme().is_some() {
        egress::target_of(uri)
    } else {
        return Ok(Box::pin(agent_api(&session, token, task, request)).await);
    };
    let course = match target {
        Ok(target) => Course { target, secure: uri.scheme() == Some(&Scheme::HTTPS), token, task },
        Err(refusal) => return Ok(refusal.to_response()),
    };
    if request.method() == Method::CONNECT {
        return Ok(Box::pin(connect::answer(&session, course, request)).await);
    }
    headers::take_host_from_uri(&mut request);
    Ok(Box::pin(route(&session, course, request)).await)
}

/// A request inside an intercepted CONNECT.
pub async fn handle_inner(
    session: Arc<Session>,
    mut course: Course,
    mut request: Request<Incoming>,
) -> Result<Response<Body>, Infallible> {
    course.task = identity::take_task(request.headers_mut()).or(course.task);
    Ok(Box::pin(route(&session, course, request)).await)
}

async fn route(session: &Arc<Session>, course: Course, request: Request<Incoming>) -> Response<Body> {
    if is_agent_api(session, &course.target) {
        return Box::pin(agent_api(session, course.token, course.task, request)).await;
    }
    let proxy = &session.proxy;
    let (snapshot, settings) = (proxy.daemon.state.snapshot(), proxy.daemon.settings());
    let reader = Reader::of(&request);
    let (head, body) = request.into_parts();
    let body = paced::FromClient::new(body, settings.config.timeouts.client_idle);

    let visit = Visit { target: &course.target, method: &head.method, path: Some(head.uri.path()) };
    let caller = match session.identify(&snapshot, &settings, course.token, course.task.clone()) {
        Ok(caller) => caller,
        Err(refusal) => return reader.refusal(&challenge(session, &course, &visit, refusal)),
    };
    let seat = headers::check_request(&head, &course.target).and_then(|()| {
        let seat = proxy.requests.take(caller.key(), settings.config.limits.connections_per_agent);
        seat.ok_or_else(|| session::too_many("requests"))
    });
    let seat = seat.inspect_err(|refusal| proxy.daemon.gate.turned_away(Some(&caller), &visit, refusal));
    let (seat, permit) = match seat.and_then(|seat| Ok((seat, proxy.daemon.gate.visit(&snapshot, &caller, &visit)?))) {
        Ok(admitted) => admitted,
        Err(refusal) => return reader.refusal(&refusal),
    };

    let (Course { target, secure, .. }, uri) = (course, head.uri.clone());
    let exchange = Exchange { proxy: proxy.clone(), settings, caller, target, secure, uri, reader, _seat: seat };
    exchange::run(Arc::new(exchange), session, permit, head, body).await
}

/// Turns a failure to identify into a proxy's answer.
pub fn challenge(session: &Session, course: &Course, visit: &Visit<'_>, refusal: Refusal) -> Refusal {
    let unknown = refusal.kind == ErrorType::Authentication;
    // git and Java send their password only after a 407, so a first try without one is no event.
    if !unknown || course.token.is_some() {
        session.proxy.daemon.gate.turned_away(None, visit, &refusal);
    }
    if unknown { refusal.with_status(StatusCode::PROXY_AUTHENTICATION_REQUIRED) } else { refusal }
}

/// Clients that proxy even localhost ask the proxy for its own address.
pub fn is_agent_api(session: &Session, target: &HostPort) -> bool {
    matches!(&target.host, Host::Name(name) if name == AGENT_API_HOST)
        || (target.port == session.local_port() && egress::is_loopback(&target.host))
}

async fn agent_api(
    session: &Session,
    proxy_token: Option<TokenHash>,
    task: Option<Arc<str>>,
    mut request: Request<Incoming>,
) -> Response<Body> {
    let token = request.headers_mut().remove(header::AUTHORIZATION).map(|login| identity::token_in(&login));
    match agent_of(session, token.or(proxy_token), task) {
        Ok(caller) => tools::handle(session.proxy.daemon.clone(), caller, request).await,
        Err(refusal) => refusal.to_response(),
    }
}

fn agent_of(session: &Session, token: Option<TokenHash>, task: Option<Arc<str>>) -> Result<Caller, Refusal> {
    let daemon = &session.proxy.daemon;
    let snapshot = daemon.state.snapshot();
    if token.is_some_and(|token| snapshot.admin_by_token(&token).is_some()) {
        return Err(Refusal::new(ErrorType::AgentOnly, "This is an admin token, and the agent API takes an agent's."));
    }
    let caller = session.identify(&snapshot, &daemon.settings(), token, task)?;
    crate::gate::check_thawed(&caller.agent)?;
    Ok(caller)
}
