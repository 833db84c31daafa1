//! Keeps a client from giving up on an MCP call or A2A send that waits for approval.
//!
//! A quick verdict leaves the exchange as it would have been. After that the client gets its response's head early,
//! and the outcome follows as an event.

use super::calls::{self, Carrier, Judged};
use super::{body::Held, headers};
use crate::http::body::{self, Body};
use crate::proxy::{exchange::Exchange, ledger::Ledger, legacy, response::relay};
use crate::{config, error::Refusal};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Response, StatusCode, header, request::Parts};
use http_body::Frame;
use http_body_util::{BodyExt, Limited};
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::time::timeout;
use toolgate_wire::request::{Calls, RequestId};
use toolgate_wire::sse;

const INTERNAL_ERROR: i32 = -32603;

type Judging = BoxFuture<'static, (Box<Carrier>, Judged)>;

pub async fn attend(
    exchange: Arc<Exchange>,
    mut ledger: Ledger,
    calls: Calls,
    head: Parts,
    held: Held,
) -> Response<Body> {
    ledger.request.leave_record_to_calls();
    let stream = exchange.daemon().legacy_streams.posted_to(&exchange);
    let takes_events = calls.streams() && headers::is_event_stream(&head.headers, header::ACCEPT);
    let ids = calls.calls.iter().filter_map(|call| call.id.clone()).collect();
    let carrier = Carrier { exchange: exchange.clone(), ledger, calls, head, held, stream: stream.clone() };
    let mut judging: Judging = Box::pin(Box::new(carrier).judge());

    let (carrier, judged) = match (timeout(exchange.settings.config.timeouts.keep_alive, &mut judging).await, stream) {
        (Ok(done), _) => done,
        (Err(_), Some(stream)) => {
            tokio::spawn(answer_on_stream(exchange, stream, judging, ids));
            return calls::accepted();
        }
        (Err(_), None) if takes_events => {
            let (events, body) = relay::channel();
            tokio::spawn(async move { events.while_read(answer_as_events(&exchange, &events, judging, ids)).await });
            let mut response = body::response(StatusCode::OK, "text/event-stream", "");
            *response.body_mut() = body;
            return response;
        }
        (Err(_), None) => judging.await,
    };
    Box::pin(carrier.conclude(judged)).await
}

async fn answer_on_stream(exchange: Arc<Exchange>, stream: Arc<legacy::Stream>, judging: Judging, ids: Vec<RequestId>) {
    let outcome = async {
        let (carrier, judged) = judging.await;
        let response = carrier.conclude(judged).await;
        if response.status().is_success() {
            let _ = whole(&exchange, response).await;
        } else {
            for message in failure(&ids, &explain(&exchange, response).await) {
                stream.inject(message.into_bytes());
            }
        }
    };
    tokio::select! {
        () = outcome => {}
        () = stream.closed() => {}
    }
}

async fn answer_as_events(
    exchange: &Exchange,
    events: &relay::Sender,
    mut judging: Judging,
    ids: Vec<RequestId>,
) -> Result<(), Refusal> {
    let (mut carrier, judged) = loop {
        events.send(Frame::data(Bytes::from_static(b": waiting for approval\n\n"))).await;
        if let Ok(done) = timeout(exchange.settings.config.timeouts.keep_alive, &mut judging).await {
            break done;
        }
    };
    // Our head is out, and it named no coding.
    carrier.head.headers.insert(header::ACCEPT_ENCODING, header::HeaderValue::from_static("identity"));
    let mut response = carrier.conclude(judged).await;
    let mut out = Vec::new();
    if !response.status().is_success() || response.headers().contains_key(header::CONTENT_ENCODING) {
        let messages = failure(&ids, &explain(exchange, response).await);
        messages.iter().for_each(|message| sse::write(None, message.as_bytes(), &mut out));
    } else if headers::is_event_stream(response.headers(), header::CONTENT_TYPE) {
        while let Some(frame) = response.frame().await {
            events.send(frame?).await;
        }
    } else {
        sse::write(None, &whole(exchange, response).await?, &mut out);
    }
    events.send(Frame::data(out.into())).await;
    Ok(())
}

async fn whole(exchange: &Exchange, response: Response<Body>) -> Result<Bytes, Refusal> {
    let limited = Limited::new(response.into_body(), config::bytes(exchange.settings.config.limits.held_call));
    let collected =
        limited.collect().await.map_err(|error| Refusal::new(toolgate_api::ErrorType::Upstream, error.to_string()));
    Ok(collected?.to_bytes())
}

/// An HTTP failure in words, since its status can no longer be sent.
async fn explain(exchange: &Exchange, response: Response<Body>) -> String {
    let status = response.status();
    let body: Value = serde_json::from_slice(&whole(exchange, response).await.unwrap_or_default()).unwrap_or_default();
    let detail = body["error"]["message"].as_str().unwrap_or("no readable answer");
    format!("The call was approved, and then ended in HTTP {status}: {detail}")
}

fn failure(ids: &[RequestId], message: &str) -> Vec<String> {
    let error = json!({"code": INTERNAL_ERROR, "message": message});
    match ids {
        [] => vec![json!({"error": error}).to_string()],
        ids => ids.iter().map(|id| id.error(&error)).collect(),
    }
}
