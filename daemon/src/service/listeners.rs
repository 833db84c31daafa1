//! The daemon's listening sockets: inherited from systemd by name, or else bound as the config says.

use crate::{config::Config, control::Addresses, identity::Peer};
use anyhow::{Context, Result, bail, ensure};
use listenfd::ListenFd;
use socket2::{Domain, SockRef, Socket, Type};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::{env, fs, path::Path};

const BACKLOG: i32 = 4096;

#[derive(Default)]
pub struct Listeners {
    /// With the agent that a socket belongs to, if it does.
    pub proxy: Vec<(TcpListener, Option<Peer>)>,
    pub control: Vec<UnixListener>,
    pub console: Vec<TcpListener>,
    pub metrics: Vec<TcpListener>,
}

impl Listeners {
    pub fn bind_the_rest(&mut self, config: &Config) -> Result<Addresses> {
        let Self { proxy, control, console, metrics } = self;
        if proxy.iter().all(|(_, agent)| agent.is_some()) {
            proxy.push((bind("proxy", config.proxy.listen)?, None));
        }
        proxy.sort_by_key(|(_, agent)| agent.is_some());
        if console.is_empty() {
            console.push(bind("console", config.console.listen)?);
        }
        if metrics.is_empty() {
            metrics.push(bind("metrics", config.metrics.listen)?);
        }
        let mut socket = std::path::absolute(&config.control.socket).context("control.socket")?;
        match control.first() {
            Some(inherited) => socket = inherited.local_addr()?.as_pathname().map_or(socket, Into::into),
            None => control.push(bind_control(&socket).with_context(|| {
                format!("cannot listen on {}; set [control] socket in the config", socket.display())
            })?),
        }

        // An agent's own socket is in another network namespace, so its port says nothing about this one.
        let shared = proxy.iter().filter(|(_, agent)| agent.is_none()).map(|(listener, _)| listener);
        let all = shared.chain(&*console).chain(&*metrics).map(TcpListener::local_addr).collect::<Result<_, _>>()?;
        let (proxy, console, metrics) = (proxy[0].0.local_addr()?, console[0].local_addr()?, metrics[0].local_addr()?);
        let addresses = Addresses { proxy, console, metrics, socket, all };
        warn_of_overridden_keys(config, &addresses);
        Ok(addresses)
    }

    /// For a start that failed. While a connection waits, its client hangs and systemd starts us again and again.
    pub fn hang_up_on_the_waiting(&self) {
        let tcp = self.proxy.iter().map(|(listener, _)| listener).chain(&self.console).chain(&self.metrics);
        for socket in tcp.map(SockRef::from).chain(self.control.iter().map(SockRef::from)) {
            if socket.set_nonblocking(true).is_ok() {
                (0..BACKLOG).map_while(|_| socket.accept().ok()).for_each(drop);
            }
        }
    }

    /// It changes the environment, so it comes before any thread.
    pub fn from_systemd() -> Result<Self> {
        let (names, mut sockets) = (env::var("LISTEN_FDNAMES").unwrap_or_default(), ListenFd::from_env());
        let (mut listeners, mut names) = (Self::default(), names.split(':'));
        for index in 0..sockets.len() {
            let name = names.next().unwrap_or_default();
            let mut tcp = || sockets.take_tcp_listener(index)?.context("a socket was passed twice");
            match name.split('/').collect::<Vec<_>>()[..] {
                ["proxy"] => listeners.proxy.push((tcp()?, None)),
                ["agent", org, id] => {
                    listeners.proxy.push((tcp()?, Some(Peer::Agent { org: org.into(), id: id.into() })))
                }
                ["console"] => listeners.console.push(tcp()?),
                ["metrics"] => listeners.metrics.push(tcp()?),
                ["control"] => listeners.control.extend(sockets.take_unix_listener(index)?),
                _ => bail!(
                    "FileDescriptorName is {name:?}, and must be proxy, control, console, metrics or agent/ORG/ID"
                ),
            }
        }
        Ok(listeners)
    }
}

/// An operator who has set an address would otherwise not learn that a socket unit decides it.
fn warn_of_overridden_keys(config: &Config, actual: &Addresses) {
    let default = Config::default();
    for (section, set, default, actual) in [
        ("proxy", config.proxy.listen, default.proxy.listen, actual.proxy),
        ("console", config.console.listen, default.console.listen, actual.console),
        ("metrics", config.metrics.listen, default.metrics.listen, actual.metrics),
    ] {
        if set != default && set != actual && set.port() != 0 {
            log::warn!(
                "{section}.listen has no effect: systemd passed {actual}. Change ListenStream= in its socket unit"
            );
        }
    }
    let (set, actual) = (&config.control.socket, &actual.socket);
    if *set != default.control.socket && std::path::absolute(set).is_ok_and(|set| set != *actual) {
        let actual = actual.display();
        log::warn!("control.socket has no effect: systemd passed {actual}. Change ListenStream= in its socket unit");
    }
}

fn bind(section: &str, address: SocketAddr) -> Result<TcpListener> {
    let bound = || -> std::io::Result<TcpListener> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        Ok(socket.into())
    };
    bound().with_context(|| format!("cannot listen on {address}; set [{section}] listen in the config"))
}

fn bind_control(path: &Path) -> Result<UnixListener> {
    if let Some(dir) = path.parent() {
        fs::DirBuilder::new().recursive(true).mode(0o755).create(dir)?;
    }
    if fs::symlink_metadata(path).is_ok_and(|left| left.file_type().is_socket()) {
        ensure!(UnixStream::connect(path).is_err(), "another daemon is listening there");
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    // Peer credentials decide who may administer. One file mode could not admit two groups.
    fs::set_permissions(path, fs::Permissions::from_mode(0o666))?;
    Ok(listener)
}
