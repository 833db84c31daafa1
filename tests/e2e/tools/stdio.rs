//! `toolgatectl mcp-stdio`, alone and around a local server.

use super::*;
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

/// Notes each line in the file `seen`, and answers id 1. It ends with its input.
const SERVER: &str = r#"
while read -r line; do
    printf '%s\n' "$line" >>seen
    case $line in
    *tools/list*) echo '{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"read"},{"name":"wipe"}]}}' ;;
    *) echo '{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"ran"}]}}' ;;
    esac
done
exit 3
"#;
const WRAPPED: [&str; 7] = ["mcp-stdio", "--server", "files", "--", "sh", "-c", SERVER];
const LIST: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;

struct Session {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Session {
    /// As the agent `coder`, with no way to the control socket.
    async fn start(gate: &Toolgate, arguments: &[&str]) -> Self {
        let mut command = gate.ctl_command(arguments);
        command.env("TOOLGATE_SOCKET", gate.dir().join("absent")).env("TOOLGATE_TASK", "review-7");
        command.env("TOOLGATE_URL", format!("http://{}", gate.status().proxy));
        command.env("TOOLGATE_TOKEN", gate.add_agent("coder").await);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    async fn ask(&mut self, line: &str) -> Value {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).await.unwrap();
        soon("an answer", self.answers.next_line()).await.unwrap().unwrap().parse().unwrap()
    }

    async fn call(&mut self, tool: &str) -> Value {
        self.ask(&tool_call(1, tool, json!({}))).await["result"].take()
    }

    /// Closes its input, and returns its exit status.
    async fn end(mut self) -> Option<i32> {
        soon("the wrapper to exit", self.child.wait()).await.unwrap().code()
    }
}

fn lines_seen(gate: &Toolgate) -> usize {
    std::fs::read_to_string(gate.dir().join("seen")).unwrap_or_default().lines().count()
}

#[tokio::test]
async fn a_change_of_rules_holds_without_a_restart() {
    let gate = Toolgate::start().await;
    let mut session = Session::start(&gate, &WRAPPED).await;
    assert_eq!(names(&session.ask(LIST).await["result"]["tools"]), ["read", "wipe"]);
    assert_eq!(session.call("wipe").await["content"][0]["text"], "ran");

    gate.deny("mcp:files:wipe").await;
    assert_eq!(names(&session.ask(LIST).await["result"]["tools"]), ["read"]);
    assert_eq!(session.call("wipe").await["_meta"]["toolgate/refusal"]["rule"], "no-mcpxfilesxwipe");
    assert_blocked(&session.ask(&tool_call(1, "read", json!({"site": "agency.gov"}))).await["result"]);

    assert_eq!((session.end().await, lines_seen(&gate)), (Some(3), 3));
    assert_calls(
        &gate,
        &[("mcp:files:wipe", "completed"), ("mcp:files:wipe", "denied"), ("mcp:files:read", "blocked")],
    )
    .await;
    gate.records("kind=call&agent=coder&task=review-7", 3).await;
}

#[tokio::test]
async fn calls_are_refused_while_the_daemon_is_away_and_run_when_it_is_back() {
    // The daemon comes back on the same port. No other test uses this address, so none can take the port meanwhile.
    for (arguments, tool, address) in [(&WRAPPED[..], "read", "127.0.7.1"), (&WRAPPED[..1], "time_now", "127.0.7.2")] {
        let mut gate = Toolgate::with(&format!("proxy.listen = '{address}:0'")).await;
        gate.configure(&format!("proxy.listen = '{}'", gate.status().proxy));
        let mut session = Session::start(&gate, arguments).await;

        gate.kill().await;
        let refused = session.call(tool).await;
        assert_eq!((&refused["isError"], lines_seen(&gate)), (&json!(true), 0));
        assert!(refused["content"][0]["text"].as_str().unwrap().contains("daemon is unavailable"), "{refused}");
        assert!(session.ask(LIST).await["error"]["message"].as_str().unwrap().contains("daemon is unavailable"));

        gate.launch().await;
        assert_ne!(session.call(tool).await["isError"], true);
        gate.records("kind=call&status=completed", 1).await;
    }
}

#[tokio::test]
async fn a_line_that_is_not_one_clear_message_does_not_reach_the_server() {
    let gate = Toolgate::start().await;
    let (mut session, wipe) = (Session::start(&gate, &WRAPPED).await, tool_call(1, "wipe", json!({})));

    for line in [
        "hello".into(),
        wipe[..20].into(),
        format!("{LIST}\r{wipe}"),
        wipe.replace("\"name\"", "\"name\":\"read\",\"name\""),
    ] {
        assert!(session.ask(&line).await["error"]["code"].is_i64(), "{line}");
    }
    assert_eq!(session.call("read").await["content"][0]["text"], "ran");
    assert_eq!(lines_seen(&gate), 1);
}

#[tokio::test]
async fn a_wrapper_that_cannot_start_says_why() {
    let gate = Toolgate::start().await;
    gate.ctl(&["mcp-stdio", "--server", "files", "--", "./absent"]).await.fails(1, "cannot start ./absent");
    gate.ctl(&["mcp-stdio", "--server", "yabanin", "--", "true"]).await.fails(2, "built-in tools");
    gate.ctl(&["mcp-stdio", "--server", "files"]).await.fails(2, "CMD");
}

#[tokio::test]
async fn rounds_of_input_are_charged_once_and_a_task_is_recorded_by_its_end() {
    const SERVER: &str = r#"
    while read -r line; do
        case $line in
        *tasks/get*) result='{"taskId":"t","status":"failed"}' ;;
        *requestState*) result='{"resultType":"task","taskId":"t","status":"working"}' ;;
        *) result='{"resultType":"input_required","requestState":"s"}' ;;
        esac
        echo '{"jsonrpc":"2.0","id":1,"result":'"$result}"
    done"#;
    let gate = Toolgate::start().await;
    gate.add_policy(json!({"name": "quota", "action": "allow", "tool": "pay", "limit": "1/hour"})).await;
    let mut session = Session::start(&gate, &["mcp-stdio", "--server", "files", "--", "sh", "-c", SERVER]).await;
    let again = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pay","requestState":"s"}}"#;
    assert_eq!(session.call("pay").await["resultType"], "input_required");
    assert_eq!(session.ask(again).await["result"]["resultType"], "task");
    assert_eq!(session.ask(again).await["result"]["blocked"], true);
    session.ask(r#"{"jsonrpc":"2.0","id":1,"method":"tasks/get","params":{"taskId":"t"}}"#).await;
    assert_calls(&gate, &["completed", "denied", "failed"].map(|status| ("mcp:files:pay", status))).await;
}

#[tokio::test]
async fn a_call_that_runs_across_a_restart_is_recorded_by_its_outcome() {
    const SERVER: &str = r#"read -r line; touch begun; until [ -e go ]; do sleep 0.05; done
        echo '{"jsonrpc":"2.0","id":1,"result":{"content":[]}}'; read -r line"#;
    let mut gate = Toolgate::with("proxy.listen = '127.0.7.3:0'").await;
    gate.configure(&format!("proxy.listen = '{}'", gate.status().proxy));
    let mut session = Session::start(&gate, &["mcp-stdio", "--server", "files", "--", "sh", "-c", SERVER]).await;
    let restart = async {
        until("the call to begin", async || gate.dir().join("begun").exists()).await;
        gate.stop().await;
        std::fs::write(gate.dir().join("go"), "").unwrap();
    };
    assert_eq!(tokio::join!(session.call("read"), restart).0["content"], json!([]));
    gate.launch().await;
    assert_calls(&gate, &[("mcp:files:read", "completed")]).await;
    gate.records("kind=gap", 0).await;
}

#[tokio::test]
async fn calls_that_wait_for_approval_do_not_hold_up_an_allowed_one() {
    let gate = Toolgate::with("approvals.timeout = '8s'").await;
    gate.add_policy(json!({"name": "careful", "action": "ask", "tool": "pay"})).await;
    let mut session = Session::start(&gate, &WRAPPED).await;
    let lines: String = (2..42).map(|id| tool_call(id, "pay", json!({})) + "\n").collect();
    // Or else the first answer would be the refusal of a call whose wait has ended.
    assert_eq!(session.ask(&(lines + &tool_call(1, "read", json!({})))).await["id"], 1);
}
