//! The store under crashes, damage, load and churn.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use tokio::net::UnixStream;
use tokio::process::Command;
use toolgate_tests::*;

const NONE: Value = Value::Null;
const POLICIES: &str = "/api/organizations/default/tool-policies";
const RULES: &str = "/api/organizations/default/rules";

/// `count` rules that all carry `mark` in their pattern.
fn marked_rules(count: usize, mark: impl std::fmt::Display) -> Value {
    let rule = |n| json!({"name": format!("rule-{n}"), "tool": format!("{mark}_{n}"), "action": "deny"});
    json!({"version": 1, "policies": (0..count).map(rule).collect::<Vec<_>>()})
}

async fn policies(gate: &Toolgate, field: &str) -> Vec<String> {
    let rows = gate.api("GET", POLICIES, NONE).await;
    rows.as_array().unwrap().iter().map(|row| row[field].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn every_acknowledged_change_survives_kill_9_and_none_is_half_there() {
    let mut gate = Toolgate::start().await;
    let (mut sent, mut acknowledged) = (0, 0);
    gate.api("PUT", RULES, marked_rules(20, 0)).await;
    for round in 0..100 {
        let mut connection = Connection::over(Raw::new(UnixStream::connect(gate.socket()).await.unwrap()), false).await;
        let writes = async {
            loop {
                sent += 1;
                let request = http::Request::put(RULES).body(full(marked_rules(20, sent).to_string())).unwrap();
                let Ok(answer) = connection.try_stream(request).await else { break };
                assert_eq!(answer.status, 200);
                acknowledged = sent;
                let _ = answer.finish().await;
            }
        };
        // The pause only moves the moment of the kill through a write. Any moment must do.
        let kill = async {
            tokio::time::sleep(std::time::Duration::from_millis(round * 37 % 80)).await;
            gate.signal(Signal::SIGKILL);
        };
        tokio::join!(writes, kill);
        gate.exited().await;
        gate.launch().await;

        let tools = policies(&gate, "tool").await;
        let marks: Vec<u32> = tools.iter().map(|tool| tool.split('_').next().unwrap().parse().unwrap()).collect();
        assert_eq!(marks, [marks[0]; 20], "round {round}");
        assert!([acknowledged, sent].contains(&marks[0]), "round {round}: {} after {acknowledged}", marks[0]);
        acknowledged = marks[0];
    }
    assert!(acknowledged > 0);
}

async fn copy(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    assert!(Command::new("cp").arg("-a").arg(from).arg(to).status().await.unwrap().success());
}

#[tokio::test]
async fn a_damaged_store_stops_the_daemon_and_a_backup_restores_it() {
    let mut gate = Toolgate::start().await;
    let (state, backup, older) = (gate.state_dir(), gate.dir().join("backup"), gate.dir().join("older"));
    let (store, seal, db) = (state.join("store"), state.join("store.seal"), state.join("store/db"));
    assert_eq!(fs::metadata(&store).unwrap().permissions().mode() & 0o777, 0o700);
    gate.api("PUT", RULES, marked_rules(50, "old")).await;
    gate.stop().await;
    copy(&store, &older).await;
    gate.launch().await;
    gate.deny("wipe").await;
    gate.stop().await;
    copy(&state, &backup).await;

    for damage in ["empty", "cut", "garbage", "edited", "no db", "no store", "no seal", "bad seal", "older"] {
        let mut bytes = fs::read(&db).unwrap();
        let mentions: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"no-wipe")).collect();
        match damage {
            "empty" => fs::write(&db, "").unwrap(),
            "cut" => fs::write(&db, &bytes[..mentions[0]]).unwrap(),
            "garbage" => fs::write(&db, (0..bytes.len()).map(|n| (n * 7 % 251) as u8).collect::<Vec<_>>()).unwrap(),
            "edited" => {
                mentions.into_iter().for_each(|at| bytes[at] ^= 1);
                fs::write(&db, bytes).unwrap();
            }
            "no db" => fs::remove_file(&db).unwrap(),
            "no store" => fs::remove_dir_all(&store).unwrap(),
            "no seal" => fs::remove_file(&seal).unwrap(),
            "bad seal" => fs::write(&seal, "{").unwrap(),
            _ => copy(&older, &store).await,
        }
        // A service manager tries again, and must not get an empty store then.
        for _ in 0..2 {
            let run = gate.run_to_exit().await;
            assert!(
                run.code == 1 && run.stderr.contains("is damaged") && run.stderr.contains("Restore"),
                "{damage}: {run:?}"
            );
        }
        copy(&backup, &state).await;
    }
    gate.launch().await;
    assert_eq!(policies(&gate, "name").await.len(), 51);
}

#[tokio::test]
async fn a_second_daemon_on_the_same_state_says_so_and_harms_nothing() {
    let gate = Toolgate::start().await;
    gate.deny("wipe").await;
    gate.run_to_exit().await.fails(1, "another toolgated");
    gate.deny("later").await;
    assert_eq!(policies(&gate, "name").await, ["no-later", "no-wipe"]);
}

/// Both rule sets allow `read` and deny `wipe`. A part of either, or a mix of the two, may not.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_call_is_judged_by_half_a_change() {
    let (gate, server) = (Toolgate::start().await, Origin::mcp().await);
    let sets = [("even", "*"), ("odd", "w*")].map(|(set, denied)| {
        let rule = |action, tool| json!({"name": format!("{set}-{action}"), "tool": tool, "action": action});
        json!({"version": 1, "policies": [rule("allow", "read"), rule("deny", denied)]})
    });
    gate.api("PUT", RULES, sets[0].clone()).await;
    let (url, changes, calls) = (server.url("/mcp"), Cell::new(0), Cell::new(0));
    let change = async {
        while changes.get() < 60 || calls.get() < 400 {
            let next = gate.api("GET", "/api/status", NONE).await["revision"].as_u64().unwrap() + 1;
            gate.api("PUT", RULES, sets[next as usize % 2].clone()).await;
            changes.set(changes.get() + 1);
        }
    };
    let call = async |tool, outcome| {
        let mut connection = gate.client().connect(&url).await;
        loop {
            connection.send(post(&url, tool_call(1, tool, json!({})))).await.expect(200, outcome);
            calls.set(calls.get() + 1);
        }
    };
    tokio::select! { () = change => {}, _ = call("read", "ran read") => {}, _ = call("wipe", "policy_denied") => {} }

    assert!(server.seen().iter().all(|seen| seen.json()["params"]["name"] == "read"));
    let denials = gate.audit("status=denied").await;
    assert_ne!(denials[0]["revision"], denials.last().unwrap()["revision"]);
    for record in denials {
        assert_eq!(record["rule"], ["even-deny", "odd-deny"][record["revision"].as_u64().unwrap() as usize % 2]);
    }
}

/// sled is known to keep growing after deletes, and to hold more in memory than its cache setting.
#[tokio::test]
async fn disk_and_memory_level_off_while_rules_churn() {
    let mut gate = Toolgate::start().await;
    let db = gate.state_dir().join("store/db");
    let mut disk_mib = Vec::new();
    // The history is full after 100 revisions.
    for revision in 1..=400 {
        gate.api("PUT", RULES, marked_rules(50, format!("{revision:0>150}"))).await;
        if revision % 100 == 0 {
            disk_mib.push((fs::metadata(&db).unwrap().blocks() * 512) >> 20);
        }
    }
    gate.restart().await;
    let status = fs::read_to_string(format!("/proc/{}/status", gate.status().pid)).unwrap();
    let heap = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB")).unwrap();
    let heap_mib = heap.trim().parse::<u64>().unwrap() >> 10;
    println!("disk {disk_mib:?} MiB, memory {heap_mib} MiB");
    assert!(disk_mib[3] <= 32 && heap_mib <= 64, "disk {disk_mib:?} MiB, memory {heap_mib} MiB");
}
