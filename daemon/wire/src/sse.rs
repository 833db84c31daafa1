//! Server-sent events: a bounded framer that keeps each event's bytes, and a writer.

use std::borrow::Cow;

use memchr::memchr2;

pub const BOM: &[u8] = b"\xEF\xBB\xBF";

/// One event was longer than the framer's limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an event is longer than {limit} bytes")]
pub struct TooLarge {
    pub limit: usize,
}

/// Cuts a byte stream into events. Their bytes, joined, are the stream; how it was split never shows.
#[derive(Debug)]
pub struct Framer {
    buffer: Vec<u8>,
    event_start: usize,
    line_start: usize,
    /// Everything before this is known to end no event, so no byte is searched twice.
    searched: usize,
    /// Where the next event ends, once that is known.
    event_end: Option<usize>,
    after_lone_cr: bool,
    limit: usize,
}

impl Framer {
    pub fn new(limit: usize) -> Self {
        Self {
            buffer: Vec::new(),
            event_start: 0,
            line_start: 0,
            searched: 0,
            event_end: None,
            after_lone_cr: false,
            limit,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.event_start >= self.held() {
            self.buffer.drain(..self.event_start);
            self.buffer.shrink_to((self.buffer.len() * 2).max(64 * 1024));
            self.line_start -= self.event_start;
            self.searched -= self.event_start;
            self.event_end = self.event_end.map(|end| end - self.event_start);
            self.event_start = 0;
        }
        self.buffer.extend_from_slice(bytes);
    }

    /// The next event that is whole. A comment, or a blank line on its own, is an event without data.
    pub fn next_event(&mut self) -> Result<Option<Event<'_>>, TooLarge> {
        self.has_event();
        let end = self.event_end;
        if end.unwrap_or(self.buffer.len()) - self.event_start > self.limit {
            return Err(TooLarge { limit: self.limit });
        }
        Ok(end.map(|end| self.take(end)))
    }

    /// Whether a whole event is waiting.
    pub fn has_event(&mut self) -> bool {
        self.event_end = self.event_end.or_else(|| self.find_end());
        self.event_end.is_some()
    }

    /// What is left when the stream ends: an event with no blank line after it. Some clients deliver it.
    pub fn finish(&mut self) -> Option<Event<'_>> {
        (self.held() > 0).then(|| self.take(self.buffer.len()))
    }

    /// Bytes pushed and not yet returned.
    pub fn held(&self) -> usize {
        self.buffer.len() - self.event_start
    }

    fn find_end(&mut self) -> Option<usize> {
        loop {
            let Some(offset) = memchr2(b'\n', b'\r', &self.buffer[self.searched..]) else {
                self.searched = self.buffer.len();
                return None;
            };
            let at = self.searched + offset;
            let blank = at == self.line_start;
            let (width, lone_cr) = match self.buffer[at..] {
                // A stream that ends its lines in CR will send no LF, so there is nothing to wait for.
                [b'\r', ..] if blank && self.after_lone_cr => (1, true),
                [b'\r'] => {
                    self.searched = at;
                    return None;
                }
                [b'\r', b'\n', ..] => (2, false),
                [b'\r', ..] => (1, true),
                _ => (1, false),
            };
            (self.line_start, self.searched, self.after_lone_cr) = (at + width, at + width, lone_cr);
            if blank {
                return Some(at + width);
            }
        }
    }

    fn take(&mut self, end: usize) -> Event<'_> {
        let start = std::mem::replace(&mut self.event_start, end);
        (self.line_start, self.searched, self.event_end, self.after_lone_cr) = (end, end, None, false);
        Event { raw: &self.buffer[start..end] }
    }
}

/// One event. Its fields are parsed when asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event<'a> {
    /// The bytes as they came, with the closing blank line.
    pub raw: &'a [u8],
}

impl<'a> Event<'a> {
    /// Each line as a name and a value. A comment has an empty name.
    pub fn fields(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let mut rest = self.raw;
        let lines = std::iter::from_fn(move || {
            let (line, after) = rest.split_at(memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()));
            let more = !rest.is_empty();
            rest = after.get(1..).unwrap_or_default();
            // The standard allows a BOM only before the first line, but Node clients skip one on any.
            more.then(|| line.strip_prefix(BOM).unwrap_or(line))
        });
        lines.filter(|line| !line.is_empty()).map(|line| {
            let (name, value) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
            let value = value.get(1..).unwrap_or_default();
            (name, value.strip_prefix(b" ").unwrap_or(value))
        })
    }

    /// The last value of a field such as `event` or `id`.
    pub fn field(self, name: &str) -> Option<&'a [u8]> {
        self.values(name).last()
    }

    /// The `data` lines joined with LF, if there are any.
    pub fn data(self) -> Option<Cow<'a, [u8]>> {
        self.values("data").map(Cow::Borrowed).reduce(|mut data, line| {
            data.to_mut().push(b'\n');
            data.to_mut().extend_from_slice(&line);
            data
        })
    }

    /// Writes this event with other data, keeping its `event`, `id` and `retry`.
    pub fn write_with_data(self, data: &[u8], out: &mut Vec<u8>) {
        for name in ["id", "retry", "event"] {
            if let Some(value) = self.field(name) {
                write_field(name, value, out);
            }
        }
        write(None, data, out);
    }

    fn values(self, wanted: &str) -> impl Iterator<Item = &'a [u8]> {
        self.fields().filter(move |(name, _)| *name == wanted.as_bytes()).map(|(_, value)| value)
    }
}

/// Writes one event in the form that every client reads: LF, a space after the colon, one line of data.
/// Line breaks in `data` become spaces, which changes nothing in JSON.
pub fn write(name: Option<&str>, data: &[u8], out: &mut Vec<u8>) {
    if let Some(name) = name {
        write_field("event", name.as_bytes(), out);
    }
    write_field("data", data, out);
    out.push(b'\n');
}

fn write_field(name: &str, value: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b": ");
    out.extend(value.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
    out.push(b'\n');
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, StreamExt};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn frame(pieces: &[&[u8]]) -> Vec<Vec<u8>> {
        let (mut framer, mut events) = (Framer::new(1024), Vec::new());
        for piece in pieces {
            framer.push(piece);
            while let Some(event) = framer.next_event().unwrap() {
                events.push(event.raw.to_vec());
            }
        }
        events.extend(framer.finish().map(|event| event.raw.to_vec()));
        events
    }

    #[test]
    fn every_line_ending_at_every_split() {
        let events = ["\u{feff}id: 1\r\ndata:\r\n\r\n", "data: a\u{2028}\rdata:b\r\r", ": note\n\n", "\n", "data: cut"];
        let stream = events.concat().into_bytes();
        for at in 0..stream.len() {
            assert_eq!(frame(&[&stream[..at], &stream[at..]]), events.map(str::as_bytes));
        }
        let data = events.map(|raw| Event { raw: raw.as_bytes() }.data().map(|d| String::from_utf8(d.into()).unwrap()));
        assert_eq!(data, [Some("".into()), Some("a\u{2028}\nb".into()), None, None, Some("cut".into())]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

        #[test]
        fn agrees_with_sse_stream(
            stream in "\u{feff}?((data|event|id|x|)(:|: |:  |)[a: é]{0,3}(\n|\r|\r\n){1,2}){0,12}x\n\n",
            size in 1..9_usize,
        ) {
            let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
            let events = frame(&stream.as_bytes().chunks(size).collect::<Vec<_>>());
            prop_assert_eq!(events.concat(), stream.as_bytes());
            let ours = events.iter().map(|raw| Event { raw }).filter_map(|event| {
                Some((text(&event.data()?), event.field("event").map(text), event.field("id").map(text)))
            });
            let source = futures_util::stream::iter([Ok::<_, std::io::Error>(stream.as_bytes())]);
            let theirs = sse_stream::SseByteStream::new(source).collect::<Vec<_>>().now_or_never().unwrap();
            let theirs = theirs.into_iter().map(Result::unwrap).filter_map(|event| Some((event.data?, event.event, event.id)));
            prop_assert_eq!(ours.collect::<Vec<_>>(), theirs.collect::<Vec<_>>());
        }
    }

    #[test]
    fn an_event_past_the_limit_is_refused_whole_or_not() {
        for event in ["data: 123456", "data: 123456\n\n"] {
            let mut framer = Framer::new(8);
            framer.push(event.as_bytes());
            assert_eq!(framer.next_event(), Err(TooLarge { limit: 8 }));
        }
    }

    #[test]
    fn rewriting_keeps_the_other_fields() {
        let mut out = Vec::new();
        Event { raw: b"event:e\r\nid:7\r\ndata:old\r\n\r\n" }.write_with_data(b"{\r\n}", &mut out);
        assert_eq!(out, b"id: 7\nevent: e\ndata: {  }\n\n");
    }
}
