//! Versioned JSON values on disk. This is the only module that uses sled.
//!
//! sled may open a damaged store as an empty or older one, and may keep part of a write that it reported as failed.
//! So a small file beside it, the seal, holds a checksum of all acknowledged values, and writing the seal is what
//! commits a batch. A store that is one batch ahead of its seal is rolled back. Any other mismatch is damage.

use anyhow::{Context, anyhow, bail};
use aws_lc_rs::digest;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io::{self, Read},
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt},
    panic,
    path::{Path, PathBuf},
};

const FORMAT: u32 = 1;
const CACHE_BYTES: u64 = 8 << 20;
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
    db: Option<sled::Db>,
}

impl Store {
    pub fn open(state_dir: &Path) -> anyhow::Result<Self> {
        let (dir, seal_path) = (state_dir.join("store"), state_dir.join("store.seal"));
        let seal_file = lock(&seal_path)?;
        let mut text = Vec::new();
        (&seal_file).take(SEAL_BYTES as u64).read_to_end(&mut text)?;
        let mut store = Self { dir, seal_path, seal_file, seal: Seal::default(), db: None };

        if text.is_empty() && !store.dir.exists() {
            store.write_seal(store.seal).with_context(|| format!("cannot write {}", store.seal_path.display()))?;
        } else {
            let sealed: Versioned<&RawValue> =
                serde_json::from_slice(&text).map_err(|_| store.damaged("its seal is missing or unreadable"))?;
            if sealed.v > FORMAT {
                bail!(
                    "the store in {} has format {}, and this version reads format {FORMAT}. \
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
        store.db()?;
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
        for entry in self.db()?.scan_prefix(prefix) {
            let (key, value) = entry?;
            let key = str::from_utf8(&key)?;
            if key != UNDO {
                visit(key, Stored(&value)).with_context(|| format!("cannot read {key:?} in {}", self.dir.display()))?;
            }
        }
        Ok(())
    }

    /// Writes all of the batch, durably, or none of it.
    pub fn commit(&mut self, batch: Batch) -> anyhow::Result<()> {
        let db = self.db()?;
        match self.write(&db, batch) {
            Ok(seal) => self.seal = seal,
            Err(error) => {
                self.db = None;
                // The new seal may have reached the page cache even though syncing it failed.
                let _ = self.write_seal(self.seal);
                return Err(error.context(format!("cannot write to {}", self.dir.display())));
            }
        }
        Ok(())
    }

    fn write(&self, db: &sled::Db, batch: Batch) -> anyhow::Result<Seal> {
        let mut seal = Seal { revision: self.seal.revision + 1, ..self.seal };
        let undo = batch.inverse(db, &mut seal.checksum)?;
        // First in sled's log, so that it is there if any part of the batch is.
        db.insert(UNDO, serde_json::to_vec(&undo)?)?;
        self.apply(db, batch)?;
        self.write_seal(seal)?;
        Ok(seal)
    }

    fn apply(&self, db: &sled::Db, batch: Batch) -> anyhow::Result<()> {
        let mut writes = sled::Batch::default();
        for (key, value) in batch.0 {
            match value {
                Some(value) => writes.insert(key.as_str(), value.into_bytes()),
                None => writes.remove(key.as_str()),
            }
        }
        db.apply_batch(writes)?;
        db.flush()?;

        // sled's flush is sync_file_range, which does not survive a power cut. Large values have files of their own.
        let blobs = self.dir.join("blobs");
        let files = fs::read_dir(&blobs)?.flatten().map(|entry| entry.path());
        for path in files.chain([blobs.clone(), self.dir.join("db"), self.dir.clone()]) {
            match File::open(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {} // A blob that sled just collected.
                file => file?.sync_all()?,
            }
        }
        Ok(())
    }

    fn write_seal(&self, seal: Seal) -> io::Result<()> {
        let json = serde_json::to_string(&Versioned { v: FORMAT, value: seal })?;
        self.seal_file.write_all_at(format!("{json:<0$}\n", SEAL_BYTES - 1).as_bytes(), 0)?;
        self.seal_file.sync_data()
    }

    fn db(&mut self) -> anyhow::Result<sled::Db> {
        if let Some(db) = &self.db {
            return Ok(db.clone());
        }
        // sled asserts on some kinds of damage.
        let recovered = panic::catch_unwind(panic::AssertUnwindSafe(|| self.recover()));
        let db = recovered.map_err(|_| self.damaged("its files cannot be parsed"))??;
        Ok(self.db.insert(db).clone())
    }

    /// Opens sled and brings it to exactly what the seal acknowledges.
    fn recover(&self) -> anyhow::Result<sled::Db> {
        let unreadable = |error| match error {
            sled::Error::Io(error) if error.raw_os_error().is_some() => {
                anyhow!("cannot open the store in {}: {error}", self.dir.display())
            }
            error => self.damaged(&error.to_string()),
        };
        let db = sled::Config::new().path(&self.dir).cache_capacity(CACHE_BYTES).open().map_err(unreadable)?;
        let mut checksum = Checksum::default();
        for entry in db.iter() {
            let (key, value) = entry.map_err(unreadable)?;
            if key != UNDO {
                checksum.toggle(&key, &value);
            }
        }
        if checksum == self.seal.checksum {
            return Ok(db);
        }

        let undo = db.get(UNDO).map_err(unreadable)?.and_then(|undo| serde_json::from_slice::<Batch>(&undo).ok());
        match undo {
            Some(undo) if undo.inverse(&db, &mut checksum).is_ok() && checksum == self.seal.checksum => {
                self.apply(&db, undo).with_context(|| format!("cannot write to {}", self.dir.display()))?;
                Ok(db)
            }
            _ => Err(self.damaged(&format!("it does not hold what was saved as revision {}", self.seal.revision))),
        }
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
        let json = serde_json::to_string(&Versioned { v: FORMAT, value })?;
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

    /// The batch that would undo this one. Moves `checksum` on to what it is once this one is applied.
    fn inverse(&self, db: &sled::Db, checksum: &mut Checksum) -> anyhow::Result<Self> {
        let mut inverse = Self::default();
        for (key, new) in &self.0 {
            let old = db.get(key)?.map(|old| String::from_utf8(old.to_vec())).transpose()?;
            for value in old.iter().chain(new) {
                checksum.toggle(key.as_bytes(), value.as_bytes());
            }
            inverse.0.insert(key.clone(), old);
        }
        Ok(inverse)
    }
}

/// A value as it is on disk.
pub struct Stored<'a>(&'a [u8]);

impl Stored<'_> {
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        let Versioned::<&RawValue> { v, value } = serde_json::from_slice(self.0)?;
        if v > FORMAT {
            bail!("a newer Toolgate wrote it in format {v}. Install that version again");
        }
        Ok(serde_json::from_str(value.get())?)
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    v: u32,
    value: T,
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

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(entries: &[(&str, Option<u32>)]) -> Batch {
        let mut batch = Batch::default();
        for (key, value) in entries {
            match value {
                Some(value) => drop(batch.put(key.to_string(), value).unwrap()),
                None => batch.remove(key.to_string()),
            }
        }
        batch
    }

    fn contents(store: &mut Store) -> String {
        let mut found = Vec::new();
        let read = store.scan("", |key, value| {
            found.push(format!("{key}={}", value.parse::<u32>()?));
            Ok(())
        });
        read.map_or_else(|error| format!("{error:#}"), |()| found.join(" "))
    }

    #[test]
    fn a_batch_that_was_never_sealed_is_rolled_back() {
        let dir = tempfile::tempdir().unwrap();
        let mut store = Store::open(dir.path()).unwrap();
        store.commit(batch(&[("a", Some(1)), ("b", Some(2))])).unwrap();

        // The batch reaches sled and is flushed, and then the seal cannot be written.
        let writable = std::mem::replace(&mut store.seal_file, File::open(&store.seal_path).unwrap());
        assert!(store.commit(batch(&[("a", Some(9)), ("b", None), ("c", Some(3))])).is_err());
        store.seal_file = writable;

        assert_eq!(contents(&mut store), "a=1 b=2");
        store.commit(batch(&[("d", Some(4))])).unwrap();
        store.db = None;
        assert_eq!((contents(&mut store).as_str(), store.revision()), ("a=1 b=2 d=4", 2));
    }

    #[test]
    fn a_lost_value_is_damage() {
        let dir = tempfile::tempdir().unwrap();
        let mut store = Store::open(dir.path()).unwrap();
        store.commit(batch(&[("a", Some(1))])).unwrap();
        store.commit(batch(&[("b", Some(2))])).unwrap();
        store.db.take().unwrap().remove("a").unwrap();
        assert!(contents(&mut store).contains("is damaged"));
    }

    #[test]
    fn a_newer_format_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("store.seal"), r#"{"v":2,"value":"anything"}"#).unwrap();
        assert!(Store::open(dir.path()).err().unwrap().to_string().contains("has format 2"));
        assert!(Stored(br#"{"v":2,"value":1}"#).parse::<u32>().unwrap_err().to_string().contains("newer"));
    }
}
