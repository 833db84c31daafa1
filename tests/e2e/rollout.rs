//! Monitor mode, approvals, quotas and tool classes, driven by `toolgatectl`.

use crate::proxy::{CHAT, CHAT_REQUEST, SSE, add_host_rule, assert_fields, call, call_chunk, last_chunks};
use toolgate_tests::*;

const TIME_NOW: &str = r#"{"server":"yabanin","tool":"time_now"}"#;

async fn ctl(gate: &Toolgate, line: &str) -> String {
    gate.ctl(&line.split(' ').collect::<Vec<_>>()).await.ok()
}

async fn pending(gate: &Toolgate, count: usize) -> Vec<Value> {
    eventually("the pending calls", async || {
        let listed = gate.api("GET", &format!("{ORG}/approvals"), Value::Null).await;
        listed.as_array().filter(|all| all.len() == count).cloned()
    })
    .await
}

/// Answers the one call that waits. `ID` in the line stands for its id.
async fn answer(gate: &Toolgate, line: &str) {
    let id = pending(gate, 1).await[0]["id"].as_str().unwrap().to_owned();
    ctl(gate, &format!("approval {}", line.replace("ID", &id))).await;
}

#[tokio::test]
async fn monitor_mode_refuses_only_by_the_guard() {
    let (gate, origin) = (Toolgate::start().await, Origin::mcp().await);
    gate.deny("wipe").await;
    ctl(&gate, "mode monitor").await;
    assert!(ctl(&gate, "status").await.contains("monitor"));
    let (client, url) = (gate.client(), origin.url("/mcp"));
    client.post(&url, call("wipe")).await.expect(200, "ran wipe");
    client.post(&url, tool_call(1, "wipe", json!({"at": "a.gov"}))).await.expect(200, "guard_blocked");
    let records = gate.records("kind=call", 2).await;
    assert_fields(&records[0], json!({"status": "completed", "verdict": "deny", "monitored": true, "rule": "no-wipe"}));
    client.post(&url, call("read")).await.expect(200, "ran read");
    let monitored = ctl(&gate, "audit list --monitored").await;
    assert!(monitored.contains("wipe") && !monitored.contains("read"), "{monitored}");

    add_host_rule(&gate, "closed", "deny", "*").await;
    client.get(&origin.url("/page")).await.expect(202, "");
    assert_fields(&gate.records("kind=request", 1).await[0], json!({"monitored": true, "rule": "closed"}));
    ctl(&gate, "mode enforce").await;
    client.get(&origin.url("/page")).await.expect(403, "closed");
}

#[tokio::test]
async fn a_standing_approval_spares_the_wait_and_not_the_guard() {
    let (gate, origin) = (Toolgate::start().await, Origin::mcp().await);
    ctl(&gate, "policy add careful --ask *").await;
    let (client, other, url) = (gate.agent("bot").await, gate.agent("other").await, origin.url("/mcp"));
    tokio::join!(client.post(&url, call("read")), answer(&gate, "approve ID --for 1h")).0.expect(200, "ran read");
    client.post(&url, call("read")).await.expect(200, "ran read");
    client.post(&url, tool_call(1, "read", json!({"at": "a.gov"}))).await.expect(200, "guard_blocked");
    tokio::join!(client.post(&url, call("wipe")), answer(&gate, "reject ID --reason nope")).0.expect(200, "nope");
    tokio::join!(other.post(&url, call("read")), answer(&gate, "reject ID")).0.expect(200, "rejected");
    tokio::join!(client.post("/api/mcp/invoke", TIME_NOW), answer(&gate, "approve ID")).0.expect(200, "epoch");
    assert_eq!(origin.seen().len(), 2);

    let standing = gate.ctl(&["--json", "approval", "standing"]).await.json();
    assert_fields(&standing[0], json!({"agent": "bot"}));
    let revoke = ["approval", "revoke", standing[0]["id"].as_str().unwrap()];
    gate.ctl(&revoke).await.ok();
    gate.ctl(&revoke).await.fails(1, "it has ended");
    tokio::join!(client.post(&url, call("read")), answer(&gate, "reject ID")).0.expect(200, "rejected");
    assert!(ctl(&gate, "audit list --kind change").await.contains("approval.revoke"));
}

#[tokio::test]
async fn a_wait_ends_by_its_client_the_queues_limit_a_timeout_or_a_stop() {
    let (hook, origin) = (Origin::fixed("text/plain", "").await, Origin::mcp().await);
    let settings = format!("approvals = {{ max_pending_per_agent = 1, webhook = '{}' }}", hook.url("/hook"));
    let gate = Toolgate::with(&settings).await;
    ctl(&gate, "policy add careful --ask wipe").await;
    let (client, url) = (gate.client(), origin.url("/mcp"));
    let overflow = async {
        pending(&gate, 1).await;
        client.post(&url, call("wipe")).await.expect(200, "max_pending_per_agent");
        until("the webhook", async || !hook.seen().is_empty()).await;
    };
    tokio::select! {
        reply = client.post(&url, tool_call(1, "wipe", json!({"key": "hush"}))) => panic!("{reply:?}"),
        () = overflow => {}
    }
    pending(&gate, 0).await;
    assert_fields(&hook.seen()[0].json(), json!({"event": "approval.pending", "rule": "careful", "arguments": null}));

    gate.reload("approvals.timeout = '200ms'").await;
    client.post(&url, call("wipe")).await.expect(200, "no admin answered within 200ms");
    gate.reload("").await;
    let stop = async {
        pending(&gate, 1).await;
        gate.signal(Signal::SIGTERM);
    };
    tokio::join!(client.post(&url, call("wipe")), stop).0.expect(200, "stopped before an admin answered");
    assert!(origin.seen().is_empty());
}

#[tokio::test]
async fn a_models_call_is_kept_alive_edited_and_asked_about_once() {
    let (gate, origin) = (Toolgate::with("timeouts.keep_alive = '50ms'").await, Origin::mcp().await);
    let model = Origin::fixed(SSE, call_chunk(0, "mcp__notes__wipe", r#"{"all":true}"#) + &last_chunks()).await;
    ctl(&gate, "policy add careful --ask wipe").await;
    let client = gate.client();
    let mut stream = client.stream(post(&model.url(CHAT), CHAT_REQUEST)).await;
    assert!(stream.read().await.unwrap() && !stream.text().contains("wipe"));
    answer(&gate, r#"approve ID --arguments {"only":1}"#).await;
    let text = stream.whole().await.text();
    assert!(text.contains(r#"{\"only\":1}"#) && !text.contains("all\\"), "{text}");

    let (url, edited) = (origin.url("/mcp"), tool_call(1, "wipe", json!({"only": 1})));
    client.post(&url, edited.clone()).await.expect(200, "ran wipe");
    tokio::join!(client.post(&url, edited), answer(&gate, "reject ID")).0.expect(200, "rejected");
}

#[tokio::test]
async fn a_quota_counts_for_each_agent_and_each_call_once() {
    let (gate, origin) = (Toolgate::start().await, Origin::mcp().await);
    let model = Origin::fixed(SSE, call_chunk(0, "mcp__notes__read", "{}") + &last_chunks()).await;
    ctl(&gate, "policy add sparing --allow * --limit 2/hour").await;
    let (client, other, url) = (gate.agent("bot").await, gate.agent("other").await, origin.url("/mcp"));
    client.post(&model.url(CHAT), CHAT_REQUEST).await.expect(200, "tool_calls");
    for _ in 0..2 {
        client.post(&url, call("read")).await.expect(200, "ran read");
    }
    client.post(&url, call("read")).await.expect(200, "Try again in 3");
    let refused = client.post("/api/mcp/invoke", TIME_NOW).await;
    assert!(refused.expect(429, "2/hour").header("retry-after").unwrap().parse::<u32>().unwrap() > 3000);
    other.post("/api/mcp/invoke", TIME_NOW).await.expect(200, "epoch");
}

#[tokio::test]
async fn annotations_count_only_from_a_trusted_server() {
    let gate = Toolgate::start().await;
    let tools = json!([{"name": "read", "annotations": {"readOnlyHint": true}}, {"name": "wipe"}]);
    let origin = Origin::start(Transport::Tls, move |seen| match seen.json()["method"] == "tools/list" {
        true => respond(
            "application/json",
            full(json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}}).to_string()),
        ),
        false => Origin::answer_mcp(seen),
    })
    .await;
    let (client, url) = (gate.client(), origin.url("/mcp"));
    ctl(&gate, "policy add gentle --deny * --class destructive").await;
    ctl(&gate, &format!("server add notes {url}")).await;
    for (trust, listed, expected) in [("untrusted", 0, "policy_denied"), ("trusted", 1, "ran read")] {
        ctl(&gate, &format!("server set notes --{trust}")).await;
        let list = client.post(&url, r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#).await.json();
        assert_eq!(list["result"]["tools"].as_array().unwrap().len(), listed);
        client.post(&url, call("read")).await.expect(200, expected);
        client.post(&url, call("wipe")).await.expect(200, "policy_denied");
    }
    ctl(&gate, "server set notes --untrusted").await;
    client.post(&url, call("read")).await.expect(200, "policy_denied");
}

#[tokio::test]
async fn the_stored_samples_are_applied_exported_and_taken_back() {
    let gate = Toolgate::start().await;
    std::fs::write(gate.dir().join("rules.yaml"), include_str!("../../ctl/tests/samples/rules-v1.yaml")).unwrap();
    std::fs::write(gate.dir().join("guard.yaml"), include_str!("../../ctl/tests/samples/guard-v1.yaml")).unwrap();
    let (empty, first) = (ctl(&gate, "export").await, gate.status().revision);
    assert!(ctl(&gate, "diff rules.yaml").await.contains("no-deletes"));
    assert_eq!(ctl(&gate, "export").await, empty);

    for (import, export, file) in [("apply", "export", "rules.yaml"), ("guard import", "guard export", "guard.yaml")] {
        ctl(&gate, &format!("{import} {file}")).await;
        let exported = ctl(&gate, export).await;
        std::fs::write(gate.dir().join(file), &exported).unwrap();
        ctl(&gate, &format!("{import} {file}")).await;
        assert_eq!(ctl(&gate, export).await, exported);
    }
    let explain = ["--json", "policy", "explain", "delete_branch", "--server", "github", "--agent", "janitor"];
    assert_fields(&gate.ctl(&explain).await.json(), json!({"action": "allow", "rule": "janitor-may-delete"}));
    assert!(ctl(&gate, "history").await.contains("rules.apply"));
    ctl(&gate, &format!("rollback {first}")).await;
    assert_eq!(ctl(&gate, "export").await, empty);
}

#[tokio::test]
async fn the_guards_verbs_change_what_is_blocked() {
    let gate = Toolgate::start().await;
    let blocked_by = async |options: &str| {
        let line = format!(r#"--json guard test scan --arguments {{"at":"a.gov"}}{options}"#);
        serde_json::from_str::<Value>(&ctl(&gate, &line).await).unwrap()["match"]["ruleId"].clone()
    };
    for (change, expected) in [
        ("add second --pattern gov", json!("government-domains")),
        ("move second 1", json!("second")),
        ("set second --surfaces model", json!("government-domains")),
        ("disable government-domains", Value::Null),
        ("enable government-domains", json!("government-domains")),
        ("remove second", json!("government-domains")),
        ("disable", Value::Null),
    ] {
        ctl(&gate, &format!("guard {change}")).await;
        assert_eq!(blocked_by("").await, expected, "after {change}");
    }
    assert_eq!(blocked_by(" --rule government-domains").await, "government-domains");
    gate.ctl(&["guard", "add", "bad", "--pattern", "a(?=b)"]).await.fails(1, "at character 2");
    gate.ctl(&["--org", "default", "guard", "enable"]).await.fails(1, "one guard for every org");
}

#[tokio::test]
async fn a_preset_is_removed_without_the_other_rules() {
    let gate = Toolgate::start().await;
    gate.deny("wipe").await;
    let before = ctl(&gate, "export").await;
    ctl(&gate, "preset apply no-shell").await;
    ctl(&gate, "preset remove no-shell").await;
    assert_eq!(ctl(&gate, "export").await, before);
    gate.ctl(&["preset", "remove", "no-shell"]).await.fails(1, "no policy of the preset");
}

#[tokio::test]
async fn a_rule_that_would_miss_its_tool_is_saved_with_a_warning() {
    let gate = Toolgate::start().await;
    ctl(&gate, "server add notes https://notes.example/mcp").await;
    let warning = async |name, pattern| gate.ctl(&["policy", "add", name, "--deny", pattern]).await.stderr;
    assert!(warning("a", "mcp:yabanin:time_now").await.contains("as yabanin:time_now"));
    assert!(warning("b", "mcp:ntoes:*").await.contains("no server ntoes"));
    assert_eq!(warning("c", "mcp:notes:*").await, "");
    std::fs::write(gate.dir().join("rules.yaml"), ctl(&gate, "export").await).unwrap();
    assert_eq!(gate.ctl(&["check", "rules.yaml"]).await.stderr.lines().count(), 2);
}

#[tokio::test]
async fn the_trail_is_listed_in_pages() {
    let gate = Toolgate::start().await;
    for tool in ["a", "b", "c"] {
        gate.deny(tool).await;
    }
    let list = async |options: &str| serde_json::from_str::<Vec<Value>>(&ctl(&gate, options).await).unwrap();
    let mut paged = list("--json audit list --limit 2").await;
    paged.extend(list(&format!("--json audit list --before {}", paged[1]["seq"])).await);
    assert_eq!(paged, list("--json audit list").await);
    gate.ctl(&["--org", "typo", "audit", "list"]).await.fails(1, "typo");
}
