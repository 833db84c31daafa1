//! The files of the trail, as the writer changes them: repair, append, rotate and retire.

use super::anchor::{Anchor, Ending};
use super::line::{self, Encoder, Link};
use super::queue::{BATCH_BYTES, Batch};
use super::recovery::Recovered;
use super::segment::{self, Segment};
use crate::config::audit::{Config, DAY};
use anyhow::{Context, bail};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub struct Trail {
    dir: PathBuf,
    _lock: File,
    anchor: Anchor,
    head: Link,
    active: Active,
    is_unsynced: bool,
    encoder: Encoder,
    lines: Vec<u8>,
}

/// The newest file.
struct Active {
    file: File,
    first_seq: u64,
    len: u64,
    /// The times of its first and last record, in milliseconds.
    span: Option<(i64, i64)>,
}

impl Trail {
    pub fn open(dir: &Path) -> anyhow::Result<(Self, Recovered)> {
        let cannot = || format!("cannot open the audit trail in {}", dir.display());
        if let Some(parent) = dir.parent() {
            fs::create_dir_all(parent).with_context(cannot)?;
        }
        let lock = append_to(dir, &dir.join("lock")).with_context(cannot)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(
                "another toolgated is already running on this state ({} is locked): stop it, or set another state_dir",
                dir.display()
            ),
            locked => locked.with_context(cannot)?,
        }
        Self::recover(dir, lock).with_context(cannot)
    }

    fn recover(dir: &Path, lock: File) -> io::Result<(Self, Recovered)> {
        let anchor = Anchor::load(dir)?;
        let mut recovered = if anchor.ending == Ending::Clean { Recovered::default() } else { Recovered::read(dir)? };
        let losses = &mut recovered.gaps;
        if anchor.ending == Ending::NotYet {
            losses
                .push(line::gap(0, "the daemon did not stop cleanly, so records of what was under way may be missing"));
        }
        if anchor.unwritten > 0 {
            losses.push(line::gap(anchor.unwritten, "the daemon ended while the trail could not be written"));
        }

        let files = segment::list(dir)?;
        let mut head = anchor.retired;
        for &first_seq in files.iter().rev() {
            if let Some(last) = last_link(dir, first_seq)? {
                head = last;
                break;
            }
        }
        let first_seq = files.last().copied().unwrap_or(head.seq.saturating_add(1));
        // If the file before an empty one has lost records, their numbers are not used again.
        head.seq = head.seq.max(first_seq.saturating_sub(1));

        let mut active = Active::open(dir, first_seq)?;
        if let Some(segment) = Segment::open(dir, first_seq)? {
            if segment.is_torn {
                active.file.set_len(segment.len)?;
                active.len = segment.len;
                log::warn!("removed a torn last line from the audit file {}", segment::name(first_seq));
                losses.push(line::gap(1, "a torn last line was removed at start"));
            }
            let ends = segment.first_from(0)?.zip(segment.last()?);
            active.span = ends.map(|((first, _), last)| (first.time.as_millisecond(), last.time.as_millisecond()));
        }
        let anchor = Anchor { ending: Ending::NotYet, ..anchor };
        anchor.save(dir)?;
        let (dir, encoder) = (dir.into(), Encoder::default());
        Ok((Self { dir, _lock: lock, anchor, head, active, is_unsynced: false, encoder, lines: Vec::new() }, recovered))
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn head(&self) -> Link {
        self.head
    }

    pub fn is_unsynced(&self) -> bool {
        self.is_unsynced
    }

    /// Writes the batch. After a failure, the file ends with a whole record and the batch holds the rest.
    pub fn append(&mut self, batch: &mut Batch, config: &Config) -> io::Result<()> {
        while let Some(first) = batch.entries.front().map(|entry| entry.millisecond) {
            // A clock that was set back begins a new file, so that each file can be searched by time.
            let is_out_of_order = self.active.span.is_some_and(|(_, last)| first < last);
            if self.active.len >= config.rotation_size() || is_out_of_order || self.active.was_disturbed()? {
                self.rotate()?;
                self.retire(config);
            }

            let room = config.rotation_size().saturating_sub(self.active.len).min(BATCH_BYTES as u64) as usize;
            let (mut head, mut last, mut count) = (self.head, first, 0);
            self.lines.clear();
            self.lines.shrink_to(2 * BATCH_BYTES);
            for entry in &batch.entries {
                if count > 0 && (self.lines.len() >= room || entry.millisecond < last) {
                    break;
                }
                head = self.encoder.append(&mut self.lines, &head, entry.millisecond, &batch.json[entry.json.clone()]);
                (last, count) = (entry.millisecond, count + 1);
            }

            if let Err(error) = self.active.file.write_all(&self.lines) {
                self.active.file.set_len(self.active.len)?;
                return Err(error);
            }
            self.active.len += self.lines.len() as u64;
            self.active.span = Some((self.active.span.map_or(first, |(began, _)| began), last));
            self.head = head;
            self.is_unsynced = true;
            batch.entries.drain(..count);
        }
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if self.is_unsynced {
            self.active.file.sync_data()?;
            self.is_unsynced = false;
        }
        Ok(())
    }

    fn rotate(&mut self) -> io::Result<()> {
        self.sync()?;
        self.active = Active::open(&self.dir, self.head.seq.saturating_add(1))?;
        Ok(())
    }

    /// Applies retention. A quiet daemon's file is closed after a day, or its records would never come of age.
    pub fn expire(&mut self, config: &Config) {
        let now = jiff::Timestamp::now().as_millisecond();
        let limit = config.max_age.min(DAY).as_millis() as i64;
        if self.active.span.is_some_and(|(first, _)| now - first >= limit)
            && let Err(error) = self.rotate()
        {
            log::warn!("cannot begin a new audit file: {error}");
        }
        self.retire(config);
    }

    fn retire(&mut self, config: &Config) {
        if let Err(error) = self.remove_oldest(config) {
            log::warn!("cannot remove old audit files: {error}");
        }
    }

    fn remove_oldest(&mut self, config: &Config) -> io::Result<()> {
        let mut closed = Vec::new();
        for first_seq in segment::list(&self.dir)?.into_iter().filter(|&seq| seq < self.active.first_seq) {
            closed.push((first_seq, fs::metadata(segment::path(&self.dir, first_seq))?));
        }
        // The newest file counts as full, which it will be before this runs again.
        let mut total = closed.iter().map(|(_, file)| file.len()).sum::<u64>() + config.rotation_size();
        for (first_seq, file) in closed {
            let is_old = file.modified()?.elapsed().is_ok_and(|age| age >= config.max_age);
            if !is_old && total <= config.max_size.as_u64() {
                break;
            }
            // The anchor moves first: a crash in between leaves a file too many, which is no sign of tampering.
            if let Some(retired) = last_link(&self.dir, first_seq)?.filter(|last| last.seq > self.anchor.retired.seq) {
                self.save(Anchor { retired, ..self.anchor })?;
                log::info!(audit_retired_seq = retired.seq; "audit records up to {} were retired", retired.seq);
            }
            fs::remove_file(segment::path(&self.dir, first_seq))?;
            total -= file.len();
        }
        Ok(())
    }

    /// Keeps the count of records that wait for space where the next start will find it.
    pub fn note_unwritten(&mut self, unwritten: u64) {
        if unwritten != self.anchor.unwritten {
            // The writer is already reporting this disk, and tries again in a second.
            let _ = self.save(Anchor { unwritten, ..self.anchor });
        }
    }

    pub fn note_ending(&mut self, ending: Ending) {
        // If this fails, the next start says that records may be missing.
        let _ = self.save(Anchor { ending, ..self.anchor });
    }

    fn save(&mut self, anchor: Anchor) -> io::Result<()> {
        anchor.save(&self.dir)?;
        self.anchor = anchor;
        Ok(())
    }
}

impl Active {
    fn open(dir: &Path, first_seq: u64) -> io::Result<Self> {
        let file = append_to(dir, &segment::path(dir, first_seq))?;
        File::open(dir)?.sync_all()?;
        Ok(Self { len: file.metadata()?.len(), file, first_seq, span: None })
    }

    /// Someone else deleted, replaced or cut the file. Records added to it now could be lost, or hide that.
    fn was_disturbed(&self) -> io::Result<bool> {
        let file = self.file.metadata()?;
        Ok(file.nlink() == 0 || file.len() != self.len)
    }
}

fn append_to(dir: &Path, path: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    File::options().append(true).create(true).mode(0o600).open(path)
}

fn last_link(dir: &Path, first_seq: u64) -> io::Result<Option<Link>> {
    let Some(segment) = Segment::open(dir, first_seq)? else { return Ok(None) };
    Ok(segment.last()?.map(|last| last.link))
}
