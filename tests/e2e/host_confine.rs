//! `run --confine`. Everything that a command tries to reach here is the test's own.

use crate::host::{Running, run_script};
use nix::unistd::geteuid;
use std::{
    fs,
    os::unix::{fs::chown, net::UnixListener},
};
use tokio::process::Command;
use toolgate_tests::*;

/// Each line that this prints is a gap.
const LOOK_AROUND: &str = r#"
    curl -s --noproxy '*' -o /dev/null "http://$METRICS/healthz" && echo a port on the host
    [ "$(grep -c : /proc/net/dev)" = 1 ] || echo an interface
    [ -S control.sock ] && echo the control socket
    [ -S service.sock ] && echo the socket of a service
    [ -n "$(find /run -type s)" ] && echo a socket under /run
    [ "$(ls state)" = trust ] || echo the state
    [ -s toolgate.toml ] && echo the config
    grep -qx toolgated /proc/[0-9]*/comm && echo the process
    grep ^Cap /proc/self/status | grep -v '0000000000000000$'
    grep -q '^NoNewPrivs:.1' /proc/self/status || echo new privileges
    grep -q BEGIN state/trust/bundle.pem || echo no bundle
    touch "$SSL_CERT_FILE" 2>&- && echo a writable bundle
    curl -fsS -o /dev/null "$ORIGIN" || echo no way through the proxy
    echo kept > made-inside
"#;

async fn assert_confined(gate: &Toolgate, mut command: Command) {
    let origin = Origin::fixed("text/plain", "hello").await;
    let _service = UnixListener::bind(gate.dir().join("service.sock")).unwrap();
    command.env("METRICS", &gate.status().metrics).env("ORIGIN", origin.url("/"));
    assert_eq!(Output::of(command).await.ok(), "");
    assert_eq!(fs::read_to_string(gate.dir().join("made-inside")).unwrap(), "kept\n");
}

/// `toolgatectl` behind a command that ends by executing its arguments.
fn ctl_under(gate: &Toolgate, wrapper: &[&str], arguments: &[&str]) -> Command {
    let mut command = Command::new(wrapper[0]);
    command.args(&wrapper[1..]).arg(binary("toolgatectl")).args(arguments).current_dir(gate.dir());
    command.env_clear().env("PATH", "/usr/bin:/bin").env("TOOLGATE_SOCKET", gate.socket());
    command
}

#[tokio::test]
async fn the_proxy_is_the_only_way_out_and_the_daemon_is_hidden() {
    let gate = Toolgate::start().await;
    assert_confined(&gate, run_script(&gate, &["--confine"], LOOK_AROUND)).await;
}

#[tokio::test]
async fn the_daemons_own_unprivileged_user_is_confined_too() {
    if !geteuid().is_root() {
        return eprintln!("skipped: the other tests already run unprivileged");
    }
    let as_user = ["setpriv", "--reuid=54322", "--regid=54322", "--clear-groups"];
    let mut gate = Toolgate::prepare("");
    chown(gate.dir(), Some(54322), Some(54322)).unwrap();
    gate.launch_under(&as_user).await;
    gate.add_agent("coder").await;
    let arguments = ["run", "--agent", "coder", "--confine", "--", "sh", "-c", LOOK_AROUND];
    assert_confined(&gate, ctl_under(&gate, &as_user, &arguments)).await;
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
