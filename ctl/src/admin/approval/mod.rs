//! `approval`.

mod watch;

use crate::{
    client::Context,
    terminal::{
        output::{cells, fields, or_dash, safe, safe_json, time},
        values,
    },
};
use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde_json::Value;
use std::time::Duration;
use toolgate_api::{Approval, Approve, Reject, StandingApproval};

/// How much of a call's arguments a list shows.
const PREVIEW_CHARS: usize = 160;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the calls that wait, oldest first
    List,
    /// Show each call as it comes, and take y or n. With --json, or with no terminal, only print them
    Watch,
    /// Show a waiting call with all of its arguments
    Show { id: String },
    /// Let a call go on. The guard still checks it
    Approve {
        id: String,
        /// Send these arguments in place of the agent's
        #[arg(long, value_name = "JSON", value_parser = toolgate_api::parse_exactly)]
        arguments: Option<Value>,
        /// Also approve this agent's further calls of this tool under this rule, for so long
        #[arg(long = "for", value_name = "DURATION", value_parser = values::duration)]
        period: Option<Duration>,
    },
    /// Refuse a call
    Reject {
        id: String,
        /// Tell the agent why
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// List the approvals that were given with --for, and still hold
    Standing,
    /// End an approval that was given with --for
    Revoke { id: String },
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<()> {
        let (queue, standing) = (cx.org_route("approvals"), cx.org_route("standing-approvals"));
        match self {
            Self::List => cx.out.list(
                &cx.client.get::<Vec<Approval>>(&queue).await?,
                &format!("No call waits in org {}. Calls come here from rules made with --ask.", cx.org()),
                ["ID", "AGENT", "TOOL", "RULE", "EXPIRES IN", "PART", "ARGUMENTS"],
                |call| {
                    let (part, arguments) = (or_dash(call.part.as_ref()), preview(call));
                    cells![call.id, call.agent, call.tool, call.rule, time_left(call), part, arguments]
                },
            ),
            Self::Watch => watch::run(cx).await,
            Self::Show { id } => {
                let calls: Vec<Approval> = cx.client.get(&queue).await?;
                let call = calls.iter().find(|call| call.id == id);
                cx.out.show(call.with_context(|| format!("no call {id} waits in org {}", cx.org()))?, details)
            }
            Self::Approve { id, arguments, period } => {
                // A null would reach the daemon as "no edit", and approve the arguments that the admin meant to drop.
                anyhow::ensure!(arguments != Some(Value::Null), "--arguments: write {{}} for a call with no arguments");
                let edited = if arguments.is_some() { ", with the edited arguments" } else { "" };
                let standing = period.map_or(String::new(), |period| {
                    format!(
                        " Its further calls of this tool under this rule pass for {}.",
                        humantime::format_duration(period)
                    )
                });
                let answer = Approve { arguments, for_seconds: period.map(|period| period.as_secs()) };
                let call = cx.client.post(&queue.join(&id).join_fixed("approve"), &answer).await?;
                cx.out.show(&call, |call: &Approval| {
                    let refused =
                        call.refusal.as_ref().map(|why| format!("\nIt was then refused all the same: {}", safe(why)));
                    format!("Approved {}{edited}.{standing}{}", describe(call), refused.unwrap_or_default())
                })
            }
            Self::Reject { id, reason } => {
                let call = cx.client.post(&queue.join(&id).join_fixed("reject"), &Reject { reason }).await?;
                cx.out.show(&call, |call| format!("Rejected {}.", describe(call)))
            }
            Self::Standing => cx.out.list(
                &cx.client.get::<Vec<StandingApproval>>(&standing).await?,
                &format!("No approval stands in org {}. `approval approve ID --for 1h` gives one.", cx.org()),
                ["ID", "AGENT", "TOOL", "BY", "UNTIL", "RULE"],
                |given| cells![given.id, given.agent, given.tool, given.actor, time(given.expires_at), given.rule],
            ),
            Self::Revoke { id } => super::remove(cx, &standing, "standing approval", &id).await,
        }
    }
}

fn describe(call: &Approval) -> String {
    format!("{} for agent {}", safe(&call.tool), call.agent)
}

pub fn time_left(call: &Approval) -> humantime::FormattedDuration {
    let seconds = call.expires_at.duration_since(Timestamp::now()).as_secs();
    humantime::format_duration(Duration::from_secs(seconds.try_into().unwrap_or(0)))
}

pub fn preview(call: &Approval) -> String {
    let json = call.arguments_text.clone().unwrap_or_else(|| call.arguments.to_string());
    let start: String = json.chars().take(PREVIEW_CHARS).collect();
    match json.len() - start.len() {
        0 => json,
        rest => format!("{start}… ({rest} more bytes: see `approval show`)"),
    }
}

fn details(call: &Approval) -> String {
    let head = fields([
        ("ID", call.id.clone()),
        ("Agent", call.agent.clone()),
        ("Task", or_dash(call.task.as_ref())),
        ("Tool", call.tool.clone()),
        ("Surface", call.surface.to_string()),
        ("Host", or_dash(call.host.as_ref())),
        ("Rule", call.rule.clone()),
        ("Part", or_dash(call.part.as_ref())),
        ("Waiting since", time(call.created_at)),
        ("Expires in", time_left(call).to_string()),
    ]);
    let arguments = call.arguments_text.clone().unwrap_or_else(|| format!("{:#}", call.arguments));
    format!("{head}\n\n{}", safe_json(&arguments))
}
