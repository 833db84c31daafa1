//! `host`.

use super::{conditions, describe_subject, warnings};
use crate::{
    client::Context,
    terminal::output::{cells, or_dash},
};
use anyhow::{Context as _, Result};
use clap::ArgGroup;
use toolgate_api::{EVERY_AGENT, HostAction, HostConditions, HostRule, Row, Saved};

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
        /// Only requests with this method. Repeat it for any of several
        #[arg(long)]
        method: Vec<String>,
        /// Only requests whose path matches, such as '/repos/**'. Repeat it for any of several; '!GLOB' excepts
        #[arg(long, value_name = "GLOB")]
        path: Vec<String>,
        /// Only once the run has this label. Repeat it for any of several
        #[arg(long, value_name = "LABEL")]
        after: Vec<String>,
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
            Self::Add { name, allow, deny, tunnel, agent, method, path, after } => {
                let flags = [(HostAction::Allow, allow), (HostAction::Deny, deny), (HostAction::Tunnel, tunnel)];
                let chosen = flags.into_iter().find_map(|(action, host)| Some((action, host?)));
                let (action, host) = chosen.context("give --allow, --deny or --tunnel")?;
                let rule =
                    HostRule { name, subject: agent, host, action, when: HostConditions { method, path, after } };
                let row: Saved<HostRule> = cx.client.post(&rules, &rule).await?;
                cx.out.show(&row, |row| format!("Added host rule {}: {}.", row.value.name, describe(&row.value)))?;
                warnings::show(&row.warnings);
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
                ["NAME", "ACTION", "HOST", "AGENT", "WHEN"],
                |Row { value: rule, .. }| {
                    let when = or_dash(conditions::whole(conditions::of_host_rule(&rule.when)));
                    cells![rule.name, rule.action, rule.host, rule.subject, when]
                },
            ),
            Self::Remove { name } => super::remove(cx, &rules, "host rule", &name).await,
        }
    }
}

pub(super) fn describe(rule: &HostRule) -> String {
    let when =
        conditions::whole(conditions::of_host_rule(&rule.when)).map_or(String::new(), |when| format!(", {when}"));
    format!("{} {} for {}{when}", rule.action, rule.host, describe_subject(&rule.subject))
}
