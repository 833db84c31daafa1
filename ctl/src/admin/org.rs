//! `org` and `mode`.

use super::status::describe_mode;
use crate::{
    client::{Context, Route},
    terminal::output::{cells, time},
};
use anyhow::Result;
use toolgate_api::{Mode, ModeSetting, NewOrg, Org, RemoveOrg};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add an org, with no agents and no rules
    Add { name: String },
    /// List the orgs
    List,
    /// Remove an org
    Remove {
        name: String,
        /// Remove its agents with it
        #[arg(long)]
        force: bool,
    },
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<()> {
        let orgs = Route::api("organizations");
        match self {
            Self::Add { name } => cx.out.show(&cx.client.post(&orgs, &NewOrg { name }).await?, |org: &Org| {
                format!("Added org {0}. Work on it with --org {0}.", org.name)
            }),
            Self::List => cx.out.list(
                &cx.client.get::<Vec<Org>>(&orgs).await?,
                "No orgs. Add one with `toolgatectl org add NAME`.",
                ["NAME", "MODE", "AGENTS", "POLICIES", "CREATED"],
                |org| cells![org.name, org.mode, org.agents, org.policies, time(org.created_at)],
            ),
            Self::Remove { name, force } => {
                cx.client.delete(&orgs.join(&name).query(&RemoveOrg { force })?).await?;
                super::show_removed(cx, "org", &name)
            }
        }
    }
}

pub async fn mode(cx: &Context, mode: Option<Mode>) -> Result<()> {
    let route = cx.org_route("mode");
    let setting: ModeSetting = match mode {
        Some(mode) => cx.client.put(&route, &ModeSetting { mode }).await?,
        None => cx.client.get(&route).await?,
    };
    cx.out.show(&setting, |setting| format!("Mode: {}.", describe_mode(cx.org(), setting.mode)))
}
