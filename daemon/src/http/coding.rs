//! Undoes `Content-Encoding`, the same way for requests, responses and the built-in tools.

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder};
use bytes::{Buf, Bytes};
use http::{HeaderMap, header};
use parking_lot::Mutex;
use std::task::{Context, Poll, Waker};
use std::{collections::VecDeque, io, pin::Pin, sync::Arc};
use tokio::io::{AsyncRead, BufReader, ReadBuf};

/// The most that one `next_piece` yields, however well the input was compressed.
const PIECE: usize = 32 << 10;

type DecodedStream = Pin<Box<dyn AsyncRead + Send + Sync>>;

/// Bytes go in by `push`, and come out by `next_piece` in pieces of bounded size.
pub struct Decoder {
    input: Input,
    reader: DecodedStream,
}

#[derive(Debug, thiserror::Error)]
#[error("its Content-Encoding, {0:?}, cannot be read: use one of gzip, deflate, br and zstd, or none")]
pub struct UnknownCoding(String);

impl Decoder {
    /// `None` if the body is not encoded.
    pub fn for_headers(headers: &HeaderMap) -> Result<Option<Self>, UnknownCoding> {
        if !headers.contains_key(header::CONTENT_ENCODING) {
            return Ok(None);
        }
        let values = headers.get_all(header::CONTENT_ENCODING).iter();
        let list = values.map(|value| String::from_utf8_lossy(value.as_bytes())).collect::<Vec<_>>().join(",");
        let list = list.to_ascii_lowercase();
        // aws-chunked frames an upload to S3 and hides nothing. Some servers put a charset here.
        let is_coding = |name: &&str| !matches!(*name, "" | "identity" | "none" | "aws-chunked" | "utf-8");
        let codings: Vec<&str> = list.split(',').map(str::trim).filter(is_coding).collect();
        let input = Input::default();
        let reader = match codings[..] {
            [] => return Ok(None),
            [coding] => decoding(coding, input.clone()),
            // Between two layers, a small body could grow without bound and never yield a byte to count.
            _ => None,
        };
        reader.map(|reader| Some(Self { input, reader })).ok_or(UnknownCoding(list))
    }

    pub fn push(&mut self, encoded: Bytes) {
        if !encoded.is_empty() {
            self.input.0.lock().chunks.push_back(encoded);
        }
    }

    /// No more input will come, so `next_piece` fails if it was cut short.
    pub fn end(&mut self) {
        self.input.0.lock().ended = true;
    }

    /// `None` when all that was pushed has come out.
    pub fn next_piece(&mut self) -> io::Result<Option<Bytes>> {
        let mut piece = Vec::with_capacity(PIECE);
        let context = &mut Context::from_waker(Waker::noop());
        match tokio_util::io::poll_read_buf(Pin::new(&mut self.reader), context, &mut piece) {
            Poll::Pending | Poll::Ready(Ok(0)) => Ok(None),
            Poll::Ready(read) => read.map(|_| Some(piece.into())),
        }
    }
}

fn decoding(coding: &str, inner: Input) -> Option<DecodedStream> {
    // Whatever follows the first member is decoded too, or a peer could read what we did not.
    macro_rules! every_member {
        ($decoder:expr) => {{
            let mut decoder = $decoder;
            decoder.multiple_members(true);
            Some(Box::pin(decoder))
        }};
    }
    let inner = BufReader::new(inner);
    match coding {
        "gzip" | "x-gzip" => every_member!(GzipDecoder::new(inner)),
        "deflate" => every_member!(ZlibDecoder::new(inner)),
        "br" => every_member!(BrotliDecoder::new(inner)),
        "zstd" => every_member!(ZstdDecoder::new_for_http(inner)),
        _ => None,
    }
}

/// The decoders pull, so this stands between them and `push`. It needs no waker: `next_piece` polls again.
#[derive(Clone, Default)]
struct Input(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    chunks: VecDeque<Bytes>,
    ended: bool,
}

impl AsyncRead for Input {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let mut queue = self.0.lock();
        let Some(chunk) = queue.chunks.front_mut() else {
            return if queue.ended { Poll::Ready(Ok(())) } else { Poll::Pending };
        };
        buf.put_slice(&chunk.split_to(chunk.len().min(buf.remaining())));
        if !chunk.has_remaining() {
            queue.chunks.pop_front();
        }
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use async_compression::tokio::bufread::{BrotliEncoder, GzipEncoder, ZlibEncoder, ZstdEncoder};
    use tokio::io::AsyncReadExt;

    async fn encode(coding: &str, plain: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        match coding {
            "gzip" => GzipEncoder::new(plain).read_to_end(&mut out).await,
            "deflate" => ZlibEncoder::new(plain).read_to_end(&mut out).await,
            "br" => BrotliEncoder::new(plain).read_to_end(&mut out).await,
            _ => ZstdEncoder::new(plain).read_to_end(&mut out).await,
        }
        .unwrap();
        out
    }

    fn decoder(coding: &str) -> Result<Option<Decoder>, UnknownCoding> {
        Decoder::for_headers(&HeaderMap::from_iter([(header::CONTENT_ENCODING, coding.parse().unwrap())]))
    }

    fn decode(coding: &str, encoded: &[u8], step: usize) -> io::Result<Vec<u8>> {
        let (mut decoder, mut plain) = (decoder(coding).unwrap().unwrap(), Vec::new());
        for chunk in encoded.chunks(step).map(Some).chain([None]) {
            match chunk {
                Some(chunk) => decoder.push(Bytes::copy_from_slice(chunk)),
                None => decoder.end(),
            }
            while let Some(piece) = decoder.next_piece()? {
                assert!(piece.len() <= PIECE);
                plain.extend(piece);
            }
        }
        Ok(plain)
    }

    #[tokio::test]
    async fn every_coding_decodes_however_it_is_split_and_fails_when_cut() {
        let plain = "tools/call ".repeat(10_000).into_bytes();
        for coding in ["gzip", "deflate", "br", "zstd"] {
            let encoded = encode(coding, &plain).await;
            for step in [1, 7, encoded.len()] {
                assert_eq!(decode(coding, &encoded, step).unwrap(), plain, "{coding} by {step}");
            }
            assert!(decode(coding, &encoded[..encoded.len() - 2], 7).is_err(), "{coding}");
        }
    }

    #[tokio::test]
    async fn further_members_are_decoded() {
        let members = [encode("gzip", b"a").await, encode("gzip", b"b").await].concat();
        assert_eq!(decode("GZIP", &members, 5).unwrap(), b"ab");
    }

    #[test]
    fn an_unknown_coding_is_no_identity() {
        assert!(decoder("identity").unwrap().is_none());
        assert!(decoder("compress").is_err() && decoder("gzip, gzip").is_err());
    }
}
