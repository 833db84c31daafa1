//! `env`, `run` and `doctor`.

use nix::{sys::signal::kill, unistd::Pid};
use std::{fs, process::Stdio};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};
use toolgate_tests::*;

/// A command that the test talks to. Dropping it kills the command.
pub struct Running {
    pub child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// `None` once every process that had the output has ended.
    pub async fn line(&mut self) -> Option<String> {
        soon("a line", self.lines.next_line()).await.unwrap()
    }

    pub async fn type_in(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).await.unwrap();
    }

    pub async fn code(&mut self) -> Option<i32> {
        soon("the command to end", self.child.wait()).await.unwrap().code()
    }
}

#[tokio::test]
async fn env_is_all_that_a_shell_needs() {
    let mut gate = Toolgate::prepare("");
    gate.configure(&format!(r#"state_dir = "{}/it's $HOME""#, gate.dir().display()));
    gate.launch().await;
    gate.add_agent("coder").await;
    gate.deny("wipe").await;
    let server = Origin::mcp().await;

    let exports = gate.ctl(&["env", "--agent", "coder", "--ttl", "1h"]).await.ok();
    let script = format!("{exports}\ncurl -sS -d '{}' {}", tool_call(1, "wipe", json!({})), server.url("/mcp"));
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).env("no_proxy", "*");
    assert_eq!(Output::of(shell).await.json()["result"]["isError"], true);
    assert_eq!(gate.records("kind=call", 1).await[0]["agent"], "coder");

    let plain = gate.ctl(&["env", "--json"]).await.json();
    assert_eq!(plain["https_proxy"], format!("http://{}", gate.status().proxy));
    assert_eq!(plain["SSL_CERT_FILE"], gate.status().bundle_file);
    gate.ctl(&["env", "--agent", "nobody"]).await.fails(1, "nobody");
    gate.ctl(&["env", "--ttl", "1h"]).await.fails(2, "--agent");
}

#[tokio::test]
async fn run_exits_as_its_command_does() {
    let gate = Toolgate::start().await;
    for mode in MODES {
        for (script, code) in [("true", 0), ("exit 7", 7), ("kill -KILL $$", 137), ("kill -40 $$", 168)] {
            assert_eq!(Output::of(run_script(&gate, mode, script)).await.code, code, "{mode:?} {script}");
        }
        gate.ctl(&[&["run"], mode, &["--", "no-such-program"]].concat()).await.fails(127, "no-such-program");
        gate.ctl(&[&["run"], mode, &["--", "/etc/passwd"]].concat()).await.fails(126, "/etc/passwd");
        let words = ["--", "printf", "%s|", "--json", "--", "", "a b"];
        assert_eq!(gate.ctl(&[&["run"], mode, &words].concat()).await.ok(), "--json|--||a b|");
    }
    Output::of(run_script(&gate, &["--user", "no-such-user"], "true")).await.fails(1, "no-such-user");
}

#[tokio::test]
async fn run_passes_on_signals() {
    let gate = Toolgate::start().await;
    for mode in MODES {
        for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGUSR1] {
            let script = format!("trap 'exit 9' {}; echo ready; read line", signal as i32);
            // A shell cannot trap a signal that it inherits as ignored, as it does when the tests run under nohup.
            let command = [&["run"], mode, &["--", "env", "--default-signal", "sh", "-c", &script]].concat();
            let mut running = Running::start(gate.ctl_command(&command));
            running.line().await.unwrap();
            let _open_input = running.child.stdin.take();
            kill(Pid::from_raw(running.child.id().unwrap() as i32), signal).unwrap();
            assert_eq!(running.code().await, Some(9), "{mode:?} {signal}");
        }
    }
}

#[tokio::test]
async fn the_command_has_the_terminal_and_gets_one_interrupt() {
    const COUNT_INTERRUPTS: &str = "
import signal, time
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
print('ready', open('/dev/tty').isatty())
while not seen: time.sleep(0.01)
time.sleep(0.5)
print('interrupts', len(seen))";
    let gate = Toolgate::start().await;
    fs::write(gate.dir().join("count.py"), COUNT_INTERRUPTS).unwrap();
    for mode in MODES {
        let line = format!("exec '{}' run {} -- python3 count.py 2>&-", binary("toolgatectl").display(), mode.concat());
        let mut terminal = Command::new("script");
        terminal.args(["-qec", &line, "/dev/null"]).current_dir(gate.dir()).env("TOOLGATE_SOCKET", gate.socket());
        let mut running = Running::start(terminal);
        assert_eq!(running.line().await.unwrap(), "ready True");
        running.type_in("\x03").await;
        assert_eq!(running.line().await.unwrap(), "^Cinterrupts 1", "{mode:?}");
        assert_eq!(running.code().await, Some(0));
    }
}

#[tokio::test]
async fn the_token_ends_with_the_command_however_it_ends() {
    let (gate, server) = (Toolgate::start().await, Origin::mcp().await);
    gate.add_agent("coder").await;
    let is_refused = async |token: &str| {
        let mut raw = Command::new("curl");
        raw.args(["-q", "-s", "--noproxy", "", "-o", "/dev/null", "-w", "%{http_connect}", &server.url("/")]);
        raw.args(["--proxy", &format!("http://coder:{token}@{}", gate.status().proxy)]);
        Output::of(raw).await.stdout == "407"
    };
    for mode in MODES {
        let flags = [mode, &["--agent", "coder"]].concat();
        let token = Output::of(run_script(&gate, &flags, "printf $TOOLGATE_TOKEN")).await.ok();
        assert!(is_refused(&token).await);

        let mut running = Running::start(run_script(&gate, &flags, "echo $TOOLGATE_TOKEN; exec sleep 100"));
        let token = running.line().await.unwrap();
        assert!(!is_refused(&token).await);
        running.child.kill().await.unwrap();
        assert_eq!(running.line().await, None, "the command outlived toolgatectl");
        until("the token to end", async || is_refused(&token).await).await;
    }
}

#[tokio::test]
async fn the_token_is_held_again_after_a_restart() {
    let mut gate = Toolgate::start().await;
    gate.add_agent("coder").await;
    let mut command = run_script(&gate, &["--agent", "coder"], "echo ready; read line");
    command.stderr(Stdio::piped());
    let mut running = Running::start(command);
    running.line().await.unwrap();
    gate.restart().await;
    // Only a holder that has come back learns that the token is gone.
    gate.ctl(&["agent", "rotate", "coder"]).await.ok();
    let mut remarks = BufReader::new(running.child.stderr.take().unwrap()).lines();
    while !soon("a remark", remarks.next_line()).await.unwrap().unwrap().contains("token has ended") {}
}

#[tokio::test]
async fn run_warns_of_a_command_that_can_administer() {
    let gate = Toolgate::start().await;
    let warns = async |flags| Output::of(run_script(&gate, flags, "true")).await.stderr.contains("can administer");
    assert!(warns(&[]).await);
    assert!(!warns(&["--confine"]).await);
}

#[tokio::test]
async fn only_root_may_name_another_user() {
    let gate = Toolgate::start().await;
    let not_root = ["unshare", "--user", "--map-user=54321"];
    Output::of(ctl_under(&gate, &not_root, &["run", "--user", "nobody", "--", "true"])).await.fails(1, "only root");
}

fn finding<'a>(findings: &'a Value, check: &str) -> &'a Value {
    let found = findings.as_array().unwrap().iter().find(|finding| finding["check"] == check);
    found.unwrap_or_else(|| panic!("no {check} in {findings:#}"))
}

#[tokio::test]
async fn doctor_passes_a_sound_host() {
    let gate = Toolgate::start().await;
    gate.add_agent("coder").await;
    let findings = gate.ctl(&["doctor", "--json"]).await.json();
    for check in ["socket", "proxy", "audit", "ca", "curl", "git", "python", "confinement"] {
        assert_eq!(finding(&findings, check)["status"], "ok", "{findings:#}");
    }
}

#[tokio::test]
async fn doctor_fails_with_a_fix_for_each_fault() {
    let mut gate = Toolgate::start().await;
    fs::copy(gate.dir().join("origins.pem"), &gate.status().bundle_file).unwrap();
    let broken = gate.ctl(&["doctor", "--json"]).await;
    assert_eq!(broken.code, 1);
    let findings = serde_json::from_str(&broken.stdout).unwrap();
    for (check, detail) in [("bundle", "lacks the CA"), ("curl", "certificate"), ("python", "certificate")] {
        let finding = finding(&findings, check);
        assert!(finding["status"] == "failed" && finding["fix"].is_string(), "{finding}");
        assert!(finding["detail"].as_str().unwrap().contains(detail), "{finding}");
    }

    gate.stop().await;
    let stopped = gate.ctl(&["doctor"]).await;
    assert!(stopped.code == 1 && stopped.stdout.contains("Fix: Start it"), "{stopped:?}");
}
