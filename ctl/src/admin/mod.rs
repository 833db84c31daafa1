//! The commands that are a client of the admin API, one module for each noun.

pub mod access;
pub mod agent;
pub mod approval;
pub mod audit;
pub mod ca;
mod changes;
pub mod guard;
pub mod host_rule;
pub mod org;
pub mod policy;
pub mod preset;
pub mod registry;
pub mod replay;
pub mod rollout;
pub mod stats;
pub mod status;

use crate::{cli::Context, client::Route, output};
use anyhow::Result;
use toolgate_api::{ANONYMOUS_AGENT, Agent, EVERY_AGENT};

async fn remove(cx: &Context, collection: &Route, noun: &str, name: &str) -> Result<()> {
    cx.client.delete(&collection.join(name)).await?;
    show_removed(cx, noun, name)
}

fn show_removed(cx: &Context, noun: &str, name: &str) -> Result<()> {
    cx.out.show(&serde_json::json!({ "removed": name }), |_| format!("Removed {noun} {name}."))
}

/// A rule may come before its agent, but a mistyped id would protect nobody without a word.
async fn warn_of_unknown_agent(cx: &Context, id: &str) {
    if [EVERY_AGENT, ANONYMOUS_AGENT].contains(&id) {
        return;
    }
    let agents = cx.client.get::<Vec<Agent>>(&cx.org_route("agents")).await;
    if agents.is_ok_and(|agents| agents.iter().all(|agent| agent.id != id)) {
        output::note(format!("warning: org {} has no agent {id} yet; see `toolgatectl agent list`", cx.org()));
    }
}

fn describe_subject(subject: &str) -> String {
    if subject == EVERY_AGENT { "every agent".into() } else { format!("agent {subject}") }
}

/// The value of a pair of flags such as `--enable` and `--disable`, if either was given.
fn switch(on: bool, off: bool) -> Option<bool> {
    (on || off).then_some(on)
}
