//! `toolgatectl`: administers the daemon and runs agents behind it.

#[macro_use]
mod output;

mod admin;
mod cli;
mod client;
mod files;
mod host;
mod packaging;
mod stdio;
mod values;

use clap::Parser;
use std::process::ExitCode;

/// Exits 0 on success, 1 on failure and, through clap, 2 on wrong usage.
// One thread: a process with more cannot enter a user namespace.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    cli::Cli::parse().run().await.unwrap_or_else(|error| {
        output::note(format!("error: {error:#}"));
        ExitCode::FAILURE
    })
}
