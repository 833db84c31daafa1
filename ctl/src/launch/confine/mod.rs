//! `run --confine`: namespaces whose only way out is the proxy.
//!
//! Network and mount namespaces belong to a thread. The main thread stays in the host's, where it holds the token and
//! dials the daemon. A second thread enters new ones, starts [`init`] there and serves the [`bridge`]. Neither is in
//! the command's PID namespace, so the command cannot see them.

mod bridge;
mod files;
pub mod init;
mod mounts;
mod namespaces;
mod privileges;

use super::{
    THIS_PROGRAM,
    account::Account,
    process::{self, Supervisor},
    variables,
};
use anyhow::{Context, Result};
use bridge::WayOut;
use mounts::Secrets;
use nix::{
    sys::resource::{Resource, getrlimit, setrlimit},
    unistd::{Pid, getpgid, getpgrp},
};
use std::{
    ffi::OsString,
    fs::File,
    net::{Ipv4Addr, SocketAddr},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode},
    thread,
};
use tokio::{net::TcpListener, runtime, sync::oneshot};
use toolgate_api::{AgentToken, Status};

pub use files::{Files, Flags};
pub use mounts::is_hidden_with_its_folder;

pub async fn run(
    status: &Status,
    socket: &Path,
    token: Option<&AgentToken>,
    placeholders: variables::Variables,
    account: Option<Account>,
    files: Option<Files>,
    words: &[OsString],
) -> Result<ExitCode> {
    let proxy = variables::proxy_address(status)?;
    // The daemon knows a request for its agent API by this port.
    let inner_proxy = SocketAddr::from((Ipv4Addr::LOCALHOST, proxy.port()));
    let secrets = Secrets::of(status, socket, files.as_ref())?;

    let mut init = Command::new(THIS_PROGRAM);
    init.arg0("toolgatectl").arg("confined-init");
    init.envs(placeholders).envs(variables::for_agent(inner_proxy, &secrets.inner_bundle(), token));
    if let Some(account) = &account {
        account.set_variables(&mut init);
        init.arg("--account").arg(serde_json::to_string(account)?);
    }
    if !may_share_process_group(status) {
        init.arg("--new-session");
    }
    if let Some(files) = &files {
        init.current_dir(files.start()).env("PWD", files.start()).env("TMPDIR", "/tmp");
        init.args(files.for_landlock().flat_map(|place| ["--writes".as_ref(), place]));
        init.args(files.is_root().then_some("--read-only-proc"));
    }
    init.arg("--").args(words);

    let supervisor = Supervisor::new()?;
    namespaces::gain_privileges()?;
    let way_out = WayOut::new(proxy, account.map(|account| account.uid));
    let ((report, started), files) = (oneshot::channel(), std::sync::Arc::new(files));
    let confined = files.clone();
    thread::Builder::new().spawn(move || match Inside::enter(init, inner_proxy, &secrets, (*confined).as_ref()) {
        Ok(inside) => {
            let _ = report.send(Ok(inside.init));
            inside.serve(way_out, &secrets, (*confined).as_ref());
        }
        Err(error) => drop(report.send(Err(error))),
    })?;
    let ended = supervisor.wait_for(started.await?.context("cannot confine the command, so it was not run")?).await;
    files.iter().for_each(Files::remove_what_appeared);
    ended
}

/// A terminal's job control needs the group to be shared, but `kill 0` reaches all of it, across PID namespaces.
fn may_share_process_group(status: &Status) -> bool {
    File::open("/dev/tty").is_ok() && getpgid(Some(Pid::from_raw(status.pid.cast_signed()))) != Ok(getpgrp())
}

/// The thread in the new namespaces. When it ends, the kernel kills `init` and with it all that is confined.
struct Inside {
    init: Pid,
    listener: TcpListener,
    runtime: runtime::Runtime,
}

impl Inside {
    fn enter(mut init: Command, proxy: SocketAddr, secrets: &Secrets, files: Option<&Files>) -> Result<Self> {
        let host_sockets = mounts::host_sockets()?;
        namespaces::enter()?;
        secrets.hide(&host_sockets, files)?;
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(proxy)).context("cannot listen on the new loopback")?;
        privileges::lend_to_init()?;
        let init = init.spawn().map(|child| process::pid_of(&child)).context("cannot start the first process")?;
        // Only now, so that the command keeps the caller's limit.
        let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
        Ok(Self { init, listener, runtime })
    }

    fn serve(self, way_out: WayOut, secrets: &Secrets, files: Option<&Files>) {
        self.runtime.spawn(bridge::serve(self.listener, way_out));
        let error = self.runtime.block_on(secrets.keep_hidden(files));
        crate::terminal::output::note(format!("error: {error:#}, so the command is stopped"));
    }
}
