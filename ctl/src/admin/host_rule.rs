//! `host`.

use super::{describe_subject, warnings};
use crate::{client::Context, terminal::output::cells};
use anyhow::{Context as _, Result};
use clap::ArgGroup;
use toolgate_api::{EVERY_AGENT, HostAction, HostRule, Row};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a host rule. The most specific pattern wins
    #[command(group(ArgGroup::new("action").required(true)))]
    Add {
        name: String,
        /// Allow the hosts that match: a host, *.suffix or *, with an optional :port
        #[arg(long, group = "action", value_name = "PATTERN")]
        allow: Option<String>,
        /// Refuse the hosts that match, without resolving them
        #[arg(long, group = "action", value_name = "PATTERN")]
        deny: Option<String>,
        /// Relay their traffic unread, for pinned or mutual TLS and for other protocols. No tool rule applies there
        #[arg(long, group = "action", value_name = "PATTERN")]
        tunnel: Option<String>,
        /// The agent that the rule binds
        #[arg(long, value_name = "ID", default_value = EVERY_AGENT)]
        agent: String,
    },
    /// List the org's host rules
    List,
    /// Remove a host rule
    Remove { name: String },
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<()> {
        let rules = cx.org_route("host-rules");
        match self {
            Self::Add { name, allow, deny, tunnel, agent } => {
                let flags = [(HostAction::Allow, allow), (HostAction::Deny, deny), (HostAction::Tunnel, tunnel)];
                let chosen = flags.into_iter().find_map(|(action, host)| Some((action, host?)));
                let (action, host) = chosen.context("give --allow, --deny or --tunnel")?;
                let row: Row<HostRule> =
                    cx.client.post(&rules, &HostRule { name, subject: agent, host, action }).await?;
                cx.out.show(&row, |row| format!("Added host rule {}: {}.", row.value.name, describe(&row.value)))?;
                warnings::unknown_agent(cx, &row.value.subject).await;
                Ok(())
            }
            Self::List => cx.out.list(
                &cx.client.get::<Vec<Row<HostRule>>>(&rules).await?,
                &format!(
                    "No host rules in org {}, so every public host is allowed.\n\
                     Add one with `{} host add NAME --deny PATTERN`.",
                    cx.org(),
                    cx.ctl()
                ),
                ["NAME", "ACTION", "HOST", "AGENT"],
                |Row { value: rule, .. }| cells![rule.name, rule.action, rule.host, rule.subject],
            ),
            Self::Remove { name } => super::remove(cx, &rules, "host rule", &name).await,
        }
    }
}

pub(super) fn describe(rule: &HostRule) -> String {
    format!("{} {} for {}", rule.action, rule.host, describe_subject(&rule.subject))
}
