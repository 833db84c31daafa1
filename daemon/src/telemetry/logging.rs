//! The log goes to the journal under systemd, with its key-values as fields, and otherwise to standard error.
//!
//! A thread of its own writes it, so that a reader who has stopped costs lines and never holds up a request.

use crate::config::LogLevel;
use log::kv::{Key, Value, VisitSource};
use log::{Level, LevelFilter, Log, Metadata, Record};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{io::Write, sync::OnceLock, time::Duration};
use systemd_journal_logger::{JournalLog, connected_to_journal};

const MAX_QUEUED: usize = 4096;
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

/// From the command line or the environment.
static OVERRIDE: OnceLock<Option<LogLevel>> = OnceLock::new();
static DROPPED: AtomicU64 = AtomicU64::new(0);

struct Logger {
    queue: OnceLock<SyncSender<Message>>,
}

enum Message {
    Entry(Entry),
    /// Dropped when all before it is written.
    Flush(mpsc::Sender<()>),
}

struct Entry {
    level: Level,
    text: String,
    fields: Vec<(String, String)>,
}

pub fn install(level: Option<LogLevel>) {
    OVERRIDE.get_or_init(|| level);
    if log::set_boxed_logger(Box::new(Logger { queue: OnceLock::new() })).is_ok() {
        set_level(LogLevel::Info);
    }
}

pub fn set_level(configured: LogLevel) {
    log::set_max_level(match OVERRIDE.get().copied().flatten().unwrap_or(configured) {
        LogLevel::Error => LevelFilter::Error,
        LogLevel::Warn => LevelFilter::Warn,
        LogLevel::Info => LevelFilter::Info,
        LogLevel::Debug => LevelFilter::Debug,
    });
}

/// Lines that did not fit in the queue.
pub fn dropped() -> u64 {
    DROPPED.load(Relaxed)
}

impl Log for Logger {
    /// Libraries may log what they carry, and that can be a token.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("toolgate")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let mut entry = Entry { level: record.level(), text: record.args().to_string(), fields: Vec::new() };
        let _ = record.key_values().visit(&mut entry);
        // Not at the start: the daemon takes systemd's sockets while it still has one thread.
        let queue = self.queue.get_or_init(|| {
            let (queue, messages) = mpsc::sync_channel(MAX_QUEUED);
            let _ = std::thread::Builder::new().name("log".into()).spawn(|| write_all(messages));
            queue
        });
        if queue.try_send(Message::Entry(entry)).is_err() {
            DROPPED.fetch_add(1, Relaxed);
        }
    }

    fn flush(&self) {
        let (done, wait) = mpsc::channel();
        if self.queue.get().is_some_and(|queue| queue.try_send(Message::Flush(done)).is_ok()) {
            let _ = wait.recv_timeout(FLUSH_PATIENCE);
        }
    }
}

fn write_all(messages: Receiver<Message>) {
    let journal = connected_to_journal().then(JournalLog::new).and_then(Result::ok);
    let mut reported = 0;
    for message in messages {
        let missed = dropped() - reported;
        if missed > 0 {
            reported += missed;
            let text = format!("{missed} lines were left out of this log, because its reader was too slow");
            Entry { level: Level::Warn, text, fields: Vec::new() }.write(journal.as_ref());
        }
        match message {
            Message::Entry(entry) => entry.write(journal.as_ref()),
            Message::Flush(done) => drop(done),
        }
    }
}

impl Entry {
    fn write(&self, journal: Option<&JournalLog>) {
        let Self { level, text, fields } = self;
        if let Some(journal) = journal {
            let fields: Vec<_> = fields.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
            let mut record = Record::builder();
            let record = record.level(*level).target("toolgated");
            return journal.log(&record.key_values(&fields.as_slice()).args(format_args!("{text}")).build());
        }
        let line = format!("toolgated: {}: {text}", level.as_str().to_lowercase());
        let line = fields.iter().fold(line, |line, (key, value)| format!("{line} {key}={value:?}"));
        let _ = std::io::stderr().write_all(one_line(&line).as_bytes());
    }
}

impl<'a> VisitSource<'a> for Entry {
    fn visit_pair(&mut self, key: Key<'a>, value: Value<'a>) -> Result<(), log::kv::Error> {
        self.fields.push((key.to_string(), value.to_string()));
        Ok(())
    }
}

/// Text from agents can neither start a line of its own nor steer a terminal.
fn one_line(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(escape).chain(["\n".into()]).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_stay_text() {
        assert_eq!(super::one_line("a\nb\x1b[2J é"), "a\\nb\\u{1b}[2J é\n");
    }
}
