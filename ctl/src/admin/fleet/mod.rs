//! `fleet`. It talks to NATS itself, so the signing key never reaches a daemon.

mod approval;
mod audit;

use crate::client::{Context, Route};
use crate::files::{RulesDraft, read_guard, read_secret};
use crate::terminal::output::{cells, or_dash, time};
use anyhow::{Context as _, Result};
use serde_json::json;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use toolgate_api::{FleetHost, Status};
use toolgate_fleet::{Bundle, Bus, Login, SigningKey};
use toolgate_policy::{Guard, check_name};

#[derive(clap::Args)]
#[group(id = "fleet")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
#[command(next_help_heading = "NATS")]
struct Server {
    /// The server, such as tls://nats.example:4222 [default: the local daemon's]
    #[arg(long, global = true, env = "TOOLGATE_FLEET_URL")]
    url: Option<String>,
    /// A .creds file, an nkey's seed, or one line of USER:PASSWORD
    #[arg(long, global = true, env = "TOOLGATE_FLEET_CREDENTIALS", value_name = "FILE")]
    credentials: Option<PathBuf>,
    /// Who vouches for the server, if no public CA does
    #[arg(long, global = true, env = "TOOLGATE_FLEET_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Key {
    /// The signing key that `fleet keygen` wrote
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write a new signing key, and print the public key for hosts' trusted_keys
    Keygen { file: PathBuf },
    /// Check a rules file, sign it, and publish it as the org's rules on every host of a group
    Publish {
        file: PathBuf,
        #[command(flatten)]
        key: Key,
        /// The hosts that take it
        #[arg(long, default_value = "default")]
        group: String,
        /// Also replace their guard with this file's
        #[arg(long, value_name = "FILE")]
        guard: Option<PathBuf>,
    },
    /// List the hosts, with the bundle that each has and any that it refused
    Status,
    /// List the records of all hosts, newest first
    Audit(audit::Args),
    /// Cut an agent off on every host, also on those that are away now
    Freeze {
        id: String,
        #[command(flatten)]
        key: Key,
    },
    /// Undo `fleet freeze`
    Thaw {
        id: String,
        #[command(flatten)]
        key: Key,
    },
    /// Calls that wait on any host
    #[command(subcommand)]
    Approval(approval::Command),
}

impl Key {
    fn read(&self) -> Result<SigningKey> {
        SigningKey::read(&read_secret(&self.key)?).with_context(|| format!("--key {}", self.key.display()))
    }
}

impl Server {
    async fn connect(&self, cx: &Context) -> Result<Bus> {
        let local = match self.url {
            Some(_) => None,
            None => {
                cx.client.get::<Status>(&Route::api("status")).await.context("give --url, or start the daemon")?.fleet
            }
        };
        let url =
            self.url.as_ref().or(local.as_ref().map(|it| &it.url)).context("this host is in no fleet; give --url")?;
        let credentials_file =
            self.credentials.as_deref().or_else(|| Some(Path::new(local.as_ref()?.credentials_file.as_ref()?)));
        let ca_file = self.ca.as_deref().or_else(|| Some(Path::new(local.as_ref()?.ca_file.as_ref()?)));
        let bus = Bus::connect(Login { url, credentials_file, ca_file, node: None }).await?;
        bus.make_streams().await.map(|()| bus)
    }
}

impl Args {
    pub async fn run(self, cx: &Context) -> Result<()> {
        let (Self { command, server }, org) = (self, cx.org());
        check_name("--org", org)?;
        let is_freeze = matches!(command, Command::Freeze { .. });
        match command {
            Command::Keygen { file } => keygen(cx, &file),
            Command::Publish { file, key, group, guard } => {
                check_name("--group", &group)?;
                let (key, draft, guard) =
                    (key.read()?, RulesDraft::read(&file)?, guard.as_deref().map(read_guard).transpose()?);
                draft.check()?;
                guard.as_ref().map(Guard::compile).transpose()?;
                let serial =
                    server.connect(cx).await?.publish(&key, &group, org, &Bundle { rules: draft.rules, guard }).await?;
                let said = format!(
                    "Published bundle {serial} for org {org} in group {group}. `fleet status` shows who has it."
                );
                cx.out.show(&json!({"serial": serial, "group": group, "org": org}), |_| said)
            }
            Command::Status => cx.out.list(
                &server.connect(cx).await?.hosts().await?,
                "No host has reported yet. Each needs [fleet] in its config.",
                ["NAME", "GROUP", "SERIAL", "VERSION", "LAST HEARD", "FROZEN", "REFUSED"],
                |FleetHost { name, last_heard, report }| {
                    let refused = report.refused.as_ref().map(|it| format!("{}: {}", or_dash(it.serial), it.reason));
                    let frozen = or_dash((!report.frozen.is_empty()).then(|| report.frozen.join(" ")));
                    cells![
                        name,
                        report.group,
                        or_dash(report.serial),
                        report.version,
                        time(*last_heard),
                        frozen,
                        or_dash(refused)
                    ]
                },
            ),
            Command::Audit(args) => args.run(cx, &server.connect(cx).await?).await,
            Command::Freeze { id, key } | Command::Thaw { id, key } => {
                check_name("id", &id)?;
                let serial = server.connect(cx).await?.freeze(&key.read()?, org, &id, is_freeze).await?;
                let said = format!(
                    "Published the {} of {id}. `fleet status` shows where it is frozen.",
                    if is_freeze { "freeze" } else { "thaw" }
                );
                cx.out.show(&json!({"serial": serial, "agent": id, "org": org, "frozen": is_freeze}), |_| said)
            }
            Command::Approval(command) => command.run(cx, &server.connect(cx).await?).await,
        }
    }
}

fn keygen(cx: &Context, file: &Path) -> Result<()> {
    let text = SigningKey::generate()?;
    let created = std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(file);
    let written = created.and_then(|mut it| writeln!(it, "{text}").and_then(|()| it.sync_all()));
    written.with_context(|| format!("cannot write a new key to {}", file.display()))?;
    let public = SigningKey::read(&text)?.public();
    let said = format!(
        "Wrote the signing key. Keep it off the hosts, and give each under [fleet]:\ntrusted_keys = [\"{public}\"]"
    );
    cx.out.show(&json!({"public_key": public, "file": file}), |_| said)
}
