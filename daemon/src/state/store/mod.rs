//! Versioned JSON values on disk. Only this module and its `disk` use sled.
//!
//! sled may open a damaged store as an empty or older one, and may keep part of a write that it reported as failed.
//! So a small file beside it, the seal, holds a checksum of all acknowledged values, and writing the seal is what
//! commits a batch. A store that is one batch ahead of its seal is rolled back. Any other mismatch is damage.

mod disk;
mod format;
#[cfg(test)]
mod tests;

#[cfg(test)]
pub use format::FORMAT_1;
pub use format::{Stored, parse_exactly, written_by_newer};

use anyhow::{Context, anyhow, bail};
use aws_lc_rs::digest;
use disk::Disk;
use format::{NEWEST, Versioned};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io::{self, ErrorKind, Read},
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt},
    panic,
    path::{Path, PathBuf},
};

/// Each value has its own format, so that a store that uses nothing new still opens in the first release.
const SEAL_FORMAT: u32 = 1;
/// The seal is overwritten in place within one sector, which is atomic and needs no free space.
const SEAL_BYTES: usize = 256;
/// Holds what the last batch replaced. The checksum leaves it out.
const UNDO: &str = "undo";

pub struct Store {
    dir: PathBuf,
    seal_path: PathBuf,
    /// Locked for as long as the daemon runs.
    seal_file: File,
    seal: Seal,
    /// Closed after a failed write, since sled does not recover by itself.
    disk: Option<Disk>,
}

pub struct Prepared {
    batch: Batch,
    undo: Batch,
    seal: Seal,
}

impl Store {
    pub fn open(state_dir: &Path) -> anyhow::Result<Self> {
        let (dir, seal_path) = (state_dir.join("store"), state_dir.join("store.seal"));
        let seal_file = lock(&seal_path)?;
        let mut text = Vec::new();
        (&seal_file).take(SEAL_BYTES as u64).read_to_end(&mut text)?;
        let mut store = Self { dir, seal_path, seal_file, seal: Seal::default(), disk: None };

        if text.is_empty() && !store.dir.exists() {
            store.write_seal(store.seal).with_context(|| format!("cannot write {}", store.seal_path.display()))?;
        } else {
            let sealed: Versioned<&RawValue> =
                serde_json::from_slice(&text).map_err(|_| store.damaged("its seal is missing or unreadable"))?;
            if sealed.v > NEWEST {
                bail!(
                    "the store in {} has format {}, and this version reads up to format {NEWEST}. \
                     Install the newer Toolgate again, or restore a backup from before the upgrade",
                    store.dir.display(),
                    sealed.v
                );
            }
            store.seal =
                serde_json::from_str(sealed.value.get()).map_err(|_| store.damaged("its seal is unreadable"))?;
        }

        let private = DirBuilder::new().recursive(true).mode(0o700).create(&store.dir);
        private
            .and_then(|()| fs::set_permissions(&store.dir, Permissions::from_mode(0o700)))
            .and_then(|()| File::open(state_dir)?.sync_all())
            .with_context(|| format!("cannot make {} a private directory", store.dir.display()))?;
        store.disk()?;
        Ok(store)
    }

    /// How many batches were ever committed.
    pub fn revision(&self) -> u64 {
        self.seal.revision
    }

    /// Visits the values whose key starts with `prefix`, in key order.
    pub fn scan(
        &mut self,
        prefix: &str,
        mut visit: impl FnMut(&str, Stored) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        for entry in self.disk()?.scan(prefix.as_bytes()) {
            let (key, value) = entry?;
            let key = str::from_utf8(&key)?;
            if key != UNDO {
                visit(key, Stored(&value)).with_context(|| format!("cannot read {key:?} in {}", self.dir.display()))?;
            }
        }
        Ok(())
    }

    /// Fails where the commit would, as far as that can be known without writing.
    pub fn prepare(&mut self, batch: Batch) -> anyhow::Result<Prepared> {
        let disk = self.disk()?;
        let mut seal = Seal { revision: self.seal.revision + 1, ..self.seal };
        let undo = serde_json::to_string(&batch.inverse(&disk, &mut seal.checksum)?)?;
        let undo = Batch([(UNDO.into(), Some(undo))].into());
        disk::check_space(&self.dir, undo.size() + batch.size())?;
        Ok(Prepared { batch, undo, seal })
    }

    /// Writes all of the batch, durably, or none of it.
    pub fn commit(&mut self, Prepared { batch, undo, seal }: Prepared) -> anyhow::Result<()> {
        let disk = self.disk()?;
        // The undo is first in sled's log, so that it is there if any part of the batch is.
        let written = disk.write(&undo).and_then(|()| disk.write(&batch)).and_then(|()| disk.sync());
        if let Err(error) = written.and_then(|()| self.write_seal(seal)) {
            self.disk = None;
            // The new seal may have reached the page cache even though syncing it failed.
            let _ = self.write_seal(self.seal);
            bail!("cannot write to {}: {error}", self.dir.display());
        }
        self.seal = seal;
        Ok(())
    }

    #[cfg(test)]
    pub fn write(&mut self, batch: Batch) -> anyhow::Result<()> {
        self.prepare(batch).and_then(|prepared| self.commit(prepared))
    }

    fn write_seal(&self, seal: Seal) -> io::Result<()> {
        let json = serde_json::to_string(&Versioned { v: SEAL_FORMAT, value: seal })?;
        self.seal_file.write_all_at(format!("{json:<0$}\n", SEAL_BYTES - 1).as_bytes(), 0)?;
        self.seal_file.sync_data()
    }

    fn disk(&mut self) -> anyhow::Result<Disk> {
        if let Some(disk) = &self.disk {
            return Ok(disk.clone());
        }
        // sled asserts on some kinds of damage.
        let recovered = panic::catch_unwind(panic::AssertUnwindSafe(|| self.recover()));
        match recovered.map_err(|_| self.damaged("its files cannot be parsed"))? {
            Ok(disk) => Ok(self.disk.insert(disk).clone()),
            Err(error) if [ErrorKind::InvalidData, ErrorKind::UnexpectedEof].contains(&error.kind()) => {
                Err(self.damaged(&error.to_string()))
            }
            Err(error) => bail!("cannot open the store in {}: {error}", self.dir.display()),
        }
    }

    /// Opens sled and brings it to exactly what the seal acknowledges.
    fn recover(&self) -> io::Result<Disk> {
        let disk = Disk::open(&self.dir)?;
        let mut checksum = Checksum::default();
        for entry in disk.scan(b"") {
            let (key, value) = entry?;
            if key != UNDO.as_bytes() {
                checksum.toggle(&key, &value);
            }
        }
        if checksum == self.seal.checksum {
            return Ok(disk);
        }

        let undo: Batch = disk.get(UNDO)?.and_then(|undo| serde_json::from_slice(&undo).ok()).unwrap_or_default();
        undo.inverse(&disk, &mut checksum)?;
        if checksum != self.seal.checksum {
            let cause = format!("it does not hold what was saved as revision {}", self.seal.revision);
            return Err(io::Error::new(ErrorKind::InvalidData, cause));
        }
        disk.write(&undo)?;
        disk.sync()?;
        Ok(disk)
    }

    fn damaged(&self, cause: &str) -> anyhow::Error {
        let (dir, seal) = (self.dir.display(), self.seal_path.display());
        anyhow!(
            "the store in {dir} is damaged: {cause}. Restore {dir} and {seal} together from one backup. \
             With no backup, move both away to start with no rules or agents, \
             then load exported rules with `toolgatectl apply`"
        )
    }
}

fn lock(path: &Path) -> anyhow::Result<File> {
    let file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path);
    let file = file.with_context(|| format!("cannot open {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!(
            "another toolgated is already running on this state ({} is locked). Stop it, or set another state_dir",
            path.display()
        ),
        Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
    }
}

/// New values by key. `None` removes the key.
#[derive(Default, Serialize, Deserialize)]
pub struct Batch(BTreeMap<String, Option<String>>);

impl Batch {
    /// Returns the stored size.
    pub fn put(&mut self, key: String, value: &impl Serialize) -> serde_json::Result<usize> {
        let json = format::encode(&key, value)?;
        let size = json.len();
        self.0.insert(key, Some(json));
        Ok(size)
    }

    pub fn remove(&mut self, key: String) {
        self.0.insert(key, None);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn size(&self) -> usize {
        self.0.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, String::len)).sum()
    }

    /// The batch that would undo this one. Moves `checksum` on to what it is once this one is applied.
    fn inverse(&self, disk: &Disk, checksum: &mut Checksum) -> io::Result<Self> {
        let mut inverse = Self::default();
        for (key, new) in &self.0 {
            let old = disk.get(key)?;
            for value in old.as_deref().into_iter().chain(new.as_deref().map(str::as_bytes)) {
                checksum.toggle(key.as_bytes(), value);
            }
            inverse.0.insert(key.clone(), old.map(|old| String::from_utf8_lossy(&old).into()));
        }
        Ok(inverse)
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Seal {
    revision: u64,
    checksum: Checksum,
}

/// The XOR of every entry's SHA-256, so that a batch updates it without reading the other entries.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Checksum(#[serde(with = "hex")] [u8; 32]);

impl Checksum {
    /// Adds an entry, or takes out one that was added.
    fn toggle(&mut self, key: &[u8], value: &[u8]) {
        let mut hash = digest::Context::new(&digest::SHA256);
        [key, b"\0", value].iter().for_each(|part| hash.update(part));
        self.0.iter_mut().zip(hash.finish().as_ref()).for_each(|(sum, byte)| *sum ^= byte);
    }
}
