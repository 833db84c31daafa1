//! Reading one file of the trail, in either direction, a block of whole lines at a time.

use super::line::{Line, Link};
use jiff::Timestamp;
use std::fs::File;
use std::io;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Small enough to be searched while it is still in the processor's cache.
const BLOCK: usize = 128 * 1024;
/// Enough for a line or two.
const PROBE: usize = 2048;

/// A file is named for its first record, so names sort in the order of the chain.
pub fn path(dir: &Path, first_seq: u64) -> PathBuf {
    dir.join(name(first_seq))
}

pub fn name(first_seq: u64) -> String {
    format!("{first_seq:020}.jsonl")
}

/// The first `seq` of each file, oldest first.
pub fn list(dir: &Path) -> io::Result<Vec<u64>> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(dir)? {
        let file_name = entry?.file_name();
        let first_seq = file_name.to_str().and_then(|text| text.strip_suffix(".jsonl")?.parse().ok());
        found.extend(first_seq.filter(|&first_seq| file_name == *name(first_seq)));
    }
    found.sort_unstable();
    Ok(found)
}

/// The lines of a block, without their newlines.
pub fn lines(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', block).map(move |end| &block[std::mem::replace(&mut start, end + 1)..end])
}

/// Where a record lies in the chain and in time. Within a file, both only rise.
#[derive(Clone, Copy)]
pub struct Position {
    pub link: Link,
    pub time: Timestamp,
}

impl Position {
    fn of(line: &[u8]) -> Option<Self> {
        Line::parse(line).map(|line| Self { link: line.link, time: line.time })
    }
}

/// A file as it was when it was opened.
pub struct Segment {
    file: File,
    /// The end of the last whole line.
    pub len: u64,
    /// Bytes follow that line.
    pub is_torn: bool,
}

impl Segment {
    /// None if the file is gone, as retention may arrange at any time.
    pub fn open(dir: &Path, first_seq: u64) -> io::Result<Option<Self>> {
        let file = match File::open(path(dir, first_seq)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let size = file.metadata()?.len();
        let mut len = size;
        let mut buffer = [0; PROBE];
        while len > 0 {
            let start = len.saturating_sub(PROBE as u64);
            let read = file.read_at(&mut buffer[..(len - start) as usize], start)?;
            if let Some(newline) = memchr::memrchr(b'\n', &buffer[..read]) {
                len = start + newline as u64 + 1;
                break;
            }
            len = start;
        }
        Ok(Some(Self { file, len, is_torn: len < size }))
    }

    /// Visits the blocks of `range`, which must end with a line, oldest first.
    pub fn forward<T>(
        &self,
        range: Range<u64>,
        visit: impl FnMut(&[u8]) -> ControlFlow<T>,
    ) -> io::Result<ControlFlow<T>> {
        self.blocks(range, BLOCK, Direction::Forward, visit)
    }

    /// Visits the blocks of `range`, newest first.
    pub fn backward<T>(
        &self,
        range: Range<u64>,
        visit: impl FnMut(&[u8]) -> ControlFlow<T>,
    ) -> io::Result<ControlFlow<T>> {
        self.blocks(range, BLOCK, Direction::Backward, visit)
    }

    fn blocks<T>(
        &self,
        mut range: Range<u64>,
        mut size: usize,
        direction: Direction,
        mut visit: impl FnMut(&[u8]) -> ControlFlow<T>,
    ) -> io::Result<ControlFlow<T>> {
        let mut buffer = Vec::new();
        while !range.is_empty() {
            let left = range.end - range.start;
            let len = left.min(size as u64);
            buffer.resize(len as usize, 0);
            let offset = if direction == Direction::Forward { range.start } else { range.end - len };
            self.file.read_exact_at(&mut buffer, offset)?;
            let block = match direction {
                _ if len == left => &buffer[..],
                Direction::Forward => &buffer[..memchr::memrchr(b'\n', &buffer).map_or(0, |at| at + 1)],
                Direction::Backward => &buffer[memchr::memchr(b'\n', &buffer).map_or(buffer.len(), |at| at + 1)..],
            };
            if block.is_empty() {
                // One line is longer than the buffer.
                size = size.saturating_mul(2);
                continue;
            }
            if let ControlFlow::Break(found) = visit(block) {
                return Ok(ControlFlow::Break(found));
            }
            match direction {
                Direction::Forward => range.start += block.len() as u64,
                Direction::Backward => range.end -= block.len() as u64,
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The last readable record.
    pub fn last(&self) -> io::Result<Option<Position>> {
        let found = self.blocks(0..self.len, PROBE, Direction::Backward, |block| {
            lines(block).filter_map(Position::of).last().map_or(ControlFlow::Continue(()), ControlFlow::Break)
        })?;
        Ok(found.break_value())
    }

    /// The first readable record that starts at or after `offset`, and the bytes of its line.
    pub fn first_from(&self, offset: u64) -> io::Result<Option<(Position, Range<u64>)>> {
        // Starting a byte early makes the first piece the rest of the line before, even where that is nothing.
        let mut end = offset.saturating_sub(1);
        let found = self.blocks(end..self.len, PROBE, Direction::Forward, |block| {
            for line in lines(block) {
                let start = end;
                end += line.len() as u64 + 1;
                if let Some(position) = Position::of(line).filter(|_| start >= offset) {
                    return ControlFlow::Break((position, start..end));
                }
            }
            ControlFlow::Continue(())
        })?;
        Ok(found.break_value())
    }

    /// The offset that parts the records for which `is_early` holds from the later ones.
    pub fn partition(&self, is_early: impl Fn(&Position) -> bool) -> io::Result<u64> {
        if self.last()?.is_some_and(|last| is_early(&last)) {
            return Ok(self.len);
        }
        let (mut low, mut high) = (0, self.len);
        // Most files lie wholly on one side, so the first look is at the first record.
        let mut probe = 0;
        while low < high {
            match self.first_from(probe)? {
                Some((position, line)) if is_early(&position) => low = line.end,
                _ => high = probe,
            }
            probe = low.midpoint(high);
        }
        Ok(low)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forward,
    Backward,
}
