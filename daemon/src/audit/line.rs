//! One line of the trail: `{"v":1,"seq":7,"time":"…",` the event's fields, `,"hash":"…"}`.
//!
//! The fixed ends let the chain be checked, and a file be searched, without parsing JSON.

use aws_lc_rs::digest;
use jiff::Timestamp;
use serde_json::Value;
use std::io::Write;
use toolgate_api::{AUDIT_VERSION, Callee, Event, RecordKind};

const HASH_OPEN: &[u8] = b",\"hash\":\"";
const HASH_CLOSE: &[u8] = b"\"}";

const MAX_NAME: usize = 512;
const MAX_TEXT: usize = 2048;
const MAX_NAMES: usize = 16;
const MAX_ARGUMENTS_BYTES: u64 = 1 << 20;
/// Common JSON readers, ours among them, stop at 128 levels.
const MAX_ARGUMENTS_DEPTH: usize = 100;

/// A place in the chain. Seq 0 comes before the first record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub seq: u64,
    /// In hex.
    pub hash: [u8; 64],
}

impl Link {
    pub const START: Self = Self { seq: 0, hash: [b'0'; 64] };

    /// The link of the record that follows, given its line up to the hash field.
    pub fn next(&self, covered: &[u8]) -> Self {
        let mut context = digest::Context::new(&digest::SHA256);
        context.update(&self.hash);
        context.update(covered);
        let mut hash = [0; 64];
        // 32 bytes always fit.
        let _ = hex::encode_to_slice(context.finish(), &mut hash);
        Self { seq: self.seq.saturating_add(1), hash }
    }

    pub fn hash_text(&self) -> String {
        String::from_utf8_lossy(&self.hash).into_owned()
    }
}

/// The fixed ends of a line.
pub struct Line<'a> {
    pub link: Link,
    pub time: Timestamp,
    /// The event's first field, as it is written.
    pub kind: &'a [u8],
    /// The bytes that the hash covers.
    pub covered: &'a [u8],
}

impl<'a> Line<'a> {
    /// Takes a line without its newline.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (rest, hash) = line.strip_suffix(HASH_CLOSE)?.split_last_chunk::<64>()?;
        let covered = rest.strip_suffix(HASH_OPEN)?;
        let mut fields = covered.splitn(5, |&byte| byte == b',');
        let mut field = |name: &[u8]| str::from_utf8(fields.next()?.strip_prefix(name)?).ok();
        field(b"{\"v\":")?;
        let seq = field(b"\"seq\":")?.parse().ok()?;
        let time = field(b"\"time\":")?.trim_matches('"').parse().ok()?;
        Some(Self { link: Link { seq, hash: *hash }, time, kind: fields.next().unwrap_or_default(), covered })
    }
}

/// Writes lines. It keeps the text of the last time, which the records of a busy daemon share.
#[derive(Default)]
pub struct Encoder {
    millisecond: Option<i64>,
    time_field: Vec<u8>,
}

impl Encoder {
    /// Appends the line that follows `head`, given its event as a JSON object, and returns the new head.
    pub fn append(&mut self, out: &mut Vec<u8>, head: &Link, millisecond: i64, event: &[u8]) -> Link {
        if self.millisecond.replace(millisecond) != Some(millisecond) {
            let time = Timestamp::from_millisecond(millisecond).unwrap_or_default();
            self.time_field = format!(",\"time\":\"{time:.3}\",").into_bytes();
        }
        let start = out.len();
        // Writing to a vector cannot fail.
        let _ = write!(out, "{{\"v\":{AUDIT_VERSION},\"seq\":{}", head.seq.saturating_add(1));
        out.extend_from_slice(&self.time_field);
        out.extend_from_slice(event.get(1..event.len().saturating_sub(1)).unwrap_or_default());
        let link = head.next(&out[start..]);
        for part in [HASH_OPEN, &link.hash, HASH_CLOSE, b"\n"] {
            out.extend_from_slice(part);
        }
        link
    }
}

pub fn gap(lost: u64, reason: &str) -> Event {
    Event { kind: RecordKind::Gap, lost: Some(lost), reason: Some(reason.into()), ..Event::default() }
}

/// Cuts what an agent or a server chose, so that no record is large or unreadable on their account.
pub fn bound(event: &mut Event, keep_arguments: bool) {
    event.names.truncate(MAX_NAMES);
    let names = [&mut event.agent, &mut event.task, &mut event.tool, &mut event.host, &mut event.method];
    names.into_iter().flatten().chain(&mut event.names).for_each(|name| cut(name, MAX_NAME));
    [&mut event.reason, &mut event.path].into_iter().flatten().for_each(|text| cut(text, MAX_TEXT));
    event.callee.iter_mut().flat_map(Callee::names_mut).for_each(|name| cut(name, MAX_NAME));

    let small = event.arguments_bytes.is_none_or(|bytes| bytes <= MAX_ARGUMENTS_BYTES);
    event.arguments.take_if(|arguments| !(keep_arguments && small && within(arguments, MAX_ARGUMENTS_DEPTH)));
}

fn cut(text: &mut String, max: usize) {
    if text.len() > max {
        text.truncate(text.floor_char_boundary(max));
        text.push('…');
    }
}

fn within(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth > 0 && items.iter().all(|item| within(item, depth - 1)),
        Value::Object(fields) => depth > 0 && fields.values().all(|item| within(item, depth - 1)),
        _ => true,
    }
}
