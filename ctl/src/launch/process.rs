//! Starting a child, and standing in for it: it gets our signals, and we exit as it does.

use super::account::Account;
use crate::terminal::output;
use anyhow::{Context, Result};
use nix::{
    libc,
    sys::{
        prctl,
        signal::{SigSet, SigmaskHow, Signal, kill},
        signalfd::{SfdFlags, SignalFd},
        wait::WaitPidFlag,
    },
    unistd::{Pid, getpgid},
};
use std::{
    ffi::OsString,
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitCode, ExitStatus},
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    signal::unix::{self, SignalKind},
};

/// A terminal sends these to its whole foreground group.
const FROM_TERMINAL: [Signal; 3] = [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGWINCH];
const OTHERS: [Signal; 5] = [Signal::SIGHUP, Signal::SIGTERM, Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGALRM];

pub struct Supervisor {
    signals: AsyncFd<SignalFd>,
    children: unix::Signal,
}

impl Supervisor {
    /// Call it before any thread or child starts, so that they inherit the blocked signals and none is lost.
    #[expect(unsafe_code, reason = "tokio has no safe way to wait on a signalfd")]
    pub fn new() -> Result<Self> {
        passed_on().thread_block()?;
        let signals = SignalFd::with_flags(&passed_on(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        // SAFETY: a `SignalFd` owns one descriptor, and keeps it open until it is dropped.
        let signals = unsafe { AsyncFd::register(signals) }.map_err(io::Error::from)?;
        Ok(Self { signals, children: unix::signal(SignalKind::child())? })
    }

    /// Runs a command line to its end. If it cannot start, the status is a shell's: 127 if it is missing, else 126.
    pub async fn run(self, command: Command, account: Option<&Account>) -> Result<ExitCode> {
        let program = command.get_program().to_owned();
        match start(command, account) {
            Ok(child) => self.wait_for(child).await,
            Err(error) => {
                output::note(format!("error: cannot run {}: {error}", program.display()));
                Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }))
            }
        }
    }

    pub async fn wait_for(mut self, child: Pid) -> Result<ExitCode> {
        loop {
            if let Some(status) = reap(child)? {
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                return Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from));
            }
            let next = |signals: &SignalFd| signals.read_signal()?.ok_or(io::ErrorKind::WouldBlock.into());
            tokio::select! {
                _ = self.children.recv() => {}
                received = self.signals.async_io(Interest::READABLE, next) => pass_on(&received?, child)?,
            }
        }
    }
}

pub fn command_from(words: &[OsString]) -> Result<Command> {
    let (program, arguments) = words.split_first().context("name a command after --")?;
    let mut command = Command::new(program);
    command.args(arguments);
    Ok(command)
}

fn passed_on() -> SigSet {
    FROM_TERMINAL.into_iter().chain(OTHERS).collect()
}

pub fn pid_of(child: &std::process::Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

#[expect(unsafe_code, reason = "std cannot set a child's signal mask, groups or parent-death signal")]
fn start(mut command: Command, account: Option<&Account>) -> io::Result<Pid> {
    let (switch_user, blocked) = (account.map(Account::switch), passed_on());
    let prepare = move || {
        switch_user.as_ref().map_or(Ok(()), |switch| switch())?;
        // SIGKILL is the one signal that cannot be passed on by hand. A change of user would clear this.
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        Ok(blocked.thread_swap_mask(SigmaskHow::SIG_UNBLOCK).map(drop)?)
    };
    // SAFETY: `prepare` only makes system calls. It takes no lock and does not allocate.
    unsafe { command.pre_exec(prepare) }.spawn().map(|child| pid_of(&child))
}

fn pass_on(received: &libc::signalfd_siginfo, child: Pid) -> Result<()> {
    let signal = Signal::try_from(received.ssi_signo.cast_signed())?;
    // Many agents take a second Ctrl-C as an order to quit.
    let from_terminal = received.ssi_code == libc::SI_KERNEL && FROM_TERMINAL.contains(&signal);
    if !(from_terminal && getpgid(Some(child)) == getpgid(None)) {
        // It fails only if the child is gone, or has become a user that we may not signal.
        let _ = kill(child, signal);
    }
    Ok(())
}

/// Collects every child that has ended, as a namespace's first process must, and returns the status of `wanted`.
#[expect(unsafe_code, reason = "nix's waitpid loses a child that a real-time signal ended")]
fn reap(wanted: Pid) -> io::Result<Option<ExitStatus>> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is a valid place for the one integer that the kernel writes.
        match nix::errno::Errno::result(unsafe { libc::waitpid(-1, &mut status, WaitPidFlag::WNOHANG.bits()) })? {
            0 => return Ok(None),
            pid if pid == wanted.as_raw() => return Ok(Some(ExitStatus::from_raw(status))),
            _ => {}
        }
    }
}
