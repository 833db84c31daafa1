//! Where the daemon keeps things when no config says otherwise: system paths for root, XDG paths for anyone else.

use std::{env, path::PathBuf};

pub const SYSTEM_SOCKET: &str = "/run/toolgate/control.sock";
pub const SYSTEM_STATE_DIR: &str = "/var/lib/toolgate";

pub fn default_state_dir() -> PathBuf {
    if is_root() {
        return SYSTEM_STATE_DIR.into();
    }
    let in_home = || env::home_dir().unwrap_or_default().join(".local/state");
    xdg("XDG_STATE_HOME").unwrap_or_else(in_home).join("toolgate")
}

pub fn default_socket() -> PathBuf {
    if is_root() {
        return SYSTEM_SOCKET.into();
    }
    xdg("XDG_RUNTIME_DIR").map_or_else(default_state_dir, |dir| dir.join("toolgate")).join("control.sock")
}

fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// The XDG specification says to ignore a relative path.
fn xdg(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}
