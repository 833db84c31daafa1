//! MCP's framing on stdio: one message a line.

use std::io;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    sync::Mutex,
};

pub const MAX_LINE_MIB: u64 = 64;

pub enum Line {
    /// Without its line ending.
    Whole(Vec<u8>),
    /// It has been skipped.
    TooLong,
}

pub struct LineReader<R>(BufReader<R>);

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(source: R) -> Self {
        Self(BufReader::with_capacity(64 * 1024, source))
    }

    pub async fn next(&mut self) -> io::Result<Option<Line>> {
        let (mut line, mut too_long) = (Vec::new(), false);
        loop {
            let read = (&mut self.0).take(MAX_LINE_MIB << 20).read_until(b'\n', &mut line).await?;
            if line.pop_if(|last| *last == b'\n').is_some() || (read as u64) < MAX_LINE_MIB << 20 {
                return Ok(if too_long { Some(Line::TooLong) } else { (read > 0).then_some(Line::Whole(line)) });
            }
            too_long = true;
            line.clear();
        }
    }
}

/// Lets many tasks write whole lines.
pub struct Writer<W>(Mutex<Option<W>>);

impl<W: AsyncWrite + Unpin> Writer<W> {
    pub fn new(sink: W) -> Self {
        Self(Mutex::new(Some(sink)))
    }

    /// A failure means that the reader has gone, which its own output or exit shows.
    pub async fn send(&self, line: impl Into<Vec<u8>>) {
        let mut line = line.into();
        line.push(b'\n');
        if let Some(sink) = &mut *self.0.lock().await {
            let _ = sink.write_all(&line).await;
            let _ = sink.flush().await;
        }
    }

    pub async fn close(&self) {
        self.0.lock().await.take();
    }
}
