//! The file `anchor`: where the kept chain begins, which tells retention from deletion.
//!
//! It has a fixed size below one sector and is overwritten in place, so it can be saved on a full disk.

use super::line::Link;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

const NAME: &str = "anchor";
const VERSION: u32 = 1;
const SIZE: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Anchor {
    /// The last record that retention removed.
    pub retired: Link,
    /// Records that wait for disk space. If the daemon ends first, its next start records the gap.
    pub unwritten: u64,
    pub ending: Ending,
}

/// How the daemon's last run ended, if it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    Clean,
    /// Cleanly, with calls that their agents were still running.
    CallsOpen,
    NotYet,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    v: u32,
    retired_seq: u64,
    retired_hash: String,
    unwritten: u64,
    #[serde(default)]
    ending: Ending,
}

impl Anchor {
    /// A missing or damaged anchor vouches for nothing, so `verify` then reports what retention removed as missing.
    pub fn load(dir: &Path) -> io::Result<Self> {
        let bytes = match std::fs::read(dir.join(NAME)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        Ok(Self::parse(&bytes).unwrap_or(Self { retired: Link::START, unwritten: 0, ending: Ending::Clean }))
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let stored: Stored = serde_json::from_slice(bytes).ok()?;
        let hash = stored.retired_hash.as_bytes().try_into().ok()?;
        Some(Self {
            retired: Link { seq: stored.retired_seq, hash },
            unwritten: stored.unwritten,
            ending: stored.ending,
        })
    }

    pub fn save(&self, dir: &Path) -> io::Result<()> {
        let Self { retired, unwritten, ending } = *self;
        let stored =
            Stored { v: VERSION, retired_seq: retired.seq, retired_hash: retired.hash_text(), unwritten, ending };
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(dir.join(NAME))?;
        file.write_all_at(format!("{:SIZE$}\n", serde_json::to_string(&stored)?).as_bytes(), 0)?;
        file.sync_data()
    }
}
