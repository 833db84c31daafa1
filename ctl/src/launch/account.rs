//! The user that `run --user` drops to.

use anyhow::{Context, Result, ensure};
use nix::unistd::{self, Gid, Group, Uid, User};
use serde::{Deserialize, Serialize};
use std::{ffi::CString, path::PathBuf, process::Command};

/// They describe the caller's login session, which the other user cannot use.
const SESSION_VARIABLES: [&str; 8] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "MAIL",
    "SSH_AUTH_SOCK",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "XDG_STATE_HOME",
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub uid: u32,
    gid: u32,
    groups: Vec<u32>,
    name: String,
    pub home: PathBuf,
}

impl Account {
    /// By name or number. `None` is the caller's own user, which needs no change.
    pub fn find(wanted: &str) -> Result<Option<Self>> {
        // To the kernel, the largest number means "leave it as it is".
        let number = wanted.parse::<u32>().ok().filter(|uid| *uid != u32::MAX);
        let user = number.map_or_else(|| User::from_name(wanted), |uid| User::from_uid(uid.into()));
        let account = match user.with_context(|| format!("cannot look up the user {wanted:?}"))? {
            Some(User { uid, gid, name, dir, .. }) => {
                let groups = unistd::getgrouplist(&CString::new(name.as_str())?, gid)
                    .with_context(|| format!("cannot look up the groups of {name}"))?;
                let groups = groups.into_iter().map(Gid::as_raw).collect();
                Self { uid: uid.as_raw(), gid: gid.as_raw(), groups, name, home: dir }
            }
            None => {
                let uid = number.with_context(|| format!("--user: no user {wanted:?}. Add one with `useradd -m`"))?;
                Self { uid, gid: uid, groups: vec![uid], name: wanted.into(), home: "/".into() }
            }
        };
        if account.uid == unistd::geteuid().as_raw() {
            return Ok(None);
        }
        ensure!(unistd::geteuid().is_root(), "only root can run a command as another user. Use sudo, or drop --user");
        Ok(Some(account))
    }

    pub fn is_in_group(&self, name: &str) -> bool {
        Group::from_name(name).ok().flatten().is_some_and(|group| self.groups.contains(&group.gid.as_raw()))
    }

    pub fn set_variables(&self, command: &mut Command) {
        command.env("HOME", &self.home).env("USER", &self.name).env("LOGNAME", &self.name);
        for name in SESSION_VARIABLES {
            command.env_remove(name);
        }
    }

    /// Touches files with this user's rights, and so follows none of its links with root's.
    pub fn acting_as<T>(account: Option<&Self>, work: impl FnOnce() -> T) -> T {
        let Some(Self { uid, gid, .. }) = account else { return work() };
        let (group, user) = (unistd::setfsgid(Gid::from_raw(*gid)), unistd::setfsuid(Uid::from_raw(*uid)));
        let done = work();
        unistd::setfsuid(user);
        unistd::setfsgid(group);
        done
    }

    /// What makes a process this user for good. It does not allocate, so it can run between fork and exec.
    pub fn switch(&self) -> impl Fn() -> nix::Result<()> + Send + Sync + use<> {
        let groups: Vec<_> = self.groups.iter().copied().map(Gid::from_raw).collect();
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        move || {
            unistd::setgroups(&groups)?;
            unistd::setresgid(gid, gid, gid)?;
            unistd::setresuid(uid, uid, uid)
        }
    }
}
