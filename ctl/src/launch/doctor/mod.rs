//! `doctor`. It talks only to the daemon and to loopback.

mod clients;
mod confinement;
mod daemon;
pub mod probe;

use super::{lease::Lease, variables};
use crate::{client::Context, terminal::output};
use anyhow::{Context as _, Result};
use serde::Serialize;
use std::{
    process::{ExitCode, Output, Stdio},
    time::Duration,
};
use tokio::process::Command;
use toolgate_api::{Agent, NewAgentToken, Status};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[group(id = "doctor")]
#[command(after_help = "Example:
  sudo toolgatectl doctor

Exits 1 if a check fails. A warning does not count.")]
pub struct Args {
    /// Try the clients as this agent [default: no agent if the daemon serves that, or else the first that fits]
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Grade {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Grade,
    detail: String,
    fix: Option<String>,
}

impl Finding {
    fn ok(check: &'static str, detail: impl Into<String>) -> Self {
        Self { check, status: Grade::Ok, detail: detail.into(), fix: None }
    }

    fn warning(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { check, status: Grade::Warning, detail: detail.into(), fix: Some(fix.into()) }
    }

    fn failed(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Grade::Failed, ..Self::warning(check, detail, fix) }
    }

    fn lines(&self) -> String {
        let grade = match self.status {
            Grade::Ok => "ok",
            Grade::Warning => "warning",
            Grade::Failed => "FAILED",
        };
        let fix = self.fix.as_ref().map_or_else(String::new, |fix| format!("\n{:9}Fix: {fix}", ""));
        format!("{grade:9}{}: {}{fix}", self.check, output::safe(&self.detail))
    }
}

impl Args {
    pub async fn run(self, cx: &Context) -> Result<ExitCode> {
        let findings = self.examine(cx).await?;
        cx.out.show(&findings, |findings| findings.iter().map(Finding::lines).collect::<Vec<_>>().join("\n"))?;
        let failed = findings.iter().any(|finding| finding.status == Grade::Failed);
        Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    async fn examine(&self, cx: &Context) -> Result<Vec<Finding>> {
        let status = match daemon::status(cx).await {
            Ok(status) => status,
            Err(finding) => return Ok(vec![finding]),
        };
        let mut findings = daemon::examine(cx, &status).await?;
        findings.extend(self.try_clients(cx, &status).await?);
        findings.extend(confinement::examine(cx, &status).await);
        Ok(findings)
    }

    async fn try_clients(&self, cx: &Context, status: &Status) -> Result<Vec<Finding>> {
        let lease = match &self.agent {
            Some(agent) => Some(Lease::take(cx, agent, NewAgentToken::default()).await?),
            None if status.anonymous => None,
            None => match any_lease(cx).await {
                Ok(lease) => Some(lease),
                Err(error) => {
                    let detail = format!("not tried, since the proxy wants an agent's token: {error:#}");
                    return Ok(vec![Finding::warning("clients", detail, "Run doctor as an admin, with --agent ID.")]);
                }
            },
        };
        let (proxy, token) = (variables::proxy_address(status)?, lease.as_ref().map(|lease| &lease.token));
        let findings = clients::examine(&variables::for_agent(proxy, &status.bundle_file, token), proxy.port()).await;
        if let Some(lease) = lease {
            lease.end().await;
        }
        Ok(findings)
    }
}

async fn any_lease(cx: &Context) -> Result<Lease> {
    let agents: Vec<Agent> = cx.client.get(&cx.org_route("agents")).await?;
    let agent = agents.iter().find(|agent| !agent.frozen).context("the org has no active agent")?;
    Lease::take(cx, &agent.id, NewAgentToken::default()).await
}

async fn output_of(command: &mut Command) -> std::io::Result<Output> {
    tokio::time::timeout(PATIENCE, command.stdin(Stdio::null()).kill_on_drop(true).output()).await?
}
