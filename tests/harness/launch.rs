//! Commands under `toolgatectl run`.

use crate::{Origin, Output, Toolgate, binary};
use std::{fs, os::unix::net::UnixListener};
use tokio::process::Command;

/// Every promise of `run` holds in both.
pub const MODES: [&[&str]; 2] = [&[], &["--confine"]];

pub fn run_script(gate: &Toolgate, flags: &[&str], script: &str) -> Command {
    gate.ctl_command(&[&["run"], flags, &["--", "sh", "-c", script]].concat())
}

/// Each line that this prints is a gap.
pub const LOOK_AROUND: &str = r#"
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

/// Runs a command whose script is [`LOOK_AROUND`].
pub async fn assert_confined(gate: &Toolgate, mut command: Command) {
    let origin = Origin::fixed("text/plain", "hello").await;
    let _service = UnixListener::bind(gate.dir().join("service.sock")).unwrap();
    command.env("METRICS", &gate.status().metrics).env("ORIGIN", origin.url("/"));
    assert_eq!(Output::of(command).await.ok(), "");
    assert_eq!(fs::read_to_string(gate.dir().join("made-inside")).unwrap(), "kept\n");
}

/// `toolgatectl` behind a command that ends by executing its arguments.
pub fn ctl_under(gate: &Toolgate, wrapper: &[&str], arguments: &[&str]) -> Command {
    let mut command = Command::new(wrapper[0]);
    command.args(&wrapper[1..]).arg(binary("toolgatectl")).args(arguments).current_dir(gate.dir());
    command.env_clear().env("PATH", "/usr/bin:/bin").env("TOOLGATE_SOCKET", gate.socket());
    command
}
