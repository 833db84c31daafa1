//! sled, kept to what it does well.
//!
//! It gives a large page a file of its own, which it never syncs, is slow to reclaim, and hangs on when the disk is
//! full. So a value is stored in small pieces, under its key, a zero byte and the piece's number.

use super::Batch;
use nix::sys::statvfs::statvfs;
use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    iter,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

const CACHE_BYTES: u64 = 8 << 20;
const PIECE_BYTES: usize = 2 << 10;
const SUFFIX_BYTES: usize = 1 + size_of::<u32>();
/// Two of sled's segments.
const SPARE_BYTES: u64 = 1 << 20;
/// sled writes a page again as it fills up and splits.
const WRITE_AMPLIFICATION: u64 = 8;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Disk {
    db: sled::Db,
    dir: PathBuf,
}

impl Disk {
    pub fn open(dir: &Path) -> io::Result<Self> {
        wait_until_closed(dir);
        check_space(dir, 0)?;
        remove_unfinished_snapshots(dir)?;
        let db = sled::Config::new().path(dir).cache_capacity(CACHE_BYTES).open().map_err(to_io)?;
        File::open(dir)?.sync_all()?;
        Ok(Self { db, dir: dir.into() })
    }

    /// Keys and whole values, in key order.
    pub fn scan(&self, prefix: &[u8]) -> impl Iterator<Item = io::Result<(Vec<u8>, Vec<u8>)>> + use<> {
        let mut pieces = self.db.scan_prefix(prefix).peekable();
        iter::from_fn(move || {
            let entry = pieces.next()?.map_err(to_io).map(|(first, piece)| {
                let (key, mut value) = (without_suffix(&first), piece.to_vec());
                let is_more = |next: &sled::Result<(sled::IVec, _)>| {
                    next.as_ref().is_ok_and(|(next, _)| without_suffix(next) == key)
                };
                while let Some(Ok((_, piece))) = pieces.next_if(is_more) {
                    value.extend_from_slice(&piece);
                }
                (key.to_vec(), value)
            });
            // A value that an error cut short must not pass for a whole one.
            match pieces.next_if(Result::is_err) {
                Some(Err(error)) => Some(Err(to_io(error))),
                _ => Some(entry),
            }
        })
    }

    pub fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.scan(&pieces_of(key)).next().transpose()?.map(|(_, value)| value))
    }

    /// Atomic, but not durable before `sync`.
    pub fn write(&self, batch: &Batch) -> io::Result<()> {
        let mut writes = sled::Batch::default();
        for (key, value) in &batch.0 {
            let prefix = pieces_of(key);
            for old in self.db.scan_prefix(&prefix).keys() {
                writes.remove(old.map_err(to_io)?);
            }
            for (number, piece) in (0u32..).zip(value.iter().flat_map(|value| value.as_bytes().chunks(PIECE_BYTES))) {
                writes.insert([&prefix[..], &number.to_be_bytes()].concat(), piece);
            }
        }
        self.db.apply_batch(writes).map_err(to_io)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.db.flush().map_err(to_io)?;
        // sled's flush is sync_file_range, which does not survive a power cut.
        File::open(self.dir.join("db"))?.sync_data()
    }
}

/// After a failed write sled must be opened again, which takes space too. Better not to begin.
pub fn check_space(dir: &Path, bytes: usize) -> io::Result<()> {
    let disk = statvfs(dir)?;
    let free = (disk.blocks_available() as u64).saturating_mul(disk.fragment_size() as u64);
    let needed = SPARE_BYTES + WRITE_AMPLIFICATION * bytes as u64;
    // Some file systems report no size at all.
    if disk.blocks() > 0 && free < needed {
        let (dir, needed) = (dir.display(), bytesize::ByteSize(needed));
        return Err(io::Error::new(ErrorKind::StorageFull, format!("the disk of {dir} is full. Free {needed}")));
    }
    Ok(())
}

/// A full disk or a kill leaves one, and sled would read it as its newest.
fn remove_unfinished_snapshots(dir: &Path) -> io::Result<()> {
    fs::read_dir(dir)?.try_for_each(|entry| match entry?.path() {
        path if path.extension().is_some_and(|end| end == "generating") => fs::remove_file(path),
        _ => Ok(()),
    })
}

/// sled's threads keep its file locked for a moment after the last handle is dropped.
fn wait_until_closed(dir: &Path) {
    let deadline = Instant::now() + CLOSE_TIMEOUT;
    while File::open(dir.join("db")).is_ok_and(|file| file.try_lock().is_err()) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(5));
    }
}

fn pieces_of(key: &str) -> Vec<u8> {
    [key.as_bytes(), b"\0"].concat()
}

fn without_suffix(piece: &[u8]) -> &[u8] {
    piece.get(..piece.len().saturating_sub(SUFFIX_BYTES)).unwrap_or_default()
}

/// Whatever is not the system's own error means that the files are not as sled left them.
fn to_io(error: sled::Error) -> io::Error {
    match error {
        sled::Error::Io(error) => error,
        error => io::Error::new(ErrorKind::InvalidData, error),
    }
}
