//! `token` and `console`: ways for an admin to get in without the socket.

use crate::{
    client::{Context, Route},
    terminal::{
        output::{self, cells, time},
        values::word,
    },
};
use anyhow::{Result, ensure};
use toolgate_api::{AdminToken, ConsoleLink, NewAdminToken, Permission};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add an admin token, and show it once
    Add {
        name: String,
        /// What it may do
        #[arg(long, ignore_case = true, value_parser = word(Permission::ALL, Permission::as_str))]
        permission: Permission,
        /// Limit it to one org [default: global]
        #[arg(long, value_name = "ORG")]
        scope: Option<String>,
    },
    /// List the admin tokens
    List,
    /// End an admin token
    Remove { name: String },
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<()> {
        let tokens = Route::api("admin-tokens");
        match self {
            Self::Add { name, permission, scope } => {
                // Someone who writes --org means that org, and must not get a token for all of them.
                ensure!(
                    scope.is_some() || cx.chosen_org.is_none(),
                    "--org does not limit a token: use --scope {}, or leave --org out for a global token",
                    cx.org()
                );
                let new = NewAdminToken { name, permission, scope };
                cx.out.show(&cx.client.post(&tokens, &new).await?, |token: &AdminToken| {
                    format!(
                        "Added admin token {} with {permission} for {}. It is shown only once:\n\n  {}\n\n\
                         Send it to the console's port as `Authorization: Bearer`.",
                        token.name,
                        describe_scope(token),
                        token.token.as_deref().unwrap_or_default()
                    )
                })
            }
            Self::List => cx.out.list(
                &cx.client.get::<Vec<AdminToken>>(&tokens).await?,
                "No admin tokens. Add one with `toolgatectl token add NAME --permission config:read`.",
                ["NAME", "PERMISSION", "SCOPE", "CREATED"],
                |token| cells![token.name, token.permission, describe_scope(token), time(token.created_at)],
            ),
            Self::Remove { name } => super::remove(cx, &tokens, "admin token", &name).await,
        }
    }
}

fn describe_scope(token: &AdminToken) -> String {
    token.scope.as_ref().map_or("every org".into(), |org| format!("org {org}"))
}

pub async fn console(cx: &Context) -> Result<()> {
    let link: ConsoleLink = cx.client.post(&Route::api("console/login-link"), &()).await?;
    cx.out.show(&link, |link| link.url.clone())?;
    if !cx.out.json {
        output::note(format!("Open this link in a browser. It works once, until {}.", time(link.expires_at)));
    }
    Ok(())
}
