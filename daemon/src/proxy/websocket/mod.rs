//! A WebSocket's upgrade. It goes through only where its frames can be judged.

mod conversation;
mod debts;
mod metered;

use super::request::{self, Outgoing};
use super::{connection::Connection, exchange::Exchange, headers, response::relay};
use crate::error::{Failure, Fault};
use crate::gate::{Permit, Protocol};
use crate::http::body::Body;
use crate::http::headers::{is_event_stream, lists};
use conversation::{Screens, converse};
use http::{HeaderMap, HeaderValue, Response, StatusCode, Version, header, request::Parts};
use hyper::upgrade::OnUpgrade;
use std::sync::Arc;

/// Any other upgrade is dropped from the request, which then goes on as plain HTTP.
pub fn is_upgrade(head: &Parts) -> bool {
    head.version == Version::HTTP_11 && lists(&head.headers, header::UPGRADE, "websocket")
}

pub async fn open(exchange: Arc<Exchange>, connection: &Connection, mut permit: Permit, head: Parts) -> Response<Body> {
    let (client, mut response) = match handshake(&exchange, &mut permit, head).await {
        Ok(opened) => opened,
        Err(failure) => return exchange.fail(permit, failure),
    };
    let server = hyper::upgrade::on(&mut response);
    let (mut head, body) = response.into_parts();
    permit.note_response(head.status, &head.headers);
    headers::strip_hop_by_hop(&mut head.headers);
    if head.status != StatusCode::SWITCHING_PROTOCOLS {
        let body = exchange.answer_body(body);
        return Response::from_parts(head, relay(exchange, permit, body));
    }
    mark_upgrade(&mut head.headers);
    let session = permit.number().into();
    let screens = Screens { leaks: permit.leak_check(), scrubbers: head.extensions.remove().unwrap_or_default() };
    let permit = permit.in_session(Some(&session));
    connection.upgrade_to(async move {
        if let (Ok(client), Ok(server)) = (client.await, server.await) {
            let ended = Box::pin(converse(&exchange, &permit, screens, client, server)).await;
            permit.end(&ended);
        }
    });
    Response::from_parts(head, Body::default())
}

async fn handshake(
    exchange: &Exchange,
    permit: &mut Permit,
    mut head: Parts,
) -> Result<(OnUpgrade, Response<crate::http::body::Received>), Failure> {
    let client = head.extensions.remove::<OnUpgrade>();
    let is_judged = !matches!(permit.protocol(), Protocol::Model(api) if !api.judges_websocket());
    let client = client.filter(|_| is_judged).ok_or_else(|| {
        let message = "Toolgate cannot check this API's WebSocket frames for tool calls. Use HTTP.";
        Failure::new(Fault::NeedsHttp, message)
    })?;
    headers::for_upstream(&mut head);
    permit.leak_check().iter().try_for_each(|check| check.head(permit, &head.headers))?;
    // With an extension such as compression, we could not read the frames.
    head.headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
    head.headers.remove(header::CONTENT_LENGTH);
    mark_upgrade(&mut head.headers);
    let response = request::send(exchange, permit, Outgoing::new(head, Body::default())).await?;
    // As the answer to a plain GET, these would have been read. No WebSocket client wants one.
    let needs_reading =
        permit.protocol() != Protocol::Other || is_event_stream(response.headers(), header::CONTENT_TYPE);
    if response.status().is_success() && needs_reading && !permit.is_tunnel() {
        return Err(Failure::upstream(format!("{} did not upgrade to a WebSocket", exchange.target.host)));
    }
    Ok((client, response))
}

fn mark_upgrade(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}
