//! A request body's first decoded bytes decide: one that cannot be JSON streams through, and any other is held.

use crate::error::Fault;
use crate::http::{
    body::{self, Body},
    coding::Decoder,
    timed_body::{FromClient, Polled},
};
use crate::limits::{self, Reservation};
use crate::{config, error::Failure, proxy::exchange::Exchange};
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use http::{HeaderMap, header};
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use std::task::{Context, Poll};
use std::{pin::Pin, sync::Arc};
use toolgate_wire::json::{self, Sniff, Sniffer};

pub enum Intake {
    /// Cannot hold a call.
    Passing(Body),
    Held(Held),
}

pub struct Held {
    /// As it was sent.
    pub raw: Vec<u8>,
    /// With its content coding undone, if it has one.
    pub decoded: Option<Vec<u8>>,
    trailers: Option<HeaderMap>,
    reservation: Reservation,
}

impl Held {
    pub fn content(&self) -> &[u8] {
        self.decoded.as_ref().unwrap_or(&self.raw)
    }

    /// Puts other content in its place, and makes the head say so.
    pub fn replace(&mut self, headers: &mut HeaderMap, content: Vec<u8>) {
        crate::proxy::headers::forget_representation(headers);
        headers.insert(header::CONTENT_LENGTH, content.len().into());
        (self.raw, self.decoded, self.trailers) = (content, None, None);
    }

    /// Its share of the budget goes back when hyper has sent it.
    pub fn into_body(mut self) -> Body {
        let _ = self.reservation.resize(self.raw.len());
        let content = body::full(self.reservation.cover(self.raw));
        match self.trailers {
            Some(trailers) => content.with_trailers(std::future::ready(Some(Ok(trailers)))).boxed_unsync(),
            None => content,
        }
    }
}

/// With `always`, the head has said that this is a call, so the body is held whatever it starts with.
pub async fn take(
    exchange: &Exchange,
    headers: &HeaderMap,
    mut body: FromClient,
    always: bool,
) -> Result<Intake, Failure> {
    let mut decoder = Decoder::for_headers(headers).map_err(|unknown| {
        let message = format!("The request cannot be checked for tool calls: {unknown}.");
        Failure::new(Fault::UnknownCoding, message)
    })?;
    let limit = config::bytes(exchange.config.limits.json_body);
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let decoded = decoder.as_ref().map(|_| Vec::new());
    let mut held = Held { raw: Vec::new(), decoded, trailers: None, reservation: exchange.caller.share.reserve() };
    // A server may ignore Content-Encoding, so the bytes as sent count too.
    let (mut as_sent, mut as_decoded) = (Sniffing::new(always), Sniffing::new(false));

    loop {
        let frame = if body.is_end_stream() { None } else { body.frame().await.transpose()? };
        let data = match frame.map(Frame::into_data) {
            Some(Ok(data)) => Some(data),
            Some(Err(trailers)) => {
                held.trailers = trailers.into_trailers().ok();
                None
            }
            None => None,
        };
        if let Some(data) = &data {
            if held.raw.is_empty() && is_gzip_object_for_s3(headers, data) {
                (decoder, held.decoded) = (None, None);
            }
            as_sent.feed(data);
            held.raw.extend_from_slice(data);
        }
        let ended = data.is_none();
        if let (Some(decoder), Some(decoded)) = (&mut decoder, &mut held.decoded) {
            match data {
                Some(data) => decoder.push(data),
                None if held.raw.is_empty() => {}
                None => decoder.end(),
            }
            while !(as_sent.is_harmless() && as_decoded.is_harmless())
                && let Some(piece) = decoder.next_piece().map_err(undecodable)?
            {
                as_decoded.feed(&piece);
                decoded.extend_from_slice(&piece);
                check_size(decoded.len(), limit)?;
                held.reservation.resize(held.raw.len() + decoded.len())?;
                tokio::task::yield_now().await;
            }
        }
        if ended {
            let cost = limits::walk(held.content().len(), || json::cost_of_judging(held.content()));
            held.reservation.grow(cost)?;
            return Ok(Intake::Held(held));
        }
        if as_sent.is_harmless() && (decoder.is_none() || as_decoded.is_harmless()) {
            return Ok(Intake::Passing(Resumed { start: Some(held.raw.into()), rest: body }.boxed_unsync()));
        }
        let is_json = as_sent.verdict == Sniff::MaybeJson || as_decoded.verdict == Sniff::MaybeJson;
        check_size(if is_json { announced.max(held.raw.len()) } else { held.raw.len() }, limit)?;
        // Room for a usual request at once. Pages that are not written cost nothing.
        if is_json {
            held.raw.reserve(announced.min(512 << 10).saturating_sub(held.raw.len()));
        }
        held.reservation.resize(held.raw.len() + held.decoded.as_ref().map_or(0, Vec::len))?;
    }
}

/// For gRPC, whose client may wait for the response's head before it sends anything. The head goes on at once,
/// so a body that turns out to be JSON can only be cut off.
pub fn screen(exchange: Arc<Exchange>, headers: HeaderMap, body: FromClient) -> Body {
    let screened = stream::once(async move {
        match take(&exchange, &headers, body, false).await? {
            Intake::Passing(body) => Ok(BodyStream::new(body)),
            Intake::Held(held) if held.raw.len() < 2 => Ok(BodyStream::new(held.into_body())),
            Intake::Held(_) => Err(Failure::bad_request("The body is labelled as gRPC but is not.")),
        }
    });
    StreamBody::new(screened.try_flatten()).boxed_unsync()
}

/// There `gzip` describes the object inside the chunks. No server can gunzip a body that starts with a chunk's size.
fn is_gzip_object_for_s3(headers: &HeaderMap, start: &[u8]) -> bool {
    start.first().is_some_and(u8::is_ascii_hexdigit)
        && ["gzip", "aws-chunked"]
            .iter()
            .all(|coding| crate::http::headers::lists(headers, header::CONTENT_ENCODING, coding))
}

fn check_size(size: usize, limit: usize) -> Result<(), Failure> {
    if size <= limit {
        return Ok(());
    }
    let what = format!("A JSON body may hold tool calls, so it must fit in {limit} bytes or go to a --tunnel host");
    Err(Failure::past_limit(Fault::TooLarge, what, "limits.json_body"))
}

fn undecodable(error: std::io::Error) -> Failure {
    Failure::bad_request(format!("The body does not match its Content-Encoding: {error}"))
}

struct Sniffing {
    sniffer: Option<Sniffer>,
    verdict: Sniff,
}

impl Sniffing {
    fn new(always_json: bool) -> Self {
        let verdict = if always_json { Sniff::MaybeJson } else { Sniff::Undecided };
        Self { sniffer: (!always_json).then(Sniffer::default), verdict }
    }

    fn feed(&mut self, bytes: &[u8]) {
        if let Some(sniffer) = &mut self.sniffer {
            self.verdict = limits::walk(bytes.len(), || sniffer.feed(bytes));
        }
    }

    fn is_harmless(&self) -> bool {
        self.verdict == Sniff::NotJson
    }
}

/// A body whose start has been read already.
struct Resumed {
    start: Option<Bytes>,
    rest: FromClient,
}

impl http_body::Body for Resumed {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        match self.start.take() {
            Some(start) => Poll::Ready(Some(Ok(Frame::data(start)))),
            None => Pin::new(&mut self.rest).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.start.is_none() && self.rest.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let start = self.start.as_ref().map_or(0, Bytes::len) as u64;
        self.rest.size_hint().exact().map(|rest| SizeHint::with_exact(start + rest)).unwrap_or_default()
    }
}
