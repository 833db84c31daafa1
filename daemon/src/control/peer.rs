//! Who is at the other end of the control socket, and what the host's users and groups let them do.

use super::Control;
use super::reply::{Result, off_runtime};
use crate::state::Error;
use axum::{
    extract::{Request, State},
    middleware::Next,
};
use nix::{
    errno::Errno,
    libc,
    unistd::{Gid, Group, Uid, User, geteuid, getgrouplist},
};
use std::{ffi::CString, io, os::fd::AsRawFd, sync::Arc};
use tokio::net::UnixStream;
use toolgate_api::{Admin, Permission};

/// Strongest first.
const GROUPS: [(&str, Permission); 2] = [("toolgate-admin", Permission::Write), ("toolgate-read", Permission::Read)];

/// The credentials that a process had when it connected, as the kernel recorded them.
#[derive(Clone, Debug)]
pub struct Peer {
    pub uid: u32,
    groups: Vec<u32>,
}

impl Peer {
    pub fn of(stream: &UnixStream) -> io::Result<Self> {
        let credentials = stream.peer_cred()?;
        let mut groups = supplementary_groups(stream)?;
        groups.push(credentials.gid());
        Ok(Self { uid: credentials.uid(), groups })
    }
}

/// A service's `SupplementaryGroups=` are in no user database, and /proc may be hidden or name a reused pid.
#[expect(unsafe_code, reason = "neither tokio nor nix wraps SO_PEERGROUPS")]
fn supplementary_groups(stream: &UnixStream) -> io::Result<Vec<u32>> {
    let mut groups: Vec<libc::gid_t> = Vec::new();
    loop {
        let mut bytes = size_of_val(groups.as_slice()) as libc::socklen_t;
        let buffer = groups.as_mut_ptr().cast();
        // SAFETY: the kernel writes at most `bytes` bytes to `buffer`, which has that many.
        let result =
            unsafe { libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERGROUPS, buffer, &mut bytes) };
        match Errno::result(result) {
            Ok(_) => return Ok(groups),
            // `bytes` is now the size needed, which never changes for a socket.
            Err(Errno::ERANGE) => groups.resize(bytes as usize / size_of::<libc::gid_t>(), 0),
            Err(errno) => return Err(errno.into()),
        }
    }
}

pub async fn authenticate(State(daemon): State<Arc<Control>>, mut request: Request, next: Next) -> Result {
    let peer = request.extensions_mut().remove::<Peer>();
    let peer = peer.ok_or_else(|| Error::Forbidden("this connection has no peer credentials".into()))?;
    // Whatever groups it has joined since: an agent must not be able to change its own rules.
    if let Some(agent) = daemon.state.snapshot().agent_by_uid(peer.uid) {
        let (uid, id) = (peer.uid, &agent.id);
        return Err(Error::Forbidden(format!("uid {uid} is the agent {id:?} and cannot administer. Use another user")));
    }
    let admin = off_runtime(move || {
        let (name, permission) = look_up(peer.uid, &peer.groups)?;
        let permission = permission.ok_or_else(|| {
            Error::Forbidden(format!(
                "user {name} may not administer Toolgate. \
                 Use sudo, or add the user to the group toolgate-admin (toolgate-read to look only)"
            ))
        })?;
        Ok(Admin { actor: format!("user:{name}"), permission, scope: None })
    });
    let admin = admin.await?;
    request.extensions_mut().insert(admin);
    Ok(next.run(request).await)
}

pub async fn is_administrator(uid: u32) -> Result<bool> {
    off_runtime(move || Ok(look_up(uid, &[])?.1.is_some())).await
}

/// A user's name and rights. Blocks, since NSS may ask a directory server.
fn look_up(uid: u32, process_groups: &[u32]) -> Result<(String, Option<Permission>)> {
    let user = User::from_uid(Uid::from_raw(uid));
    let name = user.iter().flatten().next().map_or_else(|| uid.to_string(), |user| user.name.clone());
    // These two must get in even while NSS is broken.
    if uid == 0 || uid == geteuid().as_raw() {
        return Ok((name, Some(Permission::Write)));
    }

    let failed = |errno| Error::Unavailable(format!("cannot look up the groups of uid {uid}: {errno}"));
    let mut groups: Vec<_> = process_groups.iter().copied().map(Gid::from_raw).collect();
    if let Some(user) = user.map_err(failed)? {
        groups.extend(getgrouplist(&CString::new(user.name).map_err(Error::unavailable)?, user.gid).map_err(failed)?);
    }
    for (group, permission) in GROUPS {
        if Group::from_name(group).map_err(failed)?.is_some_and(|group| groups.contains(&group.gid)) {
            return Ok((name, Some(permission)));
        }
    }
    Ok((name, None))
}
