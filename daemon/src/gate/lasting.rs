//! What the gate remembers across a restart. Each value is a small file, written off the request path when it has changed.

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::ops::Deref;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    version: u32,
    value: T,
}

pub struct Lasting<T> {
    value: Mutex<T>,
    file: PathBuf,
    edits: AtomicU64,
    /// How many of the edits are on disk.
    saved: AtomicU64,
    writing: Mutex<()>,
}

/// A [`Lasting`] of any type. Both methods block.
pub trait Stored {
    fn load(&self) -> Result<()>;
    fn save(&self) -> io::Result<()>;
}

impl<T: Default> Lasting<T> {
    pub fn new(folder: &Path, name: &str) -> Self {
        let (value, edits, saved, writing) = Default::default();
        Self { value, file: folder.join(name).with_extension("json"), edits, saved, writing }
    }

    pub fn read(&self) -> impl Deref<Target = T> + use<'_, T> {
        self.value.lock()
    }

    pub fn edit(&self) -> MutexGuard<'_, T> {
        let value = self.value.lock();
        self.edits.fetch_add(1, SeqCst);
        value
    }

    /// For a change that is worth a write only if `edit` says so.
    pub fn edit_if(&self, edit: impl FnOnce(&mut T) -> bool) -> bool {
        let mut value = self.value.lock();
        let has_changed = edit(&mut value);
        self.edits.fetch_add(has_changed.into(), SeqCst);
        has_changed
    }

    pub fn is_saved(&self) -> bool {
        self.saved.load(SeqCst) == self.edits.load(SeqCst)
    }
}

impl<T: Default + Serialize + DeserializeOwned> Stored for Lasting<T> {
    fn load(&self) -> Result<()> {
        let load = || {
            let bytes = match fs::read(&self.file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
                bytes => bytes?,
            };
            let Saved { version, .. } = serde_json::from_slice::<Saved<serde::de::IgnoredAny>>(&bytes)?;
            ensure!(version == VERSION, "it has version {version}, so a newer Toolgate wrote it");
            *self.value.lock() = serde_json::from_slice::<Saved<T>>(&bytes)?.value;
            Ok(())
        };
        load().with_context(|| {
            format!("cannot read {}; restore it, or remove it to start without it", self.file.display())
        })
    }

    fn save(&self) -> io::Result<()> {
        let _turn = self.writing.lock();
        if self.is_saved() {
            return Ok(());
        }
        let (edits, bytes) = {
            let value = self.value.lock();
            (self.edits.load(SeqCst), serde_json::to_vec(&Saved { version: VERSION, value: &*value })?)
        };
        let (folder, draft) = (self.file.parent().unwrap_or(&self.file), self.file.with_extension("new"));
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = File::create(&draft)?;
        file.write_all(&bytes)?;
        file.sync_all()?;
        fs::rename(draft, &self.file)?;
        File::open(folder)?.sync_all()?;
        self.saved.store(edits, SeqCst);
        Ok(())
    }
}

/// The folder of one owner. Its parts may be too long for a file's name.
pub fn folder_of(root: &Path, owner: &[&str]) -> PathBuf {
    root.join(hex::encode(&digest(&SHA256, owner.join("\n").as_bytes()).as_ref()[..16]))
}

/// Blocks. Removes the folders of owners that have gone. What stays is found again at the next start.
pub fn remove_all_but(root: &Path, kept: &HashSet<PathBuf>) {
    let folders = fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path());
    folders.filter(|folder| !kept.contains(folder)).for_each(|folder| drop(fs::remove_dir_all(folder)));
}

/// The clock of quotas and budgets, which a restart must not set back.
pub fn now() -> std::time::Duration {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::{
        budgets::Spent, labels::Labels, owed::OwedOutputs, pins::ServerPins, quota::Quotas, standing::Standing,
    };
    use serde_json::{Value, json};

    fn opens_whole<T: Default + Serialize + DeserializeOwned>(name: &str) {
        let (folder, samples) =
            (tempfile::tempdir().unwrap(), include_str!("lasting-1.json").parse::<Value>().unwrap());
        let lasting = Lasting::<T>::new(folder.path(), name);
        fs::write(&lasting.file, json!({"version": 1, "value": samples[name]}).to_string()).unwrap();
        lasting.load().unwrap();
        assert_eq!(json!(*lasting.read()), samples[name]);
        fs::write(&lasting.file, r#"{"version": 2, "value": 0}"#).unwrap();
        assert!(format!("{:#}", lasting.load().unwrap_err()).contains("a newer Toolgate"));
    }

    #[test]
    fn each_file_of_version_1_opens_whole_and_a_newer_one_is_refused() {
        opens_whole::<Labels>("labels");
        opens_whole::<Quotas>("quotas");
        opens_whole::<Spent>("budgets");
        opens_whole::<Standing>("approvals");
        opens_whole::<OwedOutputs>("owed");
        opens_whole::<ServerPins>("tools");
    }
}
