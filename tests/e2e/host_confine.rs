//! `run --confine`. Everything that a command tries to reach here is the test's own.

use crate::host::Running;
use std::fs;
use toolgate_tests::*;

#[tokio::test]
async fn the_proxy_is_the_only_way_out_and_the_daemon_is_hidden() {
    let gate = Toolgate::start().await;
    assert_confined(&gate, run_script(&gate, &["--confine"], LOOK_AROUND)).await;
}

#[tokio::test]
async fn replaced_files_are_hidden_again() {
    let mut gate = Toolgate::start().await;
    let script =
        "echo ready; read line; while [ -S control.sock -o -s toolgate.toml ]; do sleep 0.05; done; echo hidden";
    let mut running = Running::start(run_script(&gate, &["--confine"], script));
    running.line().await.unwrap();
    fs::copy(gate.config_file(), gate.dir().join("edited")).unwrap();
    fs::rename(gate.dir().join("edited"), gate.config_file()).unwrap();
    gate.restart().await;
    running.type_in("\n").await;
    assert_eq!(running.line().await.unwrap(), "hidden");
}

#[tokio::test]
async fn its_own_server_works_with_and_without_the_proxy() {
    let gate = Toolgate::start().await;
    let outside = Origin::start(Transport::Plain, |_| respond("text/plain", full("outside\n"))).await;
    fs::write(gate.dir().join("page"), "inside\n").unwrap();
    let script = format!(
        "python3 -m http.server --bind 127.0.0.1 8000 >/dev/null 2>&1 &
        until curl -s --noproxy '*' http://127.0.0.1:8000/page; do sleep 0.1; done
        curl -sS --proxytunnel http://127.0.0.1:8000/page
        curl -sS {0} http://localhost:8000/page {0}
        curl -fsS -o /dev/null $TOOLGATE_URL/api/mcp/yabanin/tools",
        outside.url("/")
    );
    // The output ends only if the server is killed with the command.
    let output = Output::of(run_script(&gate, &["--confine"], &script)).await;
    assert_eq!(output.ok(), "inside\ninside\noutside\ninside\noutside\n");
}

#[tokio::test]
async fn rules_hold_and_a_stopped_daemon_is_named() {
    let (mut gate, server) = (Toolgate::start().await, Origin::mcp().await);
    gate.deny("wipe").await;
    let call = format!("curl -sS -d '{}' {}", tool_call(1, "wipe", json!({})), server.url("/mcp"));
    assert_eq!(Output::of(run_script(&gate, &["--confine"], &call)).await.json()["result"]["isError"], true);
    assert!(server.seen().is_empty());

    let mut running = Running::start(run_script(&gate, &["--confine"], "echo ready; read line; curl -s $TOOLGATE_URL"));
    running.line().await.unwrap();
    gate.stop().await;
    running.type_in("\n").await;
    assert!(running.line().await.unwrap().starts_with("No answer from the Toolgate daemon"));
}

#[tokio::test]
async fn nothing_runs_where_the_kernel_forbids_it() {
    let gate = Toolgate::start().await;
    // The limit belongs to the new user namespace, and goes with it.
    let forbid = r#"echo 0 > /proc/sys/user/max_net_namespaces && exec "$0" "$@""#;
    let forbidding = ["unshare", "--user", "--map-root-user", "sh", "-c", forbid];
    let run = ctl_under(&gate, &forbidding, &["run", "--confine", "--", "touch", "ran"]);
    Output::of(run).await.fails(1, "the kernel forbids");
    assert!(!gate.dir().join("ran").exists());

    let doctor = Output::of(ctl_under(&gate, &forbidding, &["doctor"])).await;
    assert!(doctor.code == 1 && doctor.stdout.contains("FAILED   confinement"), "{doctor:?}");
}

#[tokio::test]
async fn a_hidden_working_folder_is_refused() {
    let gate = Toolgate::start().await;
    let mut command = run_script(&gate, &["--confine"], "ls");
    command.current_dir(gate.state_dir());
    Output::of(command).await.fails(1, "working folder");
}
