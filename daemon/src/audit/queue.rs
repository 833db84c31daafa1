//! The bounded queue between those who record and the writer.
//!
//! It holds events as JSON, back to back in one buffer, and wakes the writer once for a batch.

use super::anchor::Ending;
use super::line::{self, Link};
use super::{Config, OnFull, Totals};
use parking_lot::{Condvar, Mutex};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use toolgate_api::Event;

/// How long a record may wait for others to share its write.
const LINGER: Duration = Duration::from_millis(50);
/// A batch of this size is written without lingering, and a buffer shrinks back to it.
pub const BATCH_BYTES: usize = 256 * 1024;

pub struct Queue {
    state: Mutex<State>,
    wake: Condvar,
    /// Copies of what `state` says, for the paths that take no lock.
    refuses: AtomicBool,
    keeps_arguments: AtomicBool,
}

#[derive(Default)]
struct State {
    config: Config,
    batch: Batch,
    waiters: Vec<Waiter>,
    /// Records that did not fit and have no gap record yet.
    dropped: u64,
    failure: Option<String>,
    totals: Totals,
    reconfigured: bool,
    closed: Option<Ending>,
}

#[derive(Default)]
pub struct Batch {
    pub json: Vec<u8>,
    pub entries: VecDeque<Entry>,
    /// How many records the last entry stands for, if it is a gap.
    lost: u64,
}

pub struct Entry {
    pub millisecond: i64,
    pub json: Range<usize>,
}

/// Someone to tell when all that was queued before has been written.
pub enum Waiter {
    Readable(std::sync::mpsc::Sender<Link>),
    /// With a record of its own, which is written and synced after the others, or else never.
    Durable(Vec<u8>, std::sync::mpsc::Sender<Result<(), String>>),
}

/// What the writer is to do next, beside writing its batch.
pub struct Work {
    pub config: Config,
    pub waiters: Vec<Waiter>,
    pub reconfigured: bool,
    pub closed: Option<Ending>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    /// It may have had an effect.
    Ran,
    /// A client that retries makes any number of these.
    Refused,
}

impl Queue {
    pub fn new(config: &Config) -> Self {
        Self {
            state: Mutex::new(State { config: config.clone(), ..State::default() }),
            wake: Condvar::new(),
            refuses: AtomicBool::new(false),
            keeps_arguments: AtomicBool::new(config.arguments),
        }
    }

    pub fn push(&self, event: &Event, priority: Priority) {
        thread_local!(static JSON: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        JSON.with_borrow_mut(|json| {
            // An event has only string keys, so it always serializes.
            let _ = serde_json::to_writer(&mut *json, event);
            self.push_json(json, priority);
            json.clear();
            json.shrink_to(4096);
        });
    }

    fn push_json(&self, json: &[u8], priority: Priority) {
        let mut state = self.state.lock();
        let before = state.batch.json.len();
        let size = state.config.queue_size.as_u64();
        if before as u64 >= if priority == Priority::Ran { size } else { size / 2 } {
            state.dropped += 1;
            state.totals.lost += 1;
            return;
        }
        state.batch.push(json);
        state.totals.accepted += 1;
        let hurry = state.hurry_at();
        if before == 0 || (before < hurry && state.batch.json.len() >= hurry) {
            self.wake.notify_one();
        }
        if state.is_backlogged() {
            self.publish(&state);
        }
    }

    pub fn wait(&self, waiter: Waiter) {
        self.tell_writer(|state| {
            if state.closed.is_none() {
                state.waiters.push(waiter);
            }
        });
    }

    pub fn configure(&self, config: &Config) {
        self.tell_writer(|state| {
            state.config = config.clone();
            state.reconfigured = true;
        });
    }

    pub fn close(&self, ending: Ending) {
        self.tell_writer(|state| _ = state.closed.get_or_insert(ending));
    }

    fn tell_writer(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        self.publish(&state);
        self.wake.notify_one();
    }

    /// Sleeps until there is work, or until `deadline`. A writer that `is_stuck` is not woken by more records.
    pub fn next_work(&self, deadline: Instant, is_stuck: bool) -> Work {
        let mut state = self.state.lock();
        self.wake.wait_while_until(
            &mut state,
            |state| !state.is_urgent() && (is_stuck || state.batch.entries.is_empty()),
            deadline,
        );
        if !is_stuck && !state.batch.entries.is_empty() {
            let lingers = |state: &mut State| !state.is_urgent() && state.batch.json.len() < state.hurry_at();
            self.wake.wait_while_for(&mut state, lingers, LINGER);
        }
        Work {
            config: state.config.clone(),
            waiters: std::mem::take(&mut state.waiters),
            reconfigured: std::mem::take(&mut state.reconfigured),
            closed: state.closed,
        }
    }

    /// Exchanges a written batch for all that is queued, followed by a gap record for all that did not fit.
    /// Returns the time of the exchange.
    pub fn take(&self, batch: &mut Batch) -> i64 {
        batch.json.clear();
        batch.lost = 0;
        batch.json.shrink_to(2 * BATCH_BYTES);
        batch.entries.shrink_to(4096);
        let mut state = self.state.lock();
        std::mem::swap(&mut state.batch, batch);
        let dropped = std::mem::take(&mut state.dropped);
        if dropped > 0 {
            let gap = line::gap(dropped, "the disk was full or too slow, and the queue overflowed");
            batch.push(&serde_json::to_vec(&gap).unwrap_or_default());
            batch.lost = dropped;
        }
        self.publish(&state);
        let now = jiff::Timestamp::now().as_millisecond();
        drop(state);
        if dropped > 0 {
            log::error!(lost = dropped; "{dropped} audit records were lost: the queue overflowed");
        }
        now
    }

    pub fn count_written(&self) {
        self.state.lock().totals.accepted += 1;
    }

    /// Sets or clears the writer's failure, and says whether that is news.
    pub fn report(&self, failure: Option<String>) -> bool {
        let mut state = self.state.lock();
        let is_news = state.failure != failure;
        state.failure = failure;
        self.publish(&state);
        is_news
    }

    fn publish(&self, state: &State) {
        let troubled = state.failure.is_some() || state.is_backlogged();
        self.refuses.store(troubled && state.config.on_full == OnFull::Refuse, Relaxed);
        self.keeps_arguments.store(state.config.arguments, Relaxed);
    }

    pub fn refuses(&self) -> bool {
        self.refuses.load(Relaxed)
    }

    pub fn keeps_arguments(&self) -> bool {
        self.keeps_arguments.load(Relaxed)
    }

    pub fn failure(&self) -> Option<String> {
        self.state.lock().failure.clone()
    }

    pub fn trouble(&self) -> Option<String> {
        let state = self.state.lock();
        let backlog = || "the audit queue is full: the disk is too slow, or [audit] queue_size too small".into();
        state.failure.clone().or_else(|| state.is_backlogged().then(backlog))
    }

    /// The records that would be lost if the daemon ended now, the writer's own batch aside.
    pub fn unwritten(&self) -> u64 {
        let state = self.state.lock();
        state.batch.entries.len() as u64 + state.dropped
    }

    pub fn totals(&self) -> Totals {
        let state = self.state.lock();
        Totals { queued_bytes: state.batch.json.len(), ..state.totals }
    }
}

impl State {
    fn is_urgent(&self) -> bool {
        self.closed.is_some() || self.reconfigured || !self.waiters.is_empty()
    }

    fn hurry_at(&self) -> usize {
        (self.config.queue_size.as_u64() / 8).min(BATCH_BYTES as u64) as usize
    }

    /// Refusal begins at half, which leaves room for the records of the calls that are under way.
    fn is_backlogged(&self) -> bool {
        self.batch.json.len() as u64 >= self.config.queue_size.as_u64() / 2
    }
}

impl Batch {
    /// The records that it still holds or stands for.
    pub fn unwritten(&self) -> u64 {
        (self.entries.len() as u64).checked_sub(1).map_or(0, |others| others + self.lost.max(1))
    }

    /// The clock is read under the queue's lock, so that times rise with `seq`.
    fn push(&mut self, json: &[u8]) {
        self.push_at(json, jiff::Timestamp::now().as_millisecond());
    }

    pub fn push_at(&mut self, json: &[u8], millisecond: i64) {
        let start = self.json.len();
        self.json.extend_from_slice(json);
        self.entries.push_back(Entry { millisecond, json: start..self.json.len() });
    }
}
