//! `approval watch`, on a real terminal and without one.

use crate::host::Running;
use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use tokio::{process::Child, task::JoinHandle};
use toolgate_tests::*;

const QUESTION: &str = "[s]kip: ";

struct Terminal {
    child: Child,
    keys: File,
    screen: Arc<Mutex<Vec<u8>>>,
    read: usize,
}

impl Terminal {
    fn watch(gate: &Toolgate, flags: &[&str]) -> Self {
        let pty = nix::pty::openpty(None, None).unwrap();
        // Copies are closed on exec, so that no other test's child keeps the terminal open.
        let (keys, side) = (File::from(pty.master.try_clone().unwrap()), || pty.slave.try_clone().unwrap());
        let mut command = gate.ctl_command(&[&["approval", "watch"], flags].concat());
        let child = command.stdin(side()).stdout(side()).stderr(side()).kill_on_drop(true).spawn().unwrap();
        let (screen, mut output) = (Arc::<Mutex<Vec<u8>>>::default(), keys.try_clone().unwrap());
        let shown = screen.clone();
        std::thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut piece) {
                shown.lock().unwrap().extend(&piece[..length]);
            }
        });
        Self { child, keys, screen, read: 0 }
    }

    /// What was shown since the last time, up to and including `text`.
    async fn until(&mut self, text: &str) -> String {
        let shown = eventually(text, async || {
            let new = String::from_utf8_lossy(&self.screen.lock().unwrap()[self.read..]).into_owned();
            new.find(text).map(|at| new[..at + text.len()].to_owned())
        });
        let shown = shown.await;
        self.read += shown.len();
        shown
    }

    fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    async fn answer(&mut self, keys: &str) {
        self.until(QUESTION).await;
        self.press(keys);
    }
}

async fn asking(toml: &str) -> (Toolgate, Origin) {
    let gate = Toolgate::with(toml).await;
    gate.ctl(&["policy", "add", "careful", "--ask", "*"]).await.ok();
    (gate, Origin::mcp().await)
}

fn start_call(gate: &Toolgate, server: &Origin, tool: &str, arguments: Value) -> JoinHandle<Reply> {
    let (client, url, call) = (gate.client(), server.url("/mcp"), tool_call(1, tool, arguments));
    tokio::spawn(async move { client.post(&url, call).await })
}

async fn waiting(gate: &Toolgate) -> Vec<Value> {
    gate.api("GET", &format!("{ORG}/approvals"), Value::Null).await.as_array().unwrap().clone()
}

#[tokio::test]
async fn each_call_is_shown_as_text_and_answered() {
    let (gate, server) = asking("").await;
    let mut terminal = Terminal::watch(&gate, &[]);

    let call = start_call(&gate, &server, "read", json!({"path": "a\u{1b}[2J\u{9b}\u{202e}\nb"}));
    let shown = terminal.until(QUESTION).await;
    assert!(shown.contains(r#""path": "a\u001b[2J\u009b\u202e\nb""#) && shown.contains("careful"), "{shown}");
    assert!(!shown.contains(['\u{1b}', '\u{9b}', '\u{202e}']));
    terminal.press("\n");
    terminal.answer("yes but wait\n").await;
    terminal.answer("Y\n").await;
    terminal.until("Approved").await;
    call.await.unwrap().expect(200, "ran read");

    let call = start_call(&gate, &server, "wipe", json!({}));
    terminal.answer("n not today\n").await;
    call.await.unwrap().expect(200, "not today");

    let _skipped = start_call(&gate, &server, "later", json!({}));
    terminal.answer("s\n").await;
    let _left = start_call(&gate, &server, "last", json!({}));
    assert!(terminal.until(QUESTION).await.contains("last"));
    terminal.press("\u{4}");
    assert!(soon("the watch to end", terminal.child.wait()).await.unwrap().success());
    assert_eq!((waiting(&gate).await.len(), server.seen().len()), (2, 1));
}

#[tokio::test]
async fn keys_that_were_typed_before_a_question_never_answer_it() {
    let (gate, server) = asking("").await;
    let mut terminal = Terminal::watch(&gate, &[]);
    terminal.until("Watching").await;
    terminal.press("y\ny\ny");

    // The half line is gone too, so Enter alone only brings the question back.
    let first = start_call(&gate, &server, "first", json!({}));
    terminal.answer("\n").await;
    let second = start_call(&gate, &server, "second", json!({}));
    until("both to wait", async || waiting(&gate).await.len() == 2).await;
    terminal.answer("y\ny\ny\n").await;
    first.await.unwrap().expect(200, "ran first");

    // Nor does an answer that was begun for one call reach the next.
    terminal.answer("y").await;
    let third = start_call(&gate, &server, "third", json!({}));
    gate.ctl(&["approval", "reject", waiting(&gate).await[0]["id"].as_str().unwrap()]).await.ok();
    terminal.until("no longer waits: it was answered elsewhere").await;
    terminal.answer("\n").await;
    terminal.answer("n\n").await;
    for call in [second, third] {
        call.await.unwrap().expect(200, "policy_denied");
    }
    assert_eq!(server.seen().len(), 1);
}

#[tokio::test]
async fn a_timeout_and_a_restart_are_told_and_the_watch_goes_on() {
    let (mut gate, server) = asking("approvals.timeout = '5s'").await;
    let mut terminal = Terminal::watch(&gate, &[]);
    terminal.until("Watching").await;
    let _call = start_call(&gate, &server, "slow", json!({}));
    terminal.until("no longer waits: it timed out").await;

    gate.stop().await;
    terminal.until("The daemon is away").await;
    gate.configure("");
    gate.launch().await;
    let call = start_call(&gate, &server, "read", json!({}));
    terminal.until("read").await;
    terminal.answer("y\n").await;
    call.await.unwrap().expect(200, "ran read");
    terminal.until("Approved").await;
    terminal.press("\u{4}");
    assert!(soon("the watch to end", terminal.child.wait()).await.unwrap().success());
}

#[tokio::test]
async fn with_json_or_without_a_terminal_calls_are_only_printed() {
    let (mut gate, server) = asking("").await;
    let mut json = Terminal::watch(&gate, &["--json"]);
    let mut piped = Running::start(gate.ctl_command(&["approval", "watch"]));
    let mut calls = Vec::new();
    for tool in ["first", "second"] {
        calls.push(start_call(&gate, &server, tool, json!({})));
        let line: Value = serde_json::from_str(&json.until("\n").await).unwrap();
        assert_eq!(&line, waiting(&gate).await.last().unwrap());
        while !piped.line().await.unwrap().contains(tool) {}
        piped.type_in("y\n").await;
    }
    assert_eq!(waiting(&gate).await.len(), 2);
    gate.stop().await;
    gate.ctl(&["approval", "watch"]).await.fails(1, "cannot reach the daemon");
}
