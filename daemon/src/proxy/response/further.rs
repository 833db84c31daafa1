//! A further request to a model, which the daemon makes for an agent whose calls were all refused.

use super::pump;
use crate::error::Failure;
use crate::gate::{Destination, Permit, Protocol};
use crate::http::{body, coding::Decoder, timed_body::FromUpstream};
use crate::proxy::request::{Outgoing, send};
use crate::proxy::{exchange::Exchange, headers};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{header, request::Parts};
use http_body::Body as _;
use std::task::{Context, Poll, ready};
use std::{pin::Pin, sync::Arc};

/// These speak of the client's own request alone. With its key, a vendor would repeat the first answer.
const NOT_REPEATED: [&str; 4] = ["idempotency-key", "x-idempotency-key", "expect", "trailer"];

/// Each further request passes the gate again, and has a record of its own.
pub fn admit(exchange: &Exchange) -> Result<Permit, Failure> {
    exchange.proxy.metrics.count_further_request(&exchange.caller.agent.org);
    let mut permit = exchange.proxy.gate.admit(&exchange.caller, Destination::Http(exchange.target.clone()))?;
    if !matches!(permit.protocol(), Protocol::Model(_)) {
        return Err(permit.fail(Failure::upstream(format!("{} is not read as a model any more", exchange.target.host))));
    }
    permit.note_further_request();
    Ok(permit)
}

/// Over HTTP. Dropping it ends the request.
pub enum Round {
    Asking(BoxFuture<'static, Result<Reply, Failure>>),
    Answered(Box<Reply>),
    /// Its record is written.
    Failed,
}

pub struct Reply {
    permit: Permit,
    body: FromUpstream,
    decoder: Option<Decoder>,
    has_ended: bool,
}

impl Round {
    pub fn ask(exchange: Arc<Exchange>, head: Parts, request: Vec<u8>) -> Self {
        Self::Asking(Box::pin(async move {
            let mut permit = admit(&exchange)?;
            match ask(&exchange, &mut permit, head, request).await {
                Ok((body, decoder)) => Ok(Reply { permit, body, decoder, has_ended: false }),
                Err(failure) => Err(permit.fail(failure)),
            }
        }))
    }

    /// The answer's next bytes, decoded.
    pub fn poll_piece(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Failure>> {
        loop {
            match self {
                Self::Asking(asking) => {
                    let reply = ready!(asking.as_mut().poll(cx));
                    *self = Self::Failed;
                    *self = Self::Answered(Box::new(reply?));
                }
                Self::Answered(reply) => return reply.poll_piece(cx),
                Self::Failed => return Poll::Ready(Ok(None)),
            }
        }
    }

    pub fn end(self, outcome: &Result<(), Failure>) {
        if let Self::Answered(reply) = self {
            reply.permit.end(outcome);
        }
    }
}

async fn ask(
    exchange: &Exchange,
    permit: &mut Permit,
    mut head: Parts,
    request: Vec<u8>,
) -> Result<(FromUpstream, Option<Decoder>), Failure> {
    let mut reservation = exchange.caller.share.reserve();
    reservation.grow(request.len())?;
    headers::forget_representation(&mut head.headers);
    for name in NOT_REPEATED {
        head.headers.remove(name);
    }
    head.headers.insert(header::CONTENT_LENGTH, request.len().into());
    let content = body::full(reservation.cover(request));
    let (head, body) = send(exchange, permit, Outgoing::new(head, content)).await?.into_parts();
    permit.note_response(head.status, &head.headers);
    if !head.status.is_success() {
        return Err(Failure::upstream(format!(
            "{} answered a further request with {}",
            exchange.target.host, head.status
        )));
    }
    let decoder = Decoder::for_headers(&head.headers).map_err(pump::unreadable)?;
    Ok((exchange.answer_body(body), decoder))
}

impl Reply {
    fn poll_piece(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Failure>> {
        loop {
            let piece = self.decoder.as_mut().map_or(Ok(None), Decoder::next_piece).map_err(pump::unreadable)?;
            if piece.is_some() || self.has_ended {
                return Poll::Ready(Ok(piece));
            }
            let frame = ready!(Pin::new(&mut self.body).poll_frame(cx)?);
            match (frame.and_then(|frame| frame.into_data().ok()), &mut self.decoder) {
                (Some(data), None) => return Poll::Ready(Ok(Some(data))),
                (Some(data), Some(decoder)) => decoder.push(data),
                (None, decoder) => {
                    decoder.iter_mut().for_each(Decoder::end);
                    self.has_ended = true;
                }
            }
        }
    }
}
