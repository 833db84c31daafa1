//! Looks for keys in a body that is not held, before each piece of it leaves.

use crate::error::Failure;
use crate::gate::LeakCheck;
use crate::http::{body::Body, coding::Decoder, timed_body::Polled};
use bytes::Bytes;
use futures_util::FutureExt;
use http::HeaderMap;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use std::task::{Context, Poll, ready};
use std::{collections::VecDeque, pin::Pin};
use toolgate_policy::keys::is_token_byte;

/// What is searched again with the next piece, and the longest word that waits for its end.
const OVERLAP: usize = 2 << 10;
/// A body that says that it is no longer is searched whole, so that its host hears nothing of one that is refused.
const READ_AHEAD: u64 = 256 << 10;

pub async fn screen(check: LeakCheck, headers: &HeaderMap, source: Body) -> Result<Body, Failure> {
    let (decoder, left) = (Decoder::for_headers(headers).ok().flatten(), http_body::Body::size_hint(&source).exact());
    let mut body = Screened {
        check,
        source,
        decoder,
        window: Vec::new(),
        word: Bytes::new(),
        ready: VecDeque::new(),
        left,
        has_ended: false,
    };
    while left.is_some_and(|length| length <= READ_AHEAD) && !body.has_ended {
        std::future::poll_fn(|cx| body.poll_more(cx)).await?;
    }
    Ok(body.boxed_unsync())
}

struct Screened {
    check: LeakCheck,
    source: Body,
    decoder: Option<Decoder>,
    /// The end of what has been searched.
    window: Vec<u8>,
    /// The last word, which may be the start of a key.
    word: Bytes,
    ready: VecDeque<Frame<Bytes>>,
    left: Option<u64>,
    has_ended: bool,
}

impl Screened {
    fn poll_more(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        let frame = ready!(self.source.frame().poll_unpin(cx)).transpose()?;
        let data = match frame.map(Frame::into_data) {
            Some(Ok(data)) => data,
            end => {
                self.release(Bytes::new());
                self.ready.extend(end.and_then(Result::err));
                self.has_ended = true;
                return Poll::Ready(Ok(()));
            }
        };
        if let Some(decoder) = &mut self.decoder {
            decoder.push(data.clone());
        }
        // One that cannot be decoded is no text to its host either.
        while let Some(Ok(Some(piece))) = self.decoder.as_mut().map(Decoder::next_piece) {
            self.search(&piece)?;
        }
        if self.decoder.is_none() {
            self.search(&data)?;
        }
        let word = data.iter().rev().take(OVERLAP).take_while(|byte| is_token_byte(**byte)).count();
        if word == data.len() && self.word.len() + word <= OVERLAP {
            self.word = [&self.word[..], &data].concat().into();
        } else {
            self.release(data.slice(data.len() - word..));
            self.ready.push_back(Frame::data(data.slice(..data.len() - word)));
        }
        Poll::Ready(Ok(()))
    }

    fn release(&mut self, next_word: Bytes) {
        let word = std::mem::replace(&mut self.word, next_word);
        self.ready.extend((!word.is_empty()).then(|| Frame::data(word)));
    }

    fn search(&mut self, piece: &[u8]) -> Result<(), Failure> {
        self.window.extend_from_slice(piece);
        self.check.text(&self.window)?;
        self.window.drain(..self.window.len().saturating_sub(OVERLAP));
        Ok(())
    }
}

impl http_body::Body for Screened {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        while self.ready.is_empty() && !self.has_ended {
            ready!(self.poll_more(cx))?;
        }
        let frame = self.ready.pop_front();
        let sent = frame.as_ref().and_then(Frame::data_ref).map_or(0, Bytes::len);
        self.left = self.left.map(|left| left.saturating_sub(sent as u64));
        Poll::Ready(frame.map(Ok))
    }

    fn size_hint(&self) -> SizeHint {
        self.left.map(SizeHint::with_exact).unwrap_or_default()
    }
}
