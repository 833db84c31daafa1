//! What a confined command gives up: every capability, and the system calls that reach past its namespaces.

use crate::launch::account::Account;
use anyhow::{Context, Result};
use caps::{CapSet, Capability};
use nix::{libc, sys::prctl};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use std::collections::BTreeMap;

/// To mount /proc, and to empty the bounding set.
const NEEDED_BY_INIT: [Capability; 2] = [Capability::CAP_SYS_ADMIN, Capability::CAP_SETPCAP];

/// Only root keeps capabilities across an exec unless they are ambient.
pub fn lend_to_init() -> Result<()> {
    for set in [CapSet::Inheritable, CapSet::Ambient] {
        for capability in NEEDED_BY_INIT {
            caps::raise(None, set, capability).with_context(|| format!("cannot pass on {capability}"))?;
        }
    }
    Ok(())
}

pub fn drop_all(account: Option<&Account>) -> Result<()> {
    // With this set empty, not even uid 0 regains a capability at exec.
    caps::clear(None, CapSet::Bounding)?;
    if let Some(account) = account {
        account.switch()().context("cannot change the user")?;
    }
    for set in [CapSet::Ambient, CapSet::Inheritable, CapSet::Effective, CapSet::Permitted] {
        caps::clear(None, set)?;
    }
    prctl::set_no_new_privs()?;
    prctl::set_dumpable(false)?;
    seccompiler::apply_filter(&filter()?).context("cannot install the seccomp filter")
}

fn filter() -> Result<BpfProgram> {
    let argument_is = |index, value| {
        SeccompRule::new(vec![SeccompCondition::new(index, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, value)?])
    };
    // Both type into the terminal, and the caller's shell would run what they typed.
    let typing = vec![argument_is(1, libc::TIOCSTI as _)?, argument_is(1, libc::TIOCLINUX as _)?];
    // A virtual machine's line to its host may belong to no network namespace.
    let vsock = vec![argument_is(0, libc::AF_VSOCK as _)?];
    // io_uring makes sockets without the system call.
    let mut refused = BTreeMap::from([(libc::SYS_io_uring_setup, vec![])]);
    if cfg!(target_arch = "x86_64") {
        // The x32 ABI passes the filter's check of the architecture, and has its own numbers.
        const X32: i64 = 0x4000_0000;
        refused.extend([514, libc::SYS_socket, libc::SYS_io_uring_setup].map(|call| (X32 | call, vec![])));
    }
    refused.extend([(libc::SYS_ioctl, typing), (libc::SYS_socket, vsock)]);
    let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    Ok(SeccompFilter::new(refused, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()?)
}
