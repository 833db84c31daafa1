//! The `[audit]` section.

use anyhow::ensure;
use bytesize::ByteSize;
use serde::Deserialize;
use std::time::Duration;

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Record arguments in full, beside their size and digest.
    pub arguments: bool,
    pub on_full: OnFull,
    /// A new file begins at this size, or at a quarter of `max_size` if that is less.
    pub file_size: ByteSize,
    pub max_size: ByteSize,
    #[serde(with = "humantime_serde")]
    pub max_age: Duration,
    /// How much may wait in memory for the disk.
    pub queue_size: ByteSize,
}

/// What to do while the disk or the queue is full.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFull {
    Refuse,
    Continue,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            arguments: false,
            on_full: OnFull::Refuse,
            file_size: ByteSize::mib(8),
            max_size: ByteSize::gib(1),
            max_age: 90 * DAY,
            queue_size: ByteSize::mib(16),
        }
    }
}

impl Config {
    /// Refuses values that would discard the trail as fast as it is written.
    pub fn check(&self) -> anyhow::Result<()> {
        let sizes = [("file_size", self.file_size), ("max_size", self.max_size), ("queue_size", self.queue_size)];
        for (key, size) in sizes {
            ensure!(
                size >= ByteSize::kib(4),
                "[audit] {key} is {size}: give at least 4 KiB, with a unit, as \"8 MiB\""
            );
        }
        ensure!(!self.max_age.is_zero(), "[audit] max_age is zero: give a time to keep records for, as \"90d\"");
        Ok(())
    }

    pub fn rotation_size(&self) -> u64 {
        self.file_size.as_u64().min(self.max_size.as_u64() / 4)
    }
}
