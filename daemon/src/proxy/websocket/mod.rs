//! A WebSocket's upgrade. It goes through only where its frames can be judged.

mod conversation;
mod metered;

use super::exchange::{self, Exchange, Outgoing};
use super::{connection::Connection, ledger::Ledger, request::headers, response::relay::relay};
use crate::error::Refusal;
use crate::http::{body::Body, timed_body::FromUpstream};
use conversation::converse;
use http::{HeaderMap, HeaderValue, Response, StatusCode, Version, header, request::Parts};
use hyper::upgrade::OnUpgrade;
use std::sync::Arc;
use toolgate_api::ErrorType;
use toolgate_wire::model::Api;

/// Any other upgrade is dropped from the request, which then goes on as plain HTTP.
pub fn is_upgrade(head: &Parts) -> bool {
    head.version == Version::HTTP_11 && headers::lists(&head.headers, header::UPGRADE, "websocket")
}

pub async fn open(exchange: Arc<Exchange>, connection: &Connection, mut ledger: Ledger, head: Parts) -> Response<Body> {
    let (client, mut response) = match handshake(&exchange, &ledger, head).await {
        Ok(opened) => opened,
        Err(refusal) => return exchange.refuse(ledger, &refusal),
    };
    let server = hyper::upgrade::on(&mut response);
    let (mut head, body) = response.into_parts();
    ledger.note_head(head.status, &head.headers);
    headers::strip_hop_by_hop(&mut head.headers);
    if head.status != StatusCode::SWITCHING_PROTOCOLS {
        let body = FromUpstream::new(body, exchange.settings.config.timeouts.upstream_idle);
        return Response::from_parts(head, relay(exchange, ledger, body));
    }
    mark_upgrade(&mut head.headers);
    connection.upgrade_to(async move {
        if let (Ok(client), Ok(server)) = (client.await, server.await) {
            match Box::pin(converse(&exchange, client, server, ledger.request.is_tunnel())).await {
                Some(refusal) => ledger.refuse(&refusal),
                None => ledger.complete(),
            }
        }
    });
    Response::from_parts(head, Body::default())
}

async fn handshake(
    exchange: &Exchange,
    ledger: &Ledger,
    mut head: Parts,
) -> Result<(OnUpgrade, Response<hyper::body::Incoming>), Refusal> {
    let client = head.extensions.remove::<OnUpgrade>();
    let is_judged = exchange.model_api().is_none_or(Api::judges_websocket) || ledger.request.is_tunnel();
    // 426 is what makes agents fall back to HTTP at once.
    let client = client.filter(|_| is_judged).ok_or_else(|| {
        let message = "Toolgate cannot check this API's WebSocket frames for tool calls. Use HTTP.";
        Refusal::new(ErrorType::BadRequest, message).with_status(StatusCode::UPGRADE_REQUIRED)
    })?;
    headers::for_upstream(&mut head, &exchange.target, exchange.secure)?;
    // With an extension such as compression, we could not read the frames.
    head.headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
    head.headers.remove(header::CONTENT_LENGTH);
    mark_upgrade(&mut head.headers);
    let response = exchange::send(exchange, &ledger.request, Outgoing::new(head, Body::default())).await?;
    // As the answer to a plain GET, these would have been read. No WebSocket client wants one.
    let needs_reading =
        exchange.model_api().is_some() || headers::is_event_stream(response.headers(), header::CONTENT_TYPE);
    if response.status().is_success() && needs_reading && !ledger.request.is_tunnel() {
        return Err(Refusal::new(ErrorType::Upstream, format!("{} did not upgrade to a WebSocket", exchange.target)));
    }
    Ok((client, response))
}

fn mark_upgrade(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}
