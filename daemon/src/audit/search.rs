//! Finds records: by bisection for time and `seq`, then by substring, and only then by parsing.

use super::segment::{self, Position, Segment};
use memchr::memmem::Finder;
use std::io;
use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::Range;
use std::path::Path;
use toolgate_api::{AuditQuery, Event, Period, Record, RecordKind};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 10_000;
/// A page ends early at this size, which only records that hold their arguments reach.
const MAX_PAGE_BYTES: usize = 32 << 20;

pub enum Scanned<'a> {
    Event(&'a Event),
    /// A line that is no record.
    Unreadable,
    /// In bytes.
    Progress {
        done: u64,
        total: u64,
    },
}

pub fn list(dir: &Path, query: &AuditQuery) -> io::Result<Vec<Record>> {
    let limit = query.limit.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE);
    let oldest_first = query.after.is_some();
    let mut files = segment::list(dir)?;
    files.retain(|&first_seq| query.before.is_none_or(|before| first_seq < before));
    let passed = files.partition_point(|&first_seq| query.after.is_some_and(|after| first_seq <= after));
    files.drain(..passed.saturating_sub(1));
    if !oldest_first {
        files.reverse();
    }

    let sieve = Sieve::new(query);
    let (mut page, mut bytes) = (Vec::new(), 0);
    let mut collect = |block: &[u8]| {
        if !sieve.may_hold(block) {
            return Continue(());
        }
        let mut lines: Vec<_> = segment::lines(block).filter(|line| sieve.may_hold(line)).collect();
        if !oldest_first {
            lines.reverse();
        }
        for line in lines {
            if page.len() < limit
                && let Ok(record) = serde_json::from_slice::<Record>(line)
                && query.matches(&record.event)
            {
                page.push(record);
                bytes += line.len();
            }
            if page.len() >= limit || bytes >= MAX_PAGE_BYTES {
                return Break(());
            }
        }
        Continue(())
    };
    let period = Period { since: query.since, until: query.until };
    for first_seq in files {
        let Some(segment) = Segment::open(dir, first_seq)? else { continue };
        let mut range = during(&segment, &period)?;
        if let Some(after) = query.after {
            range.start = range.start.max(segment.partition(|record| record.link.seq <= after)?);
        }
        if let Some(before) = query.before {
            range.end = range.end.min(segment.partition(|record| record.link.seq < before)?);
        }
        let flow =
            if oldest_first { segment.forward(range, &mut collect)? } else { segment.backward(range, &mut collect)? };
        if flow.is_break() {
            break;
        }
    }
    Ok(page)
}

/// The whole lines that follow a record, until they have about `size` bytes.
pub fn lines_after(dir: &Path, seq: u64, size: usize) -> io::Result<Vec<u8>> {
    let files = segment::list(dir)?;
    let passed = files.partition_point(|&first_seq| first_seq <= seq.saturating_add(1));
    let mut lines = Vec::new();
    for &first_seq in files.iter().skip(passed.saturating_sub(1)) {
        let Some(segment) = Segment::open(dir, first_seq)? else { continue };
        let take = |block: &[u8]| {
            lines.extend_from_slice(block);
            if lines.len() < size { Continue(()) } else { Break(()) }
        };
        if segment.forward(segment.partition(|record| record.link.seq <= seq)?..segment.len, take)?.is_break() {
            break;
        }
    }
    Ok(lines)
}

pub fn scan(
    dir: &Path,
    org: &str,
    period: &Period,
    visit: &mut dyn FnMut(Scanned) -> ControlFlow<()>,
) -> io::Result<()> {
    let mut parts = Vec::new();
    for first_seq in segment::list(dir)? {
        if let Some(segment) = Segment::open(dir, first_seq)? {
            parts.push((first_seq, during(&segment, period)?));
        }
    }
    let total = parts.iter().map(|(_, range)| range.end.saturating_sub(range.start)).sum();
    let mut done = 0;
    for (first_seq, range) in parts {
        let Some(segment) = Segment::open(dir, first_seq)? else { continue };
        let flow = segment.forward(range, |block| {
            for line in segment::lines(block) {
                match serde_json::from_slice::<Event>(line) {
                    Ok(event) if event.org.as_deref() == Some(org) => visit(Scanned::Event(&event))?,
                    Ok(_) => {}
                    Err(_) => visit(Scanned::Unreadable)?,
                }
            }
            done += block.len() as u64;
            visit(Scanned::Progress { done, total })
        })?;
        if flow.is_break() {
            break;
        }
    }
    Ok(())
}

/// The bytes of the records in a period, both of whose ends count.
pub fn during(segment: &Segment, period: &Period) -> io::Result<Range<u64>> {
    // Records are stamped in whole milliseconds.
    let millisecond = |record: &Position| record.time.as_millisecond();
    let start = period.since.map(|since| segment.partition(|record| millisecond(record) < since.as_millisecond()));
    let end = period.until.map(|until| segment.partition(|record| record.time <= until));
    Ok(start.transpose()?.unwrap_or(0)..end.transpose()?.unwrap_or(segment.len))
}

/// Text that a matching line must hold: one needle of each group. It passes over most of a trail at memory speed.
pub struct Sieve(Vec<Vec<Finder<'static>>>);

impl Sieve {
    pub fn new(query: &AuditQuery) -> Self {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let field = |key: &str, value: &str| format!("\"{key}\":{}", quoted(value));
        let tool = |pattern: &String| match pattern.strip_suffix('*') {
            Some(prefix) => quoted(prefix).strip_suffix('"').unwrap_or_default().to_owned(),
            None => quoted(pattern),
        };
        // The likeliest to be rare come first.
        let groups = [
            (query.monitored == Some(true)).then(|| vec![r#""monitored":true"#.into()]),
            query.run.as_ref().map(|run| vec![field("run", run)]),
            query.task.as_ref().map(|task| vec![field("task", task)]),
            query.tool.as_ref().map(|pattern| vec![tool(pattern)]),
            query.status.map(|status| vec![field("status", status.as_str())]),
            query.agent.as_ref().map(|agent| vec![field("agent", agent)]),
            query.surface.map(|surface| vec![field("surface", surface.as_str())]),
            query.kind.map(|kind| vec![field("kind", kind.as_str())]),
            query.org.as_ref().map(|org| vec![field("org", org), field("kind", RecordKind::Gap.as_str())]),
        ];
        let finders = |needles: Vec<String>| needles.iter().map(|needle| Finder::new(needle).into_owned()).collect();
        Self(groups.into_iter().flatten().map(finders).collect())
    }

    pub fn may_hold(&self, text: &[u8]) -> bool {
        self.0.iter().all(|group| group.iter().any(|needle| needle.find(text).is_some()))
    }
}
