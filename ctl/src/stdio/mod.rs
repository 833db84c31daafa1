//! `mcp-stdio`: MCP on standard input and output. It acts as the agent, on the agent API.

mod builtins;
mod daemon;
mod lines;
mod session;
mod wrapper;

use crate::{client::Context, terminal::output};
use anyhow::Result;
use std::{ffi::OsString, process::ExitCode};
use toolgate_api::BUILTIN_SERVER;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  toolgatectl mcp-stdio
  toolgatectl mcp-stdio --server files -- mcp-server-filesystem /srv/docs

TOOLGATE_URL and TOOLGATE_TOKEN, as `toolgatectl env` sets them, name the daemon and the agent.
TOOLGATE_TASK names the task for the audit trail.")]
pub struct Args {
    /// What rules call the wrapped server: mcp:NAME:<tool>
    #[arg(long, value_name = "NAME", requires = "command", value_parser = server_name)]
    server: Option<String>,
    /// The local MCP server to wrap; without one, the built-in tools are served
    #[arg(last = true, value_name = "CMD", requires = "server")]
    command: Vec<OsString>,
}

impl Args {
    pub async fn run(self, cx: &Context) -> Result<ExitCode> {
        let daemon = daemon::Daemon::from_env(cx.client.clone())?;
        let ended = match self.server {
            Some(server) => wrapper::run(daemon, server, &self.command).await,
            None => builtins::run(daemon).await.map(|()| 0),
        };
        // A read of standard input cannot be cancelled, and the runtime would wait for it.
        std::process::exit(ended.unwrap_or_else(|error| {
            output::note(format!("error: {error:#}"));
            1
        }))
    }
}

fn server_name(name: &str) -> Result<String, String> {
    if name.eq_ignore_ascii_case(BUILTIN_SERVER) {
        return Err("that is the name of the built-in tools; choose another".into());
    }
    Ok(name.into())
}
