//! `server` and `peer`: the MCP and the A2A registry. Only a server can be trusted or pinned.

use super::switch;
use crate::{
    client::Context,
    files::read_secret,
    terminal::output::{cells, fields, time, yes_no},
};
use anyhow::{Result, ensure};
use std::path::PathBuf;
use toolgate_api::{Credential, EndpointPatch, EndpointView, NewEndpoint, Row};

#[derive(clap::Subcommand)]
pub enum Command<R: Registry> {
    /// Give a URL a name that rules can use
    Add {
        name: String,
        #[arg(required = !R::HAS_TRUST)]
        url: Option<String>,
        #[command(flatten)]
        credential: CredentialArgs,
        #[command(flatten)]
        registry: R,
    },
    /// List the entries
    List,
    /// Show one entry. Its credential is never shown
    Show { name: String },
    /// Change some of an entry's fields
    Set {
        name: String,
        /// The new URL
        #[arg(long)]
        url: Option<String>,
        #[command(flatten)]
        credential: CredentialArgs,
        /// Drop the credential
        #[arg(long, conflicts_with = "credential_file")]
        no_credential: bool,
        #[command(flatten)]
        registry: R,
    },
    /// Remove an entry
    Remove { name: String },
}

#[derive(clap::Args)]
pub struct CredentialArgs {
    /// Read a secret from this file, or from standard input for -. The daemon sends it when it calls for an agent
    #[arg(long, value_name = "FILE")]
    credential_file: Option<PathBuf>,
    /// Send the secret as this header, in place of Authorization: Bearer
    #[arg(long, value_name = "NAME", requires = "credential_file")]
    credential_header: Option<String>,
}

impl CredentialArgs {
    fn read(self) -> Result<Option<Credential>> {
        let secret = self.credential_file.as_deref().map(read_secret).transpose()?;
        Ok(secret.map(|secret| Credential { header: self.credential_header, secret }))
    }
}

/// One of the two registries, and the flags that only it has.
pub trait Registry: clap::Args {
    const NOUN: &str;
    const ROUTE: &str;
    const HAS_TRUST: bool;

    /// What rules call the entry.
    fn pattern(name: &str) -> String;
    fn trusted(&self) -> Option<bool>;

    fn pinned(&self) -> Option<bool> {
        None
    }

    fn is_stdio(&self) -> bool {
        false
    }
}

#[derive(clap::Args)]
pub struct Servers {
    /// Believe the server's own annotations of its tools, for rules with a --class
    #[arg(long, conflicts_with = "untrusted")]
    trusted: bool,
    /// Assume the worst of each of its tools, as for a new server
    #[arg(long)]
    untrusted: bool,
    /// Pin its first whole list of tools. One that changes or is added is hidden and refused until it is accepted
    #[arg(long, conflicts_with = "unpin")]
    pin: bool,
    /// Forget the pinned list
    #[arg(long)]
    unpin: bool,
    /// For add: it has no URL, and runs behind `mcp-stdio` under this name
    #[arg(long, conflicts_with_all = ["url", "trusted", "credential_file"])]
    stdio: bool,
}

impl Registry for Servers {
    const NOUN: &str = "server";
    const ROUTE: &str = "servers";
    const HAS_TRUST: bool = true;

    fn pattern(name: &str) -> String {
        format!("mcp:{name}:*")
    }

    fn trusted(&self) -> Option<bool> {
        switch(self.trusted, self.untrusted)
    }

    fn pinned(&self) -> Option<bool> {
        switch(self.pin, self.unpin)
    }

    fn is_stdio(&self) -> bool {
        self.stdio
    }
}

#[derive(clap::Args)]
pub struct Peers {}

impl Registry for Peers {
    const NOUN: &str = "peer";
    const ROUTE: &str = "peers";
    const HAS_TRUST: bool = false;

    fn pattern(name: &str) -> String {
        format!("a2a:{name}")
    }

    fn trusted(&self) -> Option<bool> {
        None
    }
}

impl<R: Registry> Command<R> {
    pub async fn run(self, cx: &Context) -> Result<()> {
        let (entries, noun) = (cx.org_route(R::ROUTE), R::NOUN);
        match self {
            Self::Add { name, url, credential, registry } => {
                let trusted = registry.trusted().unwrap_or(false);
                let (stdio, pinned) = (registry.is_stdio(), registry.pinned().unwrap_or(false));
                ensure!(stdio || url.is_some(), "give the server's URL, or --stdio");
                let entry = NewEndpoint {
                    name,
                    url: url.unwrap_or_default(),
                    stdio,
                    pinned,
                    trusted,
                    credential: credential.read()?,
                };
                cx.out.show(&cx.client.post(&entries, &entry).await?, |Row { value, .. }: &Row<EndpointView>| {
                    format!("Added {noun} {}. Rules match it as {}.", value.name, R::pattern(&value.name))
                })
            }
            Self::List => {
                let rows: Vec<Row<EndpointView>> = cx.client.get(&entries).await?;
                let empty = format!("No {noun}s in org {}. Add one with `{} {noun} add NAME URL`.", cx.org(), cx.ctl());
                if R::HAS_TRUST {
                    cx.out.list(
                        &rows,
                        &empty,
                        ["NAME", "URL", "CREDENTIAL", "TRUSTED", "PINNED"],
                        |Row { value, .. }| {
                            cells![
                                value.name,
                                place_of(value),
                                yes_no(value.has_credential),
                                yes_no(value.trusted),
                                yes_no(value.pinned)
                            ]
                        },
                    )
                } else {
                    cx.out.list(&rows, &empty, ["NAME", "URL", "CREDENTIAL"], |Row { value, .. }| {
                        cells![value.name, value.url, yes_no(value.has_credential)]
                    })
                }
            }
            Self::Show { name } => cx.out.show(&cx.client.get(&entries.join(&name)).await?, details::<R>),
            Self::Set { name, url, credential, no_credential, registry } => {
                let credential = credential.read()?;
                let credential = (no_credential || credential.is_some()).then_some(credential);
                let patch = EndpointPatch { url, trusted: registry.trusted(), pinned: registry.pinned(), credential };
                ensure!(!registry.is_stdio(), "--stdio is for `server add`: remove the server, and add it anew");
                ensure!(patch != EndpointPatch::default(), "nothing to change; see `toolgatectl {noun} set --help`");
                cx.out.show(&cx.client.patch(&entries.join(&name), &patch).await?, details::<R>)
            }
            Self::Remove { name } => super::remove(cx, &entries, noun, &name).await,
        }
    }
}

fn details<R: Registry>(row: &Row<EndpointView>) -> String {
    let EndpointView { name, trusted, has_credential, pinned, .. } = &row.value;
    let mut lines = vec![
        ("Name", name.clone()),
        ("URL", place_of(&row.value).into()),
        ("In rules", R::pattern(name)),
        ("Credential", yes_no(*has_credential).into()),
    ];
    lines.extend(R::HAS_TRUST.then(|| ("Trusted", yes_no(*trusted).into())));
    lines.extend(R::HAS_TRUST.then(|| ("Pinned", yes_no(*pinned).into())));
    lines.extend([("Created", time(row.created_at)), ("Updated", time(row.updated_at))]);
    fields(lines)
}

fn place_of(entry: &EndpointView) -> &str {
    if entry.stdio { "(stdio)" } else { &entry.url }
}
