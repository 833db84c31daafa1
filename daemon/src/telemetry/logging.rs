//! The log goes to the journal under systemd, with its key-values as fields, and otherwise to standard error.

use crate::config::LogLevel;
use log::kv::{Key, Value, VisitSource};
use log::{LevelFilter, Log, Metadata, Record};
use std::{io::Write, sync::OnceLock};
use systemd_journal_logger::{JournalLog, connected_to_journal};

/// From the command line or the environment.
static OVERRIDE: OnceLock<Option<LogLevel>> = OnceLock::new();

struct Logger {
    journal: Option<JournalLog>,
}

pub fn install(level: Option<LogLevel>) {
    OVERRIDE.get_or_init(|| level);
    let journal = connected_to_journal().then(JournalLog::new).and_then(Result::ok);
    if log::set_boxed_logger(Box::new(Logger { journal })).is_ok() {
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

impl Log for Logger {
    /// Libraries may log what they carry, and that can be a token.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("toolgate")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        if let Some(journal) = &self.journal {
            return journal.log(record);
        }
        let mut line = Line(format!("toolgated: {}: {}", record.level().as_str().to_lowercase(), record.args()));
        let _ = record.key_values().visit(&mut line);
        let _ = std::io::stderr().write_all(one_line(&line.0).as_bytes());
    }

    fn flush(&self) {}
}

struct Line(String);

impl<'a> VisitSource<'a> for Line {
    fn visit_pair(&mut self, key: Key<'a>, value: Value<'a>) -> Result<(), log::kv::Error> {
        self.0 += &format!(" {key}={:?}", value.to_string());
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
