//! Agents and commands that run as other users.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use tokio::process::Command;
use toolgate_tests::*;

pub async fn a_uid_names_its_agent_and_takes_no_other_agents_token() {
    const USER: u32 = 61_234;
    let (gate, origin) = (Toolgate::start().await, Origin::start(Transport::Plain, Origin::answer_mcp).await);
    let own = gate.api("POST", &format!("{ORG}/agents"), json!({"id": "service", "uid": USER})).await["token"].take();
    let other = gate.add_agent("other").await;
    let curl = async |uid: u32, login: &str| {
        let proxy = format!("http://{login}{}", gate.status().proxy);
        let mut command = Command::new("curl");
        command
            .args(["-qs", "--noproxy", "", "-x", &proxy, "-d", &tool_call(1, "read", json!({})), &origin.url("/mcp")])
            .uid(uid);
        Output::of(command).await.ok()
    };
    assert!(curl(USER, "").await.contains("ran read"));
    assert!(curl(USER, &format!("x:{}@", own.as_str().unwrap())).await.contains("ran read"));
    assert!(curl(USER, &format!("x:{other}@")).await.contains("authentication_error"));
    assert!(curl(USER + 1, "").await.contains("authentication_error"));
    gate.records("kind=call&agent=service", 2).await;
}

pub async fn another_user_is_known_by_its_own_uid() {
    let (gate, server) = (Toolgate::start().await, Origin::mcp().await);
    fs::set_permissions(gate.dir(), fs::Permissions::from_mode(0o700)).unwrap();
    gate.ctl(&["agent", "add", "builder", "--uid", "54321"]).await.ok();
    gate.add_agent("coder").await;
    let call = format!("curl -sS -d '{}' {}", tool_call(1, "read", json!({})), server.url("/mcp"));
    for mode in MODES {
        let flags = [mode, &["--user", "54321"]].concat();
        assert_eq!(Output::of(run_script(&gate, &flags, "id -u; id -G")).await.ok(), "54321\n54321\n");
        Output::of(run_script(&gate, &flags, &call)).await.ok();
        let as_another_agent = Output::of(run_script(&gate, &[&flags[..], &["--agent", "coder"]].concat(), &call));
        as_another_agent.await.fails(56, "407");
    }
    assert!(gate.records("kind=call", 2).await.iter().all(|call| call["agent"] == "builder"));
}

pub async fn run_does_not_warn_of_a_user_who_cannot_administer() {
    let gate = Toolgate::start().await;
    let run = Output::of(run_script(&gate, &["--user", "nobody"], "true")).await;
    assert!(run.code == 0 && !run.stderr.contains("can administer"), "{run:?}");
}

pub async fn the_daemons_own_unprivileged_user_is_confined_too() {
    let as_user = ["setpriv", "--reuid=54322", "--regid=54322", "--clear-groups"];
    let mut gate = Toolgate::prepare("");
    chown(gate.dir(), Some(54322), Some(54322)).unwrap();
    gate.launch_under(&as_user).await;
    gate.add_agent("coder").await;
    let arguments = ["run", "--agent", "coder", "--confine", "--", "sh", "-c", LOOK_AROUND];
    assert_confined(&gate, ctl_under(&gate, &as_user, &arguments)).await;
}

/// The kernel lets uid 0 be mapped into a user namespace only with CAP_SETFCAP, which a confined command lacks.
pub async fn an_agents_own_sandbox_runs_as_a_user_and_root_is_told_so() {
    const SANDBOX: &str =
        "bwrap --unshare-user --unshare-pid --unshare-net --ro-bind / / --proc /proc --dev /dev id -u";
    let gate = Toolgate::start().await;
    let as_root = Output::of(run_script(&gate, &["--confine"], SANDBOX)).await;
    assert!(as_root.stderr.contains("(bubblewrap, in Codex) cannot start in it. Add --user"), "{as_root:?}");
    let as_user = Output::of(run_script(&gate, &["--confine", "--user", "54323"], SANDBOX)).await;
    assert_eq!(as_user.ok(), "54323\n");
}
