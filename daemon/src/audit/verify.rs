//! Walks the chain from the anchor to the head, and names the first record that is changed or missing.

use super::anchor::Anchor;
use super::line::{Line, Link};
use super::segment::{self, Segment};
use std::io;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::Path;
use toolgate_api::Verification;

struct Walk {
    /// The last good record.
    at: Link,
    retired: u64,
    head: Link,
    gaps: u64,
}

/// `head` is the last record that the writer wrote. What it has added since is not looked at.
pub fn verify(dir: &Path, head: &Link) -> io::Result<Verification> {
    let mut retired = Anchor::load(dir)?.retired;
    let mut walk = Walk { at: retired, retired: retired.seq, head: *head, gaps: 0 };
    let mut problem = None;
    for first_seq in segment::list(dir)? {
        let segment = Segment::open(dir, first_seq)?;
        if segment.is_none() || first_seq > walk.next_seq() {
            // Retention may have overtaken this walk.
            retired = Anchor::load(dir)?.retired;
            if retired.seq > walk.at.seq {
                (walk.at, walk.retired) = (retired, retired.seq);
            }
        }
        let Some(segment) = segment.filter(|_| first_seq > walk.retired) else { continue };
        let file = segment::name(first_seq);
        let check = |block: &[u8]| segment::lines(block).try_for_each(|line| walk.step(line, &file));
        if let Break(found) = segment.forward(0..segment.len, check)? {
            problem = found;
            break;
        }
    }
    Ok(walk.finish(problem))
}

impl Walk {
    fn next_seq(&self) -> u64 {
        self.at.seq.saturating_add(1)
    }

    /// Breaks with what is wrong with the next record, or with None past the head.
    fn step(&mut self, line: &[u8], file: &str) -> ControlFlow<Option<String>> {
        let seq = self.next_seq();
        let Some(line) = Line::parse(line) else {
            return Break(Some(format!(
                "record {seq} was changed: in its place in {file} is a line that is no record"
            )));
        };
        let found = line.link.seq;
        if seq > self.head.seq && found == seq {
            return Break(None);
        }
        let link = self.at.next(line.covered);
        if found > seq {
            return Break(Some(format!("record {seq} is missing: the trail goes on with record {found} in {file}")));
        }
        if found < seq {
            return Break(Some(format!("record {seq} is not in its place in {file}: record {found} is there")));
        }
        if link != line.link {
            return Break(Some(format!("record {seq} in {file} was changed: its hash does not match")));
        }
        if seq == self.head.seq && link != self.head {
            return Break(Some(format!("record {seq} is not the one written: the chain was rewritten up to it")));
        }
        self.at = link;
        self.gaps += u64::from(line.kind == br#""kind":"gap""#);
        Continue(())
    }

    fn finish(self, problem: Option<String>) -> Verification {
        let (seq, head) = (self.next_seq(), self.head.seq);
        let cut = || format!("record {seq} is missing: the trail ends before it, but was written up to record {head}");
        let problem = problem.or_else(|| (seq <= head).then(cut));
        let records = self.at.seq - self.retired;
        Verification {
            ok: problem.is_none(),
            records,
            gaps: self.gaps,
            first_seq: (records > 0).then(|| self.retired + 1),
            head_seq: (self.at.seq > 0).then_some(self.at.seq),
            head_hash: (self.at.seq > 0).then(|| self.at.hash_text()),
            bad_seq: problem.is_some().then_some(seq),
            problem,
        }
    }
}
