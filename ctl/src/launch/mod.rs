//! The commands that put an agent on this host behind the daemon.

mod account;
mod confine;
mod doctor;
mod env;
mod lease;
pub mod process;
mod refusals;
mod run;
pub mod variables;
mod workplace;

use crate::client::Context;
use anyhow::Result;
use std::process::ExitCode;

/// This program, even where its path is hidden or an upgrade has replaced it.
const THIS_PROGRAM: &str = "/proc/self/exe";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the variables that put a shell's commands behind the proxy
    Env(env::Args),
    /// Run a command behind the proxy
    Run(run::Args),
    /// Check the daemon, the CA, this host's clients and confinement
    Doctor(doctor::Args),
    /// The first process inside `run --confine`
    #[command(hide = true)]
    ConfinedInit(confine::init::Args),
    /// What `doctor` runs inside `run --confine`
    #[command(hide = true)]
    ConfinedProbe(doctor::probe::Args),
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<ExitCode> {
        match self {
            Self::Env(args) => args.run(cx).await.map(|()| ExitCode::SUCCESS),
            Self::Run(args) => args.run(cx).await,
            Self::Doctor(args) => args.run(cx).await,
            Self::ConfinedInit(args) => args.run().await,
            Self::ConfinedProbe(args) => args.run().await.map(|()| ExitCode::SUCCESS),
        }
    }
}
