//! The commands that are a client of the admin API, one module for each noun.

pub mod access;
pub mod agent;
pub mod approval;
pub mod audit;
pub mod ca;
mod changes;
mod conditions;
mod explain;
pub mod fleet;
pub mod guard;
pub mod host_rule;
pub mod org;
pub mod policy;
pub mod preset;
pub mod registry;
pub mod replay;
pub mod rollout;
pub mod runs;
pub mod secret;
pub mod server;
pub mod stats;
pub mod status;
pub mod tool;
pub mod usage;
mod warnings;

use crate::client::{Context, Route};
use anyhow::Result;
use toolgate_api::EVERY_AGENT;

async fn remove(cx: &Context, collection: &Route, noun: &str, name: &str) -> Result<()> {
    cx.client.delete(&collection.join(name)).await?;
    show_removed(cx, noun, name)
}

fn show_removed(cx: &Context, noun: &str, name: &str) -> Result<()> {
    cx.out.show(&serde_json::json!({ "removed": name }), |_| format!("Removed {noun} {name}."))
}

fn describe_subject(subject: &str) -> String {
    if subject == EVERY_AGENT { "every agent".into() } else { format!("agent {subject}") }
}

/// The value of a pair of flags such as `--enable` and `--disable`, if either was given.
fn switch(on: bool, off: bool) -> Option<bool> {
    (on || off).then_some(on)
}
