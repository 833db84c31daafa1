//! Takes secrets out of an answer: its head, its body and its trailers.

use crate::error::{Failure, root_cause};
use crate::http::{body::Received, coding::Decoder, timed_body::Polled};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, header};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use std::task::{Context, Poll, ready};
use std::{borrow::Cow, pin::Pin, sync::Arc};
use toolgate_policy::keys::Scrubber;

/// A WebSocket's messages are no body, so the answer to its upgrade carries these as an extension.
#[derive(Clone, Default)]
pub struct Scrubbers(Vec<Arc<Scrubber>>);

impl From<Vec<Arc<Scrubber>>> for Scrubbers {
    fn from(all: Vec<Arc<Scrubber>>) -> Self {
        Self(all)
    }
}

impl Scrubbers {
    pub fn whole(&self, content: Bytes) -> Bytes {
        self.0.iter().fold(content, |content, scrubber| match scrubber.whole(&content) {
            Cow::Owned(scrubbed) => scrubbed.into(),
            Cow::Borrowed(_) => content,
        })
    }

    fn headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            for scrubber in &self.0 {
                if let Cow::Owned(scrubbed) = scrubber.whole(value.as_bytes()) {
                    *value = HeaderValue::try_from(scrubbed).unwrap_or(HeaderValue::from_static(""));
                }
            }
        }
    }

    pub fn answer(self, response: Response<Received>) -> Result<Response<Received>, Failure> {
        if self.0.is_empty() {
            return Ok(response);
        }
        let (mut head, source) = response.into_parts();
        self.headers(&mut head.headers);
        head.extensions.remove::<hyper::ext::ReasonPhrase>();
        head.extensions.insert(self.clone());
        // On S3 a coding is the stored object's own, whose checksum the client checks. No request is echoed in one.
        let is_object = head.headers.contains_key("x-amz-id-2") && head.headers.contains_key(header::CONTENT_ENCODING);
        if source.is_end_stream() || is_object {
            return Ok(Response::from_parts(head, source));
        }
        let decoder = Decoder::for_headers(&head.headers).map_err(unreadable)?;
        let keeps_length = decoder.is_none() && self.0.iter().all(|scrubber| scrubber.keeps_length());
        if !keeps_length {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        if decoder.is_some() {
            head.headers.remove(header::CONTENT_ENCODING);
        }
        let (left, held) = (source.size_hint().exact().filter(|_| keeps_length), vec![Vec::new(); self.0.len()]);
        let body = Scrubbed { source, decoder, scrubbers: self, held, left, trailers: None, stage: Stage::Waiting };
        Ok(Response::from_parts(head, Received::filtered(body.boxed_unsync())))
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Failure {
    Failure::upstream(format!("The answer cannot be checked for secrets: {cause}"))
}

struct Scrubbed {
    source: Received,
    decoder: Option<Decoder>,
    scrubbers: Scrubbers,
    /// For each scrubber, an end that may be the start of a key. Nothing else waits.
    held: Vec<Vec<u8>>,
    left: Option<u64>,
    trailers: Option<HeaderMap>,
    stage: Stage,
}

#[derive(PartialEq)]
enum Stage {
    Waiting,
    Reading,
    /// The decoder may still have some.
    Ended,
    Flushed,
}

impl Scrubbed {
    fn pass(&mut self, piece: Bytes, is_last: bool) -> Bytes {
        self.scrubbers.0.iter().zip(&mut self.held).fold(piece, |piece, (scrubber, held)| {
            let text = if held.is_empty() { piece } else { [held, &piece[..]].concat().into() };
            let (scrubbed, used) = if is_last { (scrubber.whole(&text), text.len()) } else { scrubber.start_of(&text) };
            *held = text[used..].to_vec();
            match scrubbed {
                Cow::Owned(scrubbed) => scrubbed.into(),
                Cow::Borrowed(_) => text.slice(..used),
            }
        })
    }

    /// `None` at the end.
    fn poll_piece(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Failure>> {
        loop {
            let decoder = self.decoder.as_mut().filter(|_| self.stage != Stage::Waiting);
            let piece = decoder.map_or(Ok(None), Decoder::next_piece).map_err(unreadable)?;
            if piece.is_some() || self.stage == Stage::Ended {
                return Poll::Ready(Ok(piece));
            }
            let frame = ready!(Pin::new(&mut self.source).poll_frame(cx)).transpose();
            match (
                frame.map_err(|error| Failure::upstream(root_cause(&*error)))?.map(Frame::into_data),
                &mut self.decoder,
            ) {
                (Some(Ok(data)), None) => return Poll::Ready(Ok(Some(data))),
                (Some(Ok(data)), Some(decoder)) => {
                    self.stage = Stage::Reading;
                    decoder.push(data);
                }
                (end, _) => {
                    self.trailers = end.and_then(|frame| frame.err()?.into_trailers().ok());
                    // An empty body is no cut stream, whatever coding it names.
                    self.decoder.take_if(|_| self.stage == Stage::Waiting);
                    self.decoder.iter_mut().for_each(Decoder::end);
                    self.stage = Stage::Ended;
                }
            }
        }
    }
}

impl Body for Scrubbed {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let this = self.get_mut();
        while this.stage != Stage::Flushed {
            let piece = ready!(this.poll_piece(cx))?;
            if piece.is_none() || (this.decoder.is_none() && this.source.is_end_stream()) {
                this.stage = Stage::Flushed;
            }
            let out = this.pass(piece.unwrap_or_default(), this.stage == Stage::Flushed);
            if !out.is_empty() {
                this.left = this.left.map(|left| left.saturating_sub(out.len() as u64));
                return Poll::Ready(Some(Ok(Frame::data(out))));
            }
        }
        this.trailers.iter_mut().for_each(|trailers| this.scrubbers.headers(trailers));
        Poll::Ready(this.trailers.take().map(Frame::trailers).map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.stage == Stage::Flushed && self.trailers.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.left.map(SizeHint::with_exact).unwrap_or_default()
    }
}
