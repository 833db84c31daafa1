//! The command line: global flags, and which module runs which command.

use crate::{
    admin,
    client::{Client, Route},
    output::Output,
};
use anyhow::Result;
use clap::{Parser, Subcommand};
use std::{path::PathBuf, process::ExitCode};
use toolgate_api::DEFAULT_ORG;

/// Decide which tool calls AI agents may make
#[derive(Parser)]
#[command(name = "toolgatectl", version, max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,

    /// The daemon's control socket
    #[arg(long, global = true, env = "TOOLGATE_SOCKET", value_name = "PATH", help_heading = "Global options")]
    socket: Option<PathBuf>,
    /// The org to work on [default: default]
    #[arg(long, global = true, help_heading = "Global options")]
    org: Option<String>,
    /// Print JSON, for scripts
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Show the daemon's addresses, mode and health
    Status,
}

impl Cli {
    pub async fn run(self) -> Result<ExitCode> {
        let cx = &Context { client: Client::new(self.socket), out: Output { json: self.json }, chosen_org: self.org };
        match self.command {
            // A command with an exit status of its own returns it: `Command::X(args) => return args.run(cx).await`.
            Command::Status => admin::status::run(cx).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// What every command gets.
pub struct Context {
    pub client: Client,
    pub out: Output,
    /// `--org`, if it was given.
    pub chosen_org: Option<String>,
}

impl Context {
    pub fn org(&self) -> &str {
        self.chosen_org.as_deref().unwrap_or(DEFAULT_ORG)
    }

    /// `/api/organizations/{org}/{path}`.
    pub fn org_route(&self, path: &'static str) -> Route {
        Route::api("organizations").join(self.org()).join_fixed(path)
    }
}
