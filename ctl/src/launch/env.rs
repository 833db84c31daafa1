//! `env`.

use super::{variables, workplace};
use crate::{
    client::{Context, Route},
    terminal::{output, values},
};
use anyhow::Result;
use std::time::Duration;
use toolgate_api::{AgentToken, NewAgentToken, Status};

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  eval "$(toolgatectl env)"
  eval "$(sudo toolgatectl env --agent coder --ttl 8h)""#)]
pub struct Args {
    /// Mint a further token for this agent, and put it in the variables. This directory becomes its workspace
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// How long that token lasts [default: 30d]
    #[arg(long, value_name = "DURATION", requires = "agent", value_parser = values::duration)]
    ttl: Option<Duration>,
    /// The proxy's address as the agent sees it, such as toolgate:8877 from another container
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    proxy: Option<String>,
    /// The CA bundle's path as the agent sees it
    #[arg(long, value_name = "FILE", value_parser = values::directory)]
    bundle: Option<String>,
}

fn address(text: &str) -> Result<String, String> {
    let text = text.trim_start_matches("http://").trim_end_matches('/');
    toolgate_policy::HostPort::parse(text, None).map(|_| text.into()).map_err(|_| "write it like toolgate:8877".into())
}

impl Args {
    pub async fn run(self, cx: &Context) -> Result<()> {
        let status: Status = cx.client.get(&Route::api("status")).await?;
        let proxy = self.proxy.clone().unwrap_or(variables::proxy_address(&status)?.to_string());
        let token: Option<AgentToken> = match &self.agent {
            Some(agent) => {
                let new = NewAgentToken {
                    ttl_seconds: self.ttl.map(|ttl| ttl.as_secs()),
                    ..workplace::token_for(None, None)
                };
                Some(cx.client.post(&tokens_route(cx, agent), &new).await?)
            }
            None => None,
        };
        if token.is_none() {
            warn_if_nobody_is_served(&status);
        }
        let mut variables = variables::placeholders(cx, self.agent.as_deref()).await?;
        variables.extend(variables::for_agent(
            proxy,
            self.bundle.as_ref().unwrap_or(&status.bundle_file),
            token.as_ref(),
        ));
        if cx.out.json {
            return cx.out.show(&variables, |_| String::new());
        }
        // Printed as it is: a shell must get each value exactly.
        let exports = variables.iter().map(|(name, value)| variables::export(name, value));
        output::print(&exports.collect::<Vec<_>>().join("\n"))
    }
}

pub(super) fn tokens_route(cx: &Context, agent: &str) -> Route {
    cx.org_route("agents").join(agent).join_fixed("tokens")
}

pub(super) fn warn_if_nobody_is_served(status: &Status) {
    if !status.anonymous {
        output::note("note: the daemon refuses callers with no token, unless their uid is an agent's. Add --agent ID.");
    }
}
