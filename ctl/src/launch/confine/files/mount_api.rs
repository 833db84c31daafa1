//! The system calls for whole trees of mounts, which Linux has had since 5.12. None of them follows a final link.
#![expect(unsafe_code, reason = "nix does not wrap open_tree, move_mount or mount_setattr")]

use nix::{NixPath, errno::Errno, libc};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{ffi::CStr, io, path::Path};

const TREE: libc::c_int = libc::AT_RECURSIVE | libc::AT_SYMLINK_NOFOLLOW;

/// A copy of the mounts at and below a path, as they are now, that is attached nowhere yet.
pub struct Tree(OwnedFd);

impl Tree {
    pub fn of(path: &Path) -> io::Result<Self> {
        let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | TREE.cast_unsigned();
        // SAFETY: the kernel only reads the path, which outlives the call.
        let opened = path.with_nix_path(|path| unsafe {
            libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), flags)
        })?;
        // SAFETY: on success the result is a new descriptor, which nothing else owns.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(Errno::result(opened)? as libc::c_int) }))
    }

    pub fn read_only(self) -> io::Result<Self> {
        set_read_only(self.0.as_raw_fd(), c"", libc::AT_EMPTY_PATH).map(|()| self)
    }

    pub fn attach(self, path: &Path) -> io::Result<()> {
        let (from, flags) = (self.0.as_raw_fd(), libc::MOVE_MOUNT_F_EMPTY_PATH);
        // SAFETY: the kernel only reads the two paths, which outlive the call.
        let moved = path.with_nix_path(|path| unsafe {
            libc::syscall(libc::SYS_move_mount, from, c"".as_ptr(), libc::AT_FDCWD, path.as_ptr(), flags)
        })?;
        Ok(Errno::result(moved).map(drop)?)
    }
}

pub fn make_all_read_only() -> io::Result<()> {
    set_read_only(libc::AT_FDCWD, c"/", 0)
}

fn set_read_only(at: libc::c_int, path: &CStr, flags: libc::c_int) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    // SAFETY: the kernel only reads the path and `change`, whose size it is given.
    let set = unsafe {
        libc::syscall(libc::SYS_mount_setattr, at, path.as_ptr(), TREE | flags, &raw const change, size_of_val(&change))
    };
    Ok(Errno::result(set).map(drop)?)
}
