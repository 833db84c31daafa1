//! One agent cannot take the others down, nor keep an admin from stopping it.

use crate::proxy::{CHAT, CHAT_REQUEST, call, call_chunk, last_chunks};
use futures_util::future::join_all;
use tokio::task::JoinSet;
use toolgate_tests::*;

async fn two_agents(gate: &Toolgate) -> (Client, Client) {
    (gate.agent("greedy").await, gate.agent("modest").await)
}

#[tokio::test]
async fn answers_that_nobody_reads_count_against_their_agent() {
    let gate = Toolgate::with("limits.memory = '32 MiB'").await;
    gate.deny("wipe").await;
    let (greedy, modest) = two_agents(&gate).await;
    let document = json!({"choices": [{"index": 0, "message": {"content": "a".repeat(4 << 20)}}]}).to_string();
    let (model, before) = (Origin::fixed("application/json", document).await, gate.memory_mib("VmRSS"));
    let (mut unread, mut refused) = (Vec::new(), 0);
    for _ in 0..30 {
        let mut socket = greedy.tls(&model.authority()).await;
        let (host, length) = (model.authority(), CHAT_REQUEST.len());
        socket
            .send(format!("POST {CHAT} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {length}\r\n\r\n{CHAT_REQUEST}"))
            .await;
        refused += usize::from(socket.head().await.starts_with("HTTP/1.1 503"));
        unread.push(socket);
    }
    assert!(refused > 0 && gate.metric("toolgate_buffered_bytes").await > f64::from(4 << 20));
    assert!(gate.memory_mib("VmRSS") < before + 80, "{} from {before}", gate.memory_mib("VmRSS"));
    let server = Origin::mcp().await;
    modest.post(&server.url("/mcp"), tool_call(1, "read", json!({"a": "a".repeat(100_000)}))).await.expect(200, "ran");
    drop(unread);
    until("the memory to be free", async || gate.metric("toolgate_buffered_bytes").await == 0.0).await;
}

#[tokio::test]
async fn large_calls_that_wait_leave_memory_for_others() {
    let (gate, server) = (Toolgate::with("limits.memory = '16 MiB'").await, Origin::mcp().await);
    gate.add_policy(json!({"name": "careful", "action": "ask", "tool": "pay"})).await;
    let ((greedy, modest), url, mut waiting) = (two_agents(&gate).await, server.url("/mcp"), JoinSet::new());
    let sized = |tool, size| tool_call(1, tool, json!({"a": "a".repeat(size)}));
    for size in [500_000; 12].into_iter().chain([60_000; 30]) {
        let (client, url, body) = (greedy.clone(), url.clone(), sized("pay", size));
        waiting.spawn(async move { client.post(&url, body).await });
    }
    let hits = async || gate.metric("toolgate_limit_hits_total{limit=\"limits.memory\"}").await;
    until("each call to wait or be refused", async || {
        hits().await + gate.metric("toolgate_pending_approvals").await == 42.0
    })
    .await;
    waiting.join_next().await.unwrap().unwrap().expect(503, "this agent's");
    modest.post(&url, sized("read", 300_000)).await.expect(200, "ran read");
}

#[tokio::test]
async fn an_agent_with_all_the_descriptors_that_it_may_have_is_the_only_one_refused() {
    let mut gate = Toolgate::prepare("audit.file_size = '4 KiB'");
    gate.launch_under(&["prlimit", "--nofile=256"]).await;
    let ((greedy, modest), server) = (two_agents(&gate).await, Origin::mcp().await);
    let (url, mut idle) = (server.url("/mcp"), Vec::new());
    let mut open = greedy.connect(&url).await;
    for _ in 0..234 {
        let mut socket = greedy.raw().await;
        socket.send(greedy.connect_request(&server.authority())).await;
        let head = socket.message().await;
        assert!(head.starts_with("HTTP/1.1 200") || head.contains("file descriptors"), "{head}");
        idle.push(socket);
    }
    assert!(gate.metric("toolgate_limit_hits_total{limit=\"descriptors\"}").await > 100.0);
    for _ in 0..30 {
        open.send(post(&url, call("read"))).await.expect(200, "ran read");
        modest.post(&url, call("read")).await.expect(200, "ran read");
    }
    gate.records("kind=call", 60).await;
    gate.ctl(&["agent", "freeze", "greedy"]).await.ok();
    until("its connections to be cut", async || open.is_closed()).await;
}

#[tokio::test]
async fn runs_past_their_limit_are_refused_and_their_admin_can_still_act() {
    let mut gate = Toolgate::prepare("");
    gate.launch_under(&["prlimit", "--nofile=256"]).await;
    gate.add_agent("coder").await;
    let run = || gate.ctl_command(&["run", "--agent", "coder", "--", "sh", "-c", "touch held-$$; exec sleep 100"]);
    let _running = [(); 8].map(|()| run().stderr(std::process::Stdio::null()).spawn().unwrap());
    let held =
        || gate.dir().read_dir().unwrap().flatten().filter(|it| it.path().to_string_lossy().contains("held-")).count();
    until("the runs to start", async || held() == 8).await;
    Output::of(run()).await.fails(1, "8 commands already run");
    gate.ctl(&["agent", "freeze", "coder"]).await.ok();
}

#[tokio::test]
async fn a_log_that_nobody_reads_holds_up_no_request() {
    let mut gate = Toolgate::prepare("log.level = 'debug'");
    let dir = gate.dir().display().to_string();
    gate.launch_under(&["sh", "-c", r#"mkfifo "$0/unread" && exec "$@" 2<>"$0/unread""#, &dir]).await;
    gate.deny("wipe").await;
    let server = Origin::mcp().await;
    let mut connection = gate.client().connect(&server.url("/mcp")).await;
    while gate.metric("toolgate_log_dropped_total").await == 0.0 {
        for _ in 0..200 {
            connection.send(post(&server.url("/mcp"), call("wipe"))).await.expect(200, "policy_denied");
        }
    }
    connection.send(post(&server.url("/mcp"), call("read"))).await.expect(200, "ran read");
    gate.stop().await;
}

#[tokio::test]
async fn a_freeze_goes_before_the_changes_that_wait() {
    let gate = Toolgate::start().await;
    let (agent, server) = (gate.agent("coder").await, Origin::mcp().await);
    let file = |round| {
        let rule = |n| json!({"name": format!("r{round}-{n}"), "tool": format!("t{n}"), "action": "deny"});
        json!({"version": 1, "policies": (0..150).map(rule).collect::<Value>()})
    };
    let route = format!("{ORG}/rules");
    let freeze = async {
        until("the changes to begin", async || gate.audit("kind=change").await.len() > 2).await;
        gate.ctl(&["agent", "freeze", "coder"]).await.ok();
    };
    tokio::join!(join_all((0..30).map(|round| gate.api("PUT", &route, file(round)))), freeze);
    let operations: Vec<_> = gate.audit("kind=change").await.into_iter().map(|it| it["operation"].clone()).collect();
    assert!(operations.iter().position(|it| it == "agent.freeze").unwrap() < 25, "{operations:?}");
    agent.get(&server.url("/").replace("https", "http")).await.expect(403, "frozen");
}

#[tokio::test]
async fn hundreds_of_calls_in_one_answer_are_each_charged_once() {
    let (gate, server) = (Toolgate::start().await, Origin::mcp().await);
    gate.add_policy(json!({"name": "quota", "action": "allow", "tool": "read", "limit": "300/hour"})).await;
    let one = |n| call_chunk(n, "read", &json!({"n": n}).to_string()).replace("id-read", &format!("id-{n}"));
    let model = Origin::fixed("text/event-stream", (0..300).map(one).collect::<String>() + &last_chunks()).await;
    gate.client().post(&model.url(CHAT), CHAT_REQUEST).await.expect(200, "id-299");
    let mut connection = gate.client().connect(&server.url("/mcp")).await;
    for n in 0..300 {
        connection.send(post(&server.url("/mcp"), tool_call(n, "read", json!({"n": n})))).await.expect(200, "ran read");
    }
    connection.send(post(&server.url("/mcp"), call("read"))).await.expect(200, "over the limit");
}

#[tokio::test]
async fn a_change_that_is_larger_than_the_audit_queue_refuses_no_call() {
    let gate = Toolgate::with("audit.queue_size = '64 KiB'").await;
    let rule = |n| json!({"name": format!("r{n}"), "tool": format!("t{n}"), "action": "deny"});
    gate.api("PUT", &format!("{ORG}/rules"), json!({"version": 1, "policies": (0..2000).map(rule).collect::<Value>()}))
        .await;
    let server = Origin::mcp().await;
    gate.client().post(&server.url("/mcp"), call("read")).await.expect(200, "ran read");
    assert_eq!(gate.audit("kind=change").await.pop().unwrap()["changes"].as_array().unwrap().len(), 2000);
}
