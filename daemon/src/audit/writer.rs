//! The thread that writes: when to append, sync, prune, retry and tell the journal.

use super::line::Link;
use super::queue::{Batch, Queue, Waiter, Work};
use super::{Config, trail::Trail};
use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How long written records may stay unsynced, and how often a failed write is tried again.
const SYNC_EVERY: Duration = Duration::from_secs(1);
/// How often old files are looked for and the chain's head goes to the journal.
const UPKEEP_EVERY: Duration = Duration::from_secs(60);

struct Writer {
    trail: Trail,
    queue: Arc<Queue>,
    /// What was taken from the queue. After a failure it waits here for space.
    batch: Batch,
    is_stuck: bool,
    next_sync: Instant,
    next_upkeep: Instant,
    announced: Link,
}

pub fn spawn(trail: Trail, queue: Arc<Queue>) -> io::Result<JoinHandle<()>> {
    let now = Instant::now();
    let batch = Batch::default();
    let writer =
        Writer { trail, queue, batch, is_stuck: false, next_sync: now, next_upkeep: now, announced: Link::START };
    std::thread::Builder::new().name("audit".into()).spawn(|| writer.run())
}

impl Writer {
    fn run(mut self) {
        loop {
            let is_busy = self.is_stuck || self.trail.is_unsynced();
            let deadline = if is_busy { self.next_sync } else { self.next_upkeep };
            let work = self.queue.next_work(deadline, self.is_stuck);
            let failure = self.write(&work).err().map(cannot_write);
            self.report(failure, work.closed.is_some());
            for waiter in work.waiters {
                match waiter {
                    Waiter::Readable(sender) => drop(sender.send(self.trail.head())),
                    Waiter::Durable(json, sender) => {
                        let written = self.queue.failure().map_or_else(|| self.write_now(&json, &work.config), Err);
                        drop(sender.send(written));
                    }
                }
            }
            if let Some(ending) = work.closed {
                return self.trail.note_ending(ending);
            }
        }
    }

    fn write_now(&mut self, json: &[u8], config: &Config) -> Result<(), String> {
        let mut batch = Batch::default();
        // Its time is that of the exchange, so that times go on rising with `seq`.
        batch.push_at(json, self.queue.take(&mut self.batch));
        let written = self.trail.append(&mut self.batch, config).and_then(|()| self.trail.append(&mut batch, config));
        if let Err(failure) = written.and_then(|()| self.trail.sync()).map_err(cannot_write) {
            self.report(Some(failure.clone()).filter(|_| !self.batch.entries.is_empty()), false);
            return Err(failure);
        }
        self.queue.count_written();
        self.announce_head();
        Ok(())
    }

    fn write(&mut self, work: &Work) -> io::Result<()> {
        let now = Instant::now();
        let is_last = work.closed.is_some();
        let upkeep_is_due = now >= self.next_upkeep || work.reconfigured;
        let sync_is_due = now >= self.next_sync || is_last || upkeep_is_due;
        if sync_is_due {
            self.next_sync = now + SYNC_EVERY;
        }
        if upkeep_is_due {
            self.next_upkeep = now + UPKEEP_EVERY.min(work.config.max_age).max(SYNC_EVERY);
            self.trail.expire(&work.config);
        }
        self.trail.append(&mut self.batch, &work.config)?;
        self.queue.take(&mut self.batch);
        self.trail.append(&mut self.batch, &work.config)?;
        if sync_is_due {
            self.trail.sync()?;
        }
        if is_last || upkeep_is_due {
            self.announce_head();
        }
        Ok(())
    }

    /// The journal is out of the daemon's reach, so a head that it holds shows a cut or rewritten tail.
    fn announce_head(&mut self) {
        let head = self.trail.head();
        if std::mem::replace(&mut self.announced, head) != head {
            let hash = head.hash_text();
            log::info!(audit_seq = head.seq, audit_hash = hash.as_str(); "audit head is record {} with hash {hash}", head.seq);
        }
    }

    fn report(&mut self, failure: Option<String>, is_last: bool) {
        self.is_stuck = failure.is_some();
        let unwritten = if self.is_stuck { self.batch.unwritten() + self.queue.unwritten() } else { 0 };
        self.trail.note_unwritten(unwritten);
        if self.queue.report(failure.clone()) {
            match failure {
                Some(failure) => log::error!("{failure} (in {})", self.trail.dir().display()),
                None => log::info!("the audit trail is being written again"),
            }
        }
        if is_last && unwritten > 0 {
            log::error!(lost = unwritten; "{unwritten} audit records could not be written before the stop");
        }
    }
}

fn cannot_write(error: io::Error) -> String {
    format!("the audit trail cannot be written: {error}")
}
