//! `preset`.

use super::policy;
use crate::{
    client::Context,
    terminal::output::{cells, count, table},
};
use anyhow::{Context as _, Result};
use toolgate_api::{Preset, PresetApplied};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the presets
    List,
    /// Show the rules that a preset would add
    Show { name: String },
    /// Add a preset's rules as ordinary policies, skipping those that exist
    Apply { name: String },
    /// Remove the policies that a preset added, edited ones too
    Remove { name: String },
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<()> {
        let route = cx.org_route("tool-policies/presets");
        match self {
            Self::List => cx.out.list(
                &cx.client.get::<Vec<Preset>>(&route).await?,
                "No presets.",
                ["NAME", "RULES", "DESCRIPTION"],
                |preset| cells![preset.name, preset.policies.len(), preset.description],
            ),
            Self::Show { name } => {
                let presets: Vec<Preset> = cx.client.get(&route).await?;
                let preset = presets.iter().find(|preset| preset.name == name);
                let preset = preset.with_context(|| format!("no preset {name}; see `toolgatectl preset list`"))?;
                cx.out.show(preset, |Preset { description, policies, .. }| {
                    format!("{description}\n\n{}", table(policy::HEADER, policies.iter().map(policy::row_of)))
                })
            }
            Self::Remove { name } => super::remove(cx, &route, "the policies of preset", &name).await,
            Self::Apply { name } => {
                cx.out.show(&cx.client.post(&route.join(&name), &()).await?, |applied: &PresetApplied| {
                    format!(
                        "Applied preset {name}: added {} and skipped {} that existed.\n\
                         It knows common tool names only; review it with `{} policy list`.",
                        count(applied.created, "rule"),
                        applied.skipped_existing,
                        cx.ctl()
                    )
                })
            }
        }
    }
}
