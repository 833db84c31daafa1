//! Keeps a client from giving up on an MCP call or A2A send that waits for approval.
//!
//! A quick verdict leaves the exchange as it would have been. After that the client gets its response's head early,
//! and the outcome follows as an event.

use super::body::Held;
use super::calls::{self, Carrier, Judged};
use crate::gate::{LegacyStream, Permit};
use crate::http::{body::Body, channel::Sender, headers, keep_alive};
use crate::{config, error::Failure, proxy::exchange::Exchange, proxy::response::MayRepeat};
use bytes::Bytes;
use http::{Response, header, request::Parts};
use http_body::Frame;
use http_body_util::{BodyExt, Limited};
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::time::timeout;
use toolgate_wire::request::{Calls, RequestId};
use toolgate_wire::sse;

const INTERNAL_ERROR: i32 = -32603;

pub async fn attend(
    exchange: Arc<Exchange>,
    mut permit: Permit,
    calls: Calls,
    head: Parts,
    held: Held,
) -> Response<Body> {
    let (period, stream) = (exchange.config.timeouts.keep_alive, permit.find_legacy_stream());
    let takes_events = calls.streams() && headers::is_event_stream(&head.headers, header::ACCEPT);
    let mut carrier = Box::new(Carrier { exchange, calls, head, held, stream: stream.clone() });
    let mut judging = Box::pin(permit.carry(carrier.calls_for_the_gate()));

    let judged = match (timeout(period, &mut judging).await, stream) {
        (Ok(judged), _) => judged,
        (Err(_), Some(stream)) => {
            tokio::spawn(async move {
                tokio::select! {
                    () = async { answer_on_stream(carrier, judging.await, &stream).await } => {}
                    () = stream.closed() => {}
                }
            });
            return calls::accepted();
        }
        (Err(_), None) if takes_events => {
            return keep_alive::event_stream(period, judging, |judged, events| {
                answer_as_events(carrier, judged, events)
            });
        }
        (Err(_), None) => judging.await,
    };
    Box::pin(carrier.conclude(judged)).await
}

async fn answer_on_stream(carrier: Box<Carrier>, judged: Judged, stream: &LegacyStream) {
    let (exchange, ids) = (carrier.exchange.clone(), ids_of(&carrier.calls));
    let response = carrier.conclude(judged).await;
    if response.status().is_success() {
        let _ = whole(&exchange, response).await;
    } else {
        for message in failure(&exchange, &ids, response).await {
            stream.inject(message.into_bytes());
        }
    }
}

async fn answer_as_events(mut carrier: Box<Carrier>, judged: Judged, events: Sender) -> Result<(), Failure> {
    let (exchange, ids) = (&carrier.exchange.clone(), ids_of(&carrier.calls));
    // Our head is out, and it named no coding.
    carrier.head.headers.insert(header::ACCEPT_ENCODING, header::HeaderValue::from_static("identity"));
    let mut response = carrier.conclude(judged).await;
    let mut out = Vec::new();
    if !response.status().is_success() || response.headers().contains_key(header::CONTENT_ENCODING) {
        let messages = failure(exchange, &ids, response).await;
        messages.iter().for_each(|message| sse::write(None, message.as_bytes(), &mut out));
    } else if headers::is_event_stream(response.headers(), header::CONTENT_TYPE) {
        while let Some(frame) = response.frame().await {
            events.send(frame?).await;
        }
    } else if response.status() != http::StatusCode::ACCEPTED {
        sse::write(None, &whole(exchange, response).await?, &mut out);
    }
    events.send(Frame::data(out.into())).await;
    Ok(())
}

fn ids_of(calls: &Calls) -> Vec<RequestId> {
    calls.calls.iter().filter_map(|call| call.id.clone()).collect()
}

async fn whole(exchange: &Exchange, response: Response<Body>) -> Result<Bytes, Failure> {
    let limited = Limited::new(response.into_body(), config::bytes(exchange.config.limits.held_call));
    let collected = limited.collect().await.map_err(|error| Failure::upstream(error.to_string()));
    Ok(collected?.to_bytes())
}

/// An HTTP failure as an error for each call, since its status can no longer be sent.
async fn failure(exchange: &Exchange, ids: &[RequestId], response: Response<Body>) -> Vec<String> {
    let (status, challenge) = (response.status(), headers::text(response.headers(), header::WWW_AUTHENTICATE));
    let data = json!({"http_status": status.as_u16(), "www_authenticate": challenge});
    let may_repeat = response.extensions().get::<MayRepeat>().is_some();
    let body: Value = serde_json::from_slice(&whole(exchange, response).await.unwrap_or_default()).unwrap_or_default();
    let detail = body["error"]["message"].as_str().unwrap_or("no readable answer");
    let mut message = format!("The call was approved, and then ended in HTTP {status}: {detail}");
    if may_repeat {
        message += ". Send it again: the approval still holds, and the client then gets the server's own answer";
    }
    let error = json!({"code": INTERNAL_ERROR, "message": message, "data": data});
    match ids {
        [] => vec![json!({"error": error}).to_string()],
        ids => ids.iter().map(|id| id.error(&error)).collect(),
    }
}
