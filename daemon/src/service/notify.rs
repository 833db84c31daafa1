//! Tells the service manager how the daemon is doing.

use sd_notify::NotifyState;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// `sd_notify::notify` would take an abstract name, which starts with `@`, for a path.
pub fn notify(states: &[NotifyState<'_>]) {
    let Some(socket) = std::env::var_os("NOTIFY_SOCKET") else { return };
    let address = match socket.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name),
        None => SocketAddr::from_pathname(&socket),
    };
    let message = states.iter().fold(String::new(), |lines, state| format!("{lines}{state}\n"));
    if let Err(error) = address.and_then(|to| UnixDatagram::unbound()?.send_to_addr(message.as_bytes(), &to)) {
        log::warn!("cannot notify systemd: {error}");
    }
}
