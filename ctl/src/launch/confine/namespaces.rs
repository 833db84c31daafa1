//! Entering the namespaces.

use anyhow::{Context, Result};
use nix::{
    errno::Errno,
    libc,
    sched::{CloneFlags, unshare},
    sys::socket::{AddressFamily, SockFlag, SockType, socket},
    unistd::{getegid, geteuid},
};
use std::{fs, os::fd::AsRawFd};

const FORBIDDEN: &str = "the kernel forbids the namespaces that --confine needs. Use sudo with --user, or allow them: \
    see the sysctls user.max_user_namespaces, kernel.unprivileged_userns_clone and \
    kernel.apparmor_restrict_unprivileged_userns. A container needs CAP_SYS_ADMIN and CAP_NET_ADMIN";

/// Any user but root gets the right to make namespaces from a user namespace, and keeps its ids in it.
/// The process must still have one thread.
pub fn gain_privileges() -> Result<()> {
    let (uid, gid) = (geteuid(), getegid());
    if uid.is_root() {
        return Ok(());
    }
    let enter = || {
        unshare(CloneFlags::CLONE_NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
        fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
    };
    enter().context(FORBIDDEN).context("cannot confine the command, so it was not run")
}

/// Moves this thread, except that only its children join the PID namespace. It can start no thread afterwards.
pub fn enter() -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC)
        .and_then(|()| raise_loopback())
        .context(FORBIDDEN)
}

#[expect(unsafe_code, reason = "nix does not wrap SIOCSIFFLAGS")]
fn raise_loopback() -> nix::Result<()> {
    let socket = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    let flags = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short };
    let request = libc::ifreq { ifr_name, ifr_ifru: flags };
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}
