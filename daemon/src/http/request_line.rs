//! Mends HTTP/1 request lines that clients really send and hyper refuses: a raw `"` or `<`, and `CONNECT ::1:443`.
//!
//! hyper alone frames requests. This follows it by the body lengths that it reports, and leaves the connection alone
//! from the first request whose end it cannot know: a chunked one, an upgrade, or one with another sent behind it.

use http::{Method, Request, header};
use hyper::body::{Body, Incoming};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::{io, net::Ipv6Addr, pin::Pin, sync::Arc};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// hyper takes no longer target.
const MAX_LINE: usize = 64 << 10;

/// The length of the latest request's body, on its way from hyper's service to the reader.
#[derive(Clone)]
pub struct BodyLength(Arc<AtomicU64>);

impl BodyLength {
    const NOT_YET: u64 = u64::MAX;
    const UNKNOWN: u64 = u64::MAX - 1;

    pub fn report(&self, request: &Request<Incoming>) {
        let upgrades = request.method() == Method::CONNECT || request.headers().contains_key(header::UPGRADE);
        let is_only_one = self.0.load(Relaxed) == Self::NOT_YET;
        let length = request.body().size_hint().exact().filter(|_| is_only_one && !upgrades);
        self.0.store(length.unwrap_or(Self::UNKNOWN), Relaxed);
    }
}

pub struct Mended<Io> {
    io: Io,
    at: Place,
    length: BodyLength,
    /// A request line that is not yet whole or, at any other place, bytes that are due before the next read.
    held: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Place {
    Line,
    Fields { column: usize },
    AfterHead { read: u64 },
    Body { left: u64 },
    Lost,
}

impl<Io> Mended<Io> {
    pub fn new(io: Io) -> (Self, BodyLength) {
        let length = BodyLength(Arc::new(BodyLength::NOT_YET.into()));
        (Self { io, at: Place::Line, length: length.clone(), held: Vec::new() }, length)
    }

    /// With what was read and not yet handed on.
    pub fn into_parts(self) -> (Io, Vec<u8>) {
        (self.io, self.held)
    }

    fn catch_up(&mut self) {
        if let Place::AfterHead { read } = self.at {
            self.at = match self.length.0.swap(BodyLength::NOT_YET, Relaxed) {
                BodyLength::NOT_YET => self.at,
                BodyLength::UNKNOWN => Place::Lost,
                length => Place::Body { left: length }.after_body(read),
            };
        }
    }

    /// Returns whether the bytes go on as they are. If not, they are in `held`.
    fn take(&mut self, read: &[u8]) -> bool {
        if !matches!(self.at, Place::Line) {
            self.at = self.at.after(read);
            return true;
        }
        let end = memchr::memchr(b'\n', read);
        let (line, rest) = read.split_at(end.unwrap_or(read.len()));
        if self.held.is_empty() && end.is_some() && !may_need_mending(line) {
            self.at = Place::after_line(line, rest);
            return true;
        }
        self.held.extend_from_slice(line);
        if end.is_some() {
            self.held = mend(&self.held).unwrap_or_else(|| std::mem::take(&mut self.held));
            self.at = Place::after_line(&self.held, rest);
            self.held.extend_from_slice(rest);
        } else if self.held.len() > MAX_LINE || !starts_request(&self.held) || !line.iter().all(may_be_in_line) {
            self.at = Place::Lost;
        }
        false
    }
}

impl Place {
    /// `rest` begins with the line's end.
    fn after_line(line: &[u8], rest: &[u8]) -> Self {
        if starts_request(line) { Self::Fields { column: usize::MAX }.after(rest) } else { Self::Lost }
    }

    fn after(self, bytes: &[u8]) -> Self {
        match self {
            Self::Fields { mut column } => {
                let mut start = 0;
                for end in memchr::memchr_iter(b'\n', bytes) {
                    // No field is as short as one byte, so this is the empty line or an error.
                    if column.saturating_add(end - start) <= 1 {
                        return Self::AfterHead { read: (bytes.len() - end - 1) as u64 };
                    }
                    (column, start) = (0, end + 1);
                }
                Self::Fields { column: column.saturating_add(bytes.len() - start) }
            }
            Self::AfterHead { read } => Self::AfterHead { read: read + bytes.len() as u64 },
            _ => self.after_body(bytes.len() as u64),
        }
    }

    fn after_body(self, read: u64) -> Self {
        match self {
            Self::Body { left } if left == read => Self::Line,
            Self::Body { left } if left > read => Self::Body { left: left - read },
            _ => Self::Lost,
        }
    }
}

fn starts_request(line: &[u8]) -> bool {
    line.first().is_some_and(u8::is_ascii_uppercase)
}

fn may_be_in_line(byte: &u8) -> bool {
    !byte.is_ascii_control() || *byte == b'\r'
}

fn may_need_mending(line: &[u8]) -> bool {
    line.starts_with(b"CONNECT ") || line.iter().any(|byte| matches!(byte, b'"' | b'<' | b'>' | b'`' | 0x80..))
}

fn mend(line: &[u8]) -> Option<Vec<u8>> {
    let mut words = line.splitn(3, |&byte| byte == b' ');
    let (method, target, version) = (words.next()?, words.next()?, words.next()?);
    let target = if method == b"CONNECT" { bracketed(target)? } else { escaped(target) };
    version.starts_with(b"HTTP/1.").then(|| [method, &target, version].join(&b' '))
}

/// A CONNECT always has a port, so the last colon is the port's.
fn bracketed(target: &[u8]) -> Option<Vec<u8>> {
    let (address, port) = str::from_utf8(target).ok()?.rsplit_once(':')?;
    address.parse::<Ipv6Addr>().is_ok().then(|| format!("[{address}]:{port}").into())
}

/// Percent-encodes only what `http::Uri` cannot hold.
fn escaped(target: &[u8]) -> Vec<u8> {
    let (is_utf8, mut in_query) = (str::from_utf8(target).is_ok(), false);
    let mut escaped = Vec::with_capacity(target.len());
    for &byte in target {
        in_query |= byte == b'?';
        match (byte, in_query, is_utf8) {
            (b'<' | b'>', ..) | (b'"', true, _) | (b'`', false, _) | (0x80.., _, false) => {
                escaped.extend(percent_encoding::percent_encode_byte(byte).bytes());
            }
            _ => escaped.push(byte),
        }
    }
    escaped
}

impl<Io: AsyncRead + Unpin> AsyncRead for Mended<Io> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (this, before) = (self.get_mut(), buf.filled().len());
        while this.held.is_empty() || matches!(this.at, Place::Line) {
            ready!(Pin::new(&mut this.io).poll_read(cx, buf))?;
            this.catch_up();
            let read = &buf.filled()[before..];
            if read.is_empty() || this.take(read) {
                return Poll::Ready(Ok(()));
            }
            buf.set_filled(before);
        }
        let rest = this.held.split_off(this.held.len().min(buf.remaining()));
        buf.put_slice(&std::mem::replace(&mut this.held, rest));
        Poll::Ready(Ok(()))
    }
}

impl<Io: AsyncWrite + Unpin> AsyncWrite for Mended<Io> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
