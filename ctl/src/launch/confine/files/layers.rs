//! Mounts a plan of [`Files`]. Call all of this only in a new mount namespace.

use super::mount_api::{Tree, make_all_read_only};
use super::{Files, Layer};
use anyhow::{Context, Result};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{geteuid, ttyname};
use std::fs::{self, File};
use std::io::{self, stdin};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::path::{Path, PathBuf};

/// Holds what the run writes to its private places, while those are mounted. It gets a file system of its own next.
const SCRATCH: &str = "/run";
const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const INERT: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);

impl Files {
    pub fn mount(&self) -> Result<()> {
        let failed =
            |path: &Path| format!("cannot mount {}. --workspace needs Linux 5.12 with overlayfs", path.display());
        // Each copy is taken while the host's own mounts can still be seen.
        let mut trees = Vec::new();
        tmpfs(Path::new(SCRATCH), "mode=755")?;
        for (number, (path, layer)) in self.layers.iter().enumerate() {
            let tree = match layer {
                Layer::Writable => Tree::of(path).map(Some),
                Layer::ReadOnly => Tree::of(path).and_then(Tree::read_only).map(Some),
                Layer::Private => private(path, &Path::new(SCRATCH).join(number.to_string())).map(Some),
                Layer::Empty => Ok(None),
            };
            trees.push((path, path.is_dir(), tree.with_context(|| failed(path))?));
        }
        umount2(SCRATCH, MntFlags::MNT_DETACH)?;
        make_all_read_only().with_context(|| failed(Path::new("/")))?;
        own_devices().context("cannot make a new /dev")?;
        for (path, is_folder, tree) in trees {
            let attach = |()| tree.map_or_else(|| tmpfs(path, "mode=1777"), |tree| tree.attach(path));
            stand_in(path, is_folder).and_then(attach).with_context(|| failed(path))?;
        }
        Ok(())
    }

    /// A mount goes when its file is replaced from outside, as `git config` does.
    pub fn protect_again(&self) -> Result<()> {
        let protected = self.layers.iter().filter(|(path, layer)| **layer == Layer::ReadOnly && !path.is_symlink());
        for (path, _) in
            protected.filter(|(path, _)| statvfs(*path).is_ok_and(|it| !it.flags().contains(FsFlags::ST_RDONLY)))
        {
            match Tree::of(path).and_then(Tree::read_only).and_then(|tree| tree.attach(path)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                done => done.with_context(|| format!("cannot protect {}", path.display()))?,
            }
        }
        Ok(())
    }
}

fn tmpfs(path: &Path, options: &str) -> io::Result<()> {
    Ok(mount(Some("tmpfs"), path, Some("tmpfs"), INERT, Some(options))?)
}

/// Only a place under a new file system is missing.
fn stand_in(path: &Path, is_folder: bool) -> io::Result<()> {
    if path.symlink_metadata().is_ok() {
        return Ok(());
    }
    let made: Vec<_> = path.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
    for folder in made.into_iter().rev() {
        fs::create_dir(folder)?;
        fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    }
    if is_folder { fs::create_dir(path) } else { File::create(path).map(drop) }
}

/// An overlay on a folder, or a copy of a file.
fn private(path: &Path, scratch: &Path) -> io::Result<Tree> {
    let (original, [upper, work, merged]) = (File::open(path)?, ["upper", "work", "merged"].map(|it| scratch.join(it)));
    let found = original.metadata()?;
    [&work, &merged].into_iter().try_for_each(fs::create_dir_all)?;
    if found.is_dir() { fs::create_dir(&upper) } else { fs::copy(path, &upper).map(drop) }?;
    fs::set_permissions(&upper, found.permissions())?;
    if geteuid().is_root() {
        chown(&upper, Some(found.uid()), Some(found.gid()))?;
    }
    if !found.is_dir() {
        return Tree::of(&upper);
    }
    // By its descriptor, since a comma or a colon in its path would be read as a separator.
    let options = format!(
        "lowerdir=/proc/self/fd/{},upperdir={},workdir={},userxattr",
        original.as_raw_fd(),
        upper.display(),
        work.display()
    );
    mount(Some("overlay"), &merged, Some("overlay"), INERT, Some(options.as_str()))?;
    Tree::of(&merged)
}

/// A read-only mount does not keep a disk, or another terminal, from being written.
fn own_devices() -> io::Result<()> {
    let usual = DEVICES.map(|path| (PathBuf::from(path), path)).into_iter().filter(|(path, _)| path.exists());
    let terminal = ttyname(stdin()).ok().map(|terminal| (terminal, "/dev/console"));
    let devices: Vec<_> =
        usual.chain(terminal).map(|(from, to)| Ok((Tree::of(&from)?, to))).collect::<io::Result<_>>()?;
    tmpfs(Path::new("/dev"), "mode=755")?;
    for (device, path) in devices {
        File::create(path).and_then(|_| device.attach(Path::new(path)))?;
    }
    for (path, target) in
        [("fd", "/proc/self/fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2"), ("ptmx", "pts/ptmx")]
    {
        symlink(target, Path::new("/dev").join(path))?;
    }
    ["/dev/pts", "/dev/shm"].into_iter().try_for_each(fs::create_dir)?;
    mount(Some("devpts"), "/dev/pts", Some("devpts"), MsFlags::MS_NOSUID, Some("newinstance,ptmxmode=0666,mode=620"))?;
    tmpfs(Path::new("/dev/shm"), "mode=1777")
}
