//! `toolgatectl`: administers the daemon and runs agents behind it.

// A folder imports only those below it. `tests/layout.rs` reads the order from here.

// Arguments, dispatch and manual pages.
mod cli;
// `init` and `sidecar`, which set a daemon up in one step.
mod setup;
// The admin commands, one module for each noun.
mod admin;
// `run`, `env`, confinement and `doctor`.
mod launch;
// `mcp-stdio`.
mod stdio;
// Rules files and guard files.
mod files;
// The control socket, and the `Context` that every command gets.
mod client;
// Output, and the values of flags.
mod terminal;

use std::process::ExitCode;

/// Exits 0 on success, 1 on failure and, through clap, 2 on wrong usage.
// One thread: a process with more cannot enter a user namespace.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    cli::Cli::read().run().await.unwrap_or_else(|error| {
        terminal::output::note(format!("error: {error:#}"));
        ExitCode::FAILURE
    })
}
