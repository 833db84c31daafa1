//! Whether confinement holds: runs the [probe](super::probe) under a real `run --confine`.

use super::{Finding, output_of};
use crate::{
    client::Context,
    launch::{THIS_PROGRAM, confine},
};
use anyhow::Result;
use std::{net::Ipv4Addr, process::Output};
use tokio::{net::TcpListener, process::Command};
use toolgate_api::Status;

const CHECK: &str = "confinement";
const FILES: &str = "workspace";

pub async fn examine(cx: &Context, status: &Status) -> Vec<Finding> {
    let mut findings = match run_probe(cx, status).await {
        Ok(output) if output.status.success() => {
            let fix = "Do not rely on --confine here. Confine the agent with systemd or nftables, and report this.";
            String::from_utf8_lossy(&output.stdout).lines().map(|gap| Finding::failed(CHECK, gap, fix)).collect()
        }
        Ok(output) => {
            let said = String::from_utf8_lossy(&output.stderr);
            vec![cannot_confine(said.lines().last().unwrap_or("the probe died").trim_start_matches("error: "))]
        }
        Err(error) => vec![cannot_confine(&format!("{error:#}"))],
    };
    if findings.is_empty() {
        findings.push(Finding::ok(CHECK, "the proxy is the only way out, and the daemon is hidden"));
    }
    findings.push(files(cx).await.unwrap_or_else(|error| no_workspace(&format!("{error:#}"))));
    if !confine::is_hidden_with_its_folder(status) {
        findings.push(Finding::warning(
            "socket folder",
            "the control socket shares its folder, so a restart of the daemon uncovers it for a moment under --confine",
            "Set [control] socket to a path under /run, or in a folder of its own.",
        ));
    }
    findings
}

fn cannot_confine(cause: &str) -> Finding {
    Finding::failed(CHECK, cause, "Allow the namespaces, use sudo, or confine the agent with systemd or nftables.")
}

async fn run_probe(cx: &Context, status: &Status) -> Result<Output> {
    let outside = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let mut command = Command::new(THIS_PROGRAM);
    command.arg("--socket").arg(std::path::absolute(cx.client.socket())?).current_dir("/");
    command.args(["run", "--confine", "--", THIS_PROGRAM, "confined-probe"]);
    command.arg(outside.local_addr()?.to_string()).arg(serde_json::to_string(status)?);
    Ok(output_of(&mut command).await?)
}

/// With a home and a workspace that it makes for the purpose.
async fn files(cx: &Context) -> Result<Finding> {
    const PROBE: &str = r#"echo > made || echo the workspace cannot be written
        echo > "$HOME/.cache/made" || echo a cache cannot be written
        (echo > "$HOME/made") 2>&- && echo the home can be written
        [ -e "$HOME/.ssh/key" ] && echo a key store can be read; true"#;
    let (home, workspace) = (tempfile::tempdir()?, tempfile::tempdir()?);
    std::fs::create_dir(home.path().join(".ssh"))
        .and_then(|()| std::fs::write(home.path().join(".ssh/key"), "none"))?;
    let mut command = Command::new(THIS_PROGRAM);
    command
        .arg("--socket")
        .arg(std::path::absolute(cx.client.socket())?)
        .current_dir(&workspace)
        .env("HOME", home.path());
    let output = output_of(command.args(["run", "--confine", "--workspace", ".", "--", "sh", "-c", PROBE])).await?;
    let (gaps, said) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let fix = "Do not rely on --workspace here, and report this.";
    Ok(match gaps.lines().next() {
        _ if !output.status.success() => no_workspace(said.lines().last().unwrap_or("the probe died")),
        Some(gap) => Finding::failed(FILES, gap, fix),
        None if home.path().join(".cache/made").exists() => Finding::failed(FILES, "a cache outlives its run", fix),
        None => Finding::ok(FILES, "only the workspace can be changed, and key stores are hidden"),
    })
}

fn no_workspace(cause: &str) -> Finding {
    Finding::warning(
        FILES,
        cause.trim_start_matches("error: "),
        "Use a newer kernel, or --confine without --workspace.",
    )
}
