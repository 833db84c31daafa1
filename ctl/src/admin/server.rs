//! `server`: the registry's commands, and the tools of a pinned server.

use super::registry;
use crate::client::Context;
use crate::terminal::output::{cells, count, safe, table};
use anyhow::Result;
use toolgate_api::{AcceptTools, PinState, PinnedTool};

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Registry(registry::Command<registry::Servers>),
    /// List a pinned server's tools, and show how each that has changed differs
    Tools { name: String },
    /// Pin a changed or new tool as it is now, or all of them
    Accept {
        name: String,
        tool: Option<String>,
        /// Accept it only if this is still its digest, as `server tools` showed it
        #[arg(long, value_name = "HEX", requires = "tool")]
        sha256: Option<String>,
    },
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<()> {
        let route = |name: &str, part| cx.org_route("servers").join(name).join_fixed(part);
        match self {
            Self::Registry(command) => command.run(cx).await,
            Self::Tools { name } => {
                cx.out.show(&cx.client.get::<Vec<_>>(&route(&name, "tools")).await?, |tools| describe(tools))
            }
            Self::Accept { name, tool, sha256 } => {
                let tools: Vec<PinnedTool> =
                    cx.client.post(&route(&name, "accept"), &AcceptTools { tool, sha256 }).await?;
                let hidden = tools.iter().filter(|tool| tool.state != PinState::Pinned).count();
                cx.out.show(&tools, |_| format!("Accepted. {name} has {} hidden.", count(hidden as u64, "tool")))
            }
        }
    }
}

fn describe(tools: &[PinnedTool]) -> String {
    if tools.is_empty() {
        return "No list has passed yet. The first whole one is pinned.".into();
    }
    let differences = tools.iter().filter_map(|PinnedTool { name, state, sha256, difference }| {
        let lines: Vec<_> = difference.as_ref()?.lines().map(safe).collect();
        Some(format!("{} is {state} (sha256 {sha256}):\n{}", safe(name), lines.join("\n")))
    });
    let list = table(["NAME", "STATE"], tools.iter().map(|tool| cells![tool.name, tool.state]));
    [list].into_iter().chain(differences).collect::<Vec<_>>().join("\n\n")
}
