//! The first process of the PID namespace. When it exits, the kernel kills whatever the command left running.

use super::privileges;
use crate::launch::{
    account::Account,
    process::{self, Supervisor},
};
use anyhow::{Context, Result, ensure};
use nix::{
    mount::{MsFlags, mount},
    sys::{prctl, signal::Signal},
    unistd::setsid,
};
use std::{ffi::OsString, process::ExitCode};

#[derive(clap::Args)]
#[group(id = "init")]
pub struct Args {
    /// JSON. It is looked up outside, where a directory service can be reached
    #[arg(long)]
    account: Option<String>,
    #[arg(long)]
    new_session: bool,
    /// With any of these, Landlock lets it write nowhere else
    #[arg(long)]
    writes: Vec<std::path::PathBuf>,
    /// Root needs no capability to write the kernel's settings there
    #[arg(long)]
    read_only_proc: bool,
    #[arg(last = true, required = true)]
    words: Vec<OsString>,
}

impl Args {
    pub async fn run(self) -> Result<ExitCode> {
        ensure!(std::process::id() == 1, "this is a part of `toolgatectl run --confine`: use that");
        self.finish_confining().context("cannot confine the command, so it was not run")?;
        Supervisor::new()?.run(process::command_from(&self.words)?, None).await
    }

    fn finish_confining(&self) -> Result<()> {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        let account: Option<Account> = self.account.as_deref().map(serde_json::from_str).transpose()?;
        if self.new_session {
            setsid()?;
        }
        let mut flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        flags.set(MsFlags::MS_RDONLY, self.read_only_proc);
        mount(Some("proc"), "/proc", Some("proc"), flags, None::<&str>)
            .context("the kernel forbids a new /proc, as it does in a container that masks parts of its own")?;
        privileges::drop_all(account.as_ref())?;
        if !self.writes.is_empty() {
            super::files::landlock::allow_writing_only(&self.writes).context("Landlock")?;
        }
        // A change of user clears it.
        Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)
    }
}
