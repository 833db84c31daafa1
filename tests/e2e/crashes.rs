//! Whatever had an effect is in the trail, or the trail says that it may be missing.

use std::{collections::HashSet, fs, time::Duration};
use tokio::task::JoinSet;
use toolgate_tests::*;

#[tokio::test]
async fn calls_that_a_kill_cuts_off_each_have_one_record_and_the_trail_has_a_gap() {
    let (mut gate, silent) = (Toolgate::start().await, Origin::serve(Transport::Tls, |_| std::future::pending()).await);
    let (quick, client, mut calls) = (Origin::mcp().await, gate.client(), JoinSet::new());
    client.post(&quick.url("/mcp"), tool_call(1, "read", json!({}))).await.expect(200, "ran read");
    for id in 0..10 {
        let (mut connection, url) = (client.connect(&silent.url("/mcp")).await, silent.url("/mcp"));
        calls.spawn(async move { connection.try_stream(post(&url, tool_call(id, "slow", json!({})))).await.is_ok() });
    }
    gate.records("kind=began", 10).await;
    assert_eq!(gate.audit("tool=slow").await, [Value::Null; 0], "a mark is no record of a call");

    for _ in 0..2 {
        gate.kill().await;
        gate.launch().await;
        let ended = gate.records("tool=slow", 10).await;
        assert!(ended.iter().all(|it| it["status"] == "failed" && it["reason"].to_string().contains("unknown")));
    }
    assert!(gate.records("kind=gap", 2).await[0]["reason"].to_string().contains("did not stop cleanly"));
    gate.restart().await;
    let verified = gate.ctl(&["audit", "verify"]).await;
    assert!(verified.code == 0 && verified.stderr.contains("2 gaps"), "{verified:?}");
    gate.records("kind=began", 10).await;
}

#[tokio::test]
async fn a_long_call_that_ends_is_one_record() {
    let (mut gate, mut server) = (Toolgate::start().await, Origin::dripping(Transport::Tls, "text/event-stream").await);
    let stream = gate.client().stream(post(&server.url("/mcp"), tool_call(1, "slow", json!({})))).await;
    let mark = gate.records("kind=began", 1).await.remove(0);
    server.feed().await.send("data: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n\n").await;
    stream.whole().await;
    gate.records("tool=slow", 1).await;
    gate.kill().await;
    gate.launch().await;
    let record = gate.records("tool=slow", 1).await.remove(0);
    assert_eq!((&record["status"], &record["call_id"]), (&json!("completed"), &mark["call_id"]));
}

#[tokio::test]
async fn no_change_is_in_force_without_its_record() {
    let mut gate = Toolgate::start().await;
    for round in 0..6 {
        let script = r#"for n in $(seq 500); do "$0" policy add "p$1-$n" --deny "t$n" >/dev/null 2>&1 || exit; done"#;
        let mut shell = tokio::process::Command::new("sh");
        shell.args(["-c", script]).arg(binary("toolgatectl")).arg(round.to_string());
        shell.env("TOOLGATE_SOCKET", gate.socket());
        let mut shell = shell.kill_on_drop(true).spawn().unwrap();
        tokio::time::sleep(Duration::from_millis(150 + 37 * round)).await;
        gate.kill().await;
        shell.wait().await.unwrap();
        gate.launch().await;
    }
    let (mut recorded, mut last) = (HashSet::new(), Value::Null);
    for record in gate.audit("kind=change").await {
        match record["operation"].as_str().unwrap() {
            "policy.add" => last = record["changes"][0]["name"].clone(),
            "change.withdraw" => assert!(recorded.remove(&std::mem::take(&mut last))),
            _ => {}
        }
        recorded.extend(Some(last.clone()).filter(|name| !name.is_null()));
    }
    let stored = gate.api("GET", &format!("{ORG}/tool-policies"), Value::Null).await;
    assert_eq!(stored.as_array().unwrap().iter().map(|row| row["name"].clone()).collect::<HashSet<_>>(), recorded);
}

#[tokio::test]
async fn a_change_that_was_recorded_and_never_stored_is_withdrawn() {
    let mut gate = Toolgate::start().await;
    let seal = gate.state_dir().join("store.seal");
    let before = fs::read(&seal).unwrap();
    gate.deny("wipe").await;
    gate.kill().await;
    fs::write(seal, before).unwrap();
    gate.launch().await;
    assert_eq!(gate.api("GET", &format!("{ORG}/tool-policies"), Value::Null).await, json!([]));
    assert_eq!(gate.audit("kind=change").await.pop().unwrap()["operation"], "change.withdraw");
}

#[tokio::test]
async fn a_snapshot_that_sled_did_not_finish_is_no_damage() {
    let mut gate = Toolgate::start().await;
    gate.deny("wipe").await;
    gate.stop().await;
    fs::write(gate.state_dir().join("store/snap.0000000000FFFFFF.generating"), "").unwrap();
    gate.launch().await;
    gate.api("GET", &format!("{ORG}/tool-policies/no-wipe"), Value::Null).await;
}

#[tokio::test]
async fn an_answer_that_memory_does_not_let_be_followed_leaves_a_gap() {
    let gate = Toolgate::with("limits.memory = '256 KiB'").await;
    let stream = crate::proxy::call_chunk(0, "big", &json!({"a": "a".repeat(400_000)}).to_string());
    let model = Origin::fixed("text/event-stream", stream.clone() + &crate::proxy::last_chunks()).await;
    gate.client().post(&model.url(crate::proxy::CHAT), crate::proxy::CHAT_REQUEST).await.expect(200, &stream);
    assert_eq!(gate.records("kind=gap&agent=anonymous", 1).await[0]["org"], "default");
    assert_eq!(gate.metric("toolgate_limit_hits_total{limit=\"limits.memory\"}").await, 1.0);
}
