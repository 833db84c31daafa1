//! `fleet approval`.

use super::Key;
use crate::admin::approval::{preview, time_left};
use crate::client::Context;
use crate::terminal::output::{cells, or_dash};
use crate::terminal::values;
use anyhow::{Result, bail};
use serde::Serialize;
use std::{path::PathBuf, time::Duration};
use toolgate_api::{Approval, Approve, Reject};
use toolgate_fleet::{Bus, Order};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the calls that wait, oldest first. Without --org: of every org
    List {
        /// Not needed: listing is not signed
        #[arg(long, hide = true)]
        key: Option<PathBuf>,
    },
    /// Let a call go on
    Approve {
        id: String,
        #[command(flatten)]
        key: Key,
        /// Also approve this agent's further calls of this tool under this rule on that host, for so long
        #[arg(long = "for", value_name = "DURATION", value_parser = values::duration)]
        period: Option<Duration>,
    },
    /// Refuse a call
    Reject {
        id: String,
        #[command(flatten)]
        key: Key,
        /// Tell the agent why
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

#[derive(Serialize)]
struct Waiting {
    node: String,
    #[serde(flatten)]
    call: Approval,
}

impl Command {
    pub async fn run(self, cx: &Context, bus: &Bus) -> Result<()> {
        let hosts = bus.hosts().await?.into_iter();
        let mut all: Vec<_> = hosts
            .flat_map(|it| it.report.waiting.into_iter().map(move |call| Waiting { node: it.name.clone(), call }))
            .collect();
        all.retain(|it| {
            it.call.expires_at > jiff::Timestamp::now() && cx.chosen_org.as_ref().is_none_or(|org| *org == it.call.org)
        });
        all.sort_by_key(|it| it.call.created_at);
        let (Self::Approve { id, key, .. } | Self::Reject { id, key, .. }) = &self else {
            let header = ["ID", "NODE", "ORG", "AGENT", "TOOL", "RULE", "EXPIRES IN", "PART", "ARGUMENTS"];
            return cx.out.list(&all, "No call waits on any host.", header, |Waiting { node, call }| {
                let arguments = if call.arguments.is_null() { "(on its host)".into() } else { preview(call) };
                cells![
                    call.id,
                    node,
                    call.org,
                    call.agent,
                    call.tool,
                    call.rule,
                    time_left(call),
                    or_dash(call.part.as_ref()),
                    arguments
                ]
            });
        };
        all.retain(|it| it.call.id == *id);
        let waiting = match &all[..] {
            [waiting] => waiting,
            [] => bail!("no call {id} waits; see `toolgatectl fleet approval list`"),
            _ => bail!("several hosts claim the call {id}, so answer it on its host"),
        };
        let (key, node, org, id) = (key.read()?, waiting.node.clone(), waiting.call.org.clone(), id.clone());
        let (order, done) = match self {
            Self::Approve { period, .. } => (
                Order::Approve {
                    node,
                    org,
                    id,
                    how: Approve { arguments: None, for_seconds: period.map(|it| it.as_secs()) },
                },
                "Approved.",
            ),
            Self::Reject { reason, .. } => (Order::Reject { node, org, id, how: Reject { reason } }, "Rejected."),
            Self::List { .. } => return Ok(()),
        };
        bus.answer(&key, &waiting.node, &order).await?;
        cx.out.show(waiting, |_| done.into())
    }
}
