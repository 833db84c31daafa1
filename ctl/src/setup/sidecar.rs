//! `sidecar`: the first process of the container image. It runs the daemon, and makes it match the mounted files.

use crate::admin::rollout;
use crate::client::{Context, Route};
use crate::files::{read_guard, read_secret, read_secrets};
use crate::launch::{process::Supervisor, variables};
use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, time::Duration};
use toolgate_api::{Agent, NewSecret, OwnToken, Secret, SecretPatch, Status};

const RETRY: Duration = Duration::from_millis(50);
/// How soon a rotation of the CA shows in the shared folder.
const REFRESH: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(id = "sidecar")]
pub struct Args {
    /// Holds toolgate.toml, and any of rules.yaml, guard.yaml, secrets.yaml, secrets/ and agents/
    #[arg(long, value_name = "DIR", default_value = "/etc/toolgate")]
    files: PathBuf,
    /// Gets bundle.pem, and each agent's placeholders as ID.env
    #[arg(long, value_name = "DIR", default_value = "/shared")]
    shared: PathBuf,
    /// Start nothing. Exit with 0 if the daemon is set up and can write its trail
    #[arg(long)]
    health: bool,
}

impl Args {
    pub async fn run(self, cx: &Context) -> Result<ExitCode> {
        let status = async || cx.client.get::<Status>(&Route::api("status")).await;
        // It names the start that was set up, so one from before a restart counts for nothing.
        let ready = |status: &Status| (Path::new(&status.state_dir).join("ready"), status.started_at.to_string());
        if self.health {
            let status = status().await?;
            let (file, start) = ready(&status);
            ensure!(fs::read_to_string(file).is_ok_and(|it| it == start), "the mounted files are not in force yet");
            return status.audit_error.map_or(Ok(ExitCode::SUCCESS), |cause| Err(anyhow::anyhow!(cause)));
        }
        let mut daemon = Command::new(env::current_exe()?.with_file_name("toolgated"));
        daemon
            .arg("--config")
            .arg(self.files.join("toolgate.toml"))
            .env("CREDENTIALS_DIRECTORY", self.files.join("secrets"));
        // Or else anybody would be served, under no rule, until the files are in force.
        daemon.env("TOOLGATE_DENY_ANONYMOUS", "1");
        let set_up = async {
            let status = loop {
                match status().await {
                    Ok(status) => break status,
                    Err(_) => tokio::time::sleep(RETRY).await,
                }
            };
            self.apply(cx).await?;
            self.share("bundle.pem", &fs::read(&status.bundle_file)?)?;
            let (file, start) = ready(&status);
            fs::write(file, start)?;
            loop {
                tokio::time::sleep(REFRESH).await;
                self.share("bundle.pem", &fs::read(&status.bundle_file)?)?;
            }
        };
        tokio::select! {
            biased;
            ended = Supervisor::new()?.run(daemon, None) => ended,
            failed = set_up => failed,
        }
    }

    /// Tokens come last, so that no new agent is served before its rules hold.
    async fn apply(&self, cx: &Context) -> Result<()> {
        let present = |name: &str| Some(self.files.join(name)).filter(|path| path.exists());
        let tokens = self.tokens()?;
        if let Some(file) = present("guard.yaml") {
            cx.client.put::<Value>(&Route::api("tool-guard"), &read_guard(&file)?).await?;
        }
        let agents = cx.org_route("agents");
        let known: Vec<Agent> = cx.client.get(&agents).await?;
        for gone in known.iter().filter(|agent| !tokens.contains_key(&agent.id)) {
            cx.client.delete(&agents.join(&gone.id)).await?;
        }
        for id in tokens.keys().filter(|id| known.iter().all(|agent| agent.id != **id)) {
            cx.client.post::<Value>(&agents, &json!({"id": id})).await.with_context(|| format!("agents/{id}"))?;
        }
        if let Some(file) = present("rules.yaml") {
            rollout::apply(cx, &file).await?;
        }
        if let Some(file) = present("secrets.yaml") {
            replace_secrets(cx, read_secrets(&file)?).await.with_context(|| file.display().to_string())?;
        }
        for (id, token) in tokens {
            let placeholders = variables::placeholders(cx, Some(&id)).await?;
            let lines = placeholders.iter().map(|(name, value)| variables::export(name, value) + "\n");
            self.share(&format!("{id}.env"), lines.collect::<String>().as_bytes())?;
            let set = cx.client.put::<Agent>(&agents.join(&id).join_fixed("token"), &OwnToken { token }).await;
            set.with_context(|| format!("agents/{id}"))?;
        }
        Ok(())
    }

    /// Kubernetes keeps a volume's real files in folders whose names start with a dot.
    fn tokens(&self) -> Result<BTreeMap<String, String>> {
        let folder = self.files.join("agents");
        let advice =
            || format!("cannot read {}. Put each agent's token in a file there that has its id", folder.display());
        let names = folder
            .read_dir()
            .with_context(advice)?
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into_owned());
        names.filter(|name| !name.starts_with('.')).map(|id| Ok((id.clone(), read_secret(&folder.join(id))?))).collect()
    }

    fn share(&self, name: &str, content: &[u8]) -> Result<()> {
        use std::{io::Write, os::unix::fs::PermissionsExt};
        let file = self.shared.join(name);
        if fs::read(&file).is_ok_and(|known| known == content) {
            return Ok(());
        }
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(&self.shared)?;
            draft.write_all(content)?;
            draft.as_file().set_permissions(fs::Permissions::from_mode(0o644))?;
            anyhow::Ok(draft.persist(&file).map(drop)?)
        };
        write()
            .with_context(|| format!("cannot write {}. Mount a volume there that this user may write", file.display()))
    }
}

/// One that stays keeps its placeholder.
async fn replace_secrets(cx: &Context, wanted: Vec<NewSecret>) -> Result<()> {
    let route = cx.org_route("secrets");
    let mut known: Vec<Secret> = cx.client.get(&route).await?;
    for gone in known.extract_if(.., |it| wanted.iter().all(|new| (&new.name, new.aws) != (&it.name, it.aws))) {
        cx.client.delete(&route.join(&gone.name)).await?;
    }
    for mut new in wanted {
        ensure!(new.value.is_none(), "{}: put its value in the file secrets/{0}", new.name);
        new.credential.get_or_insert(new.name.clone());
        if known.iter().all(|it| it.name != new.name) {
            cx.client.post::<Secret>(&route, &new).await?;
            continue;
        }
        let NewSecret { name, hosts, env, agent, paths, aws, credential, .. } = new;
        let (hosts, env, agent) = (Some(hosts), (!aws).then_some(env), Some(agent.unwrap_or("*".into())));
        let patch = SecretPatch { hosts, env, agent, paths: Some(paths), value: None, credential };
        cx.client.patch::<Secret>(&route.join(&name), &patch).await?;
    }
    Ok(())
}
