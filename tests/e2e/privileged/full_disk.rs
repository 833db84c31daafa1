//! A full disk is never damage, and keeps no admin from stopping an agent.

use std::{fs, path::Path, path::PathBuf, process::Stdio};
use tokio::{io::AsyncReadExt, process::Child, process::Command, task::JoinSet};
use toolgate_tests::*;

const SIZE: usize = 16 << 20;

/// A small file system at a folder, in a mount namespace that lasts through the daemon's restarts.
struct Disk {
    _keeper: Child,
    pid: String,
    ballast: PathBuf,
}

impl Disk {
    async fn at(folder: &Path) -> Self {
        fs::create_dir_all(folder).unwrap();
        let mut keeper = Command::new("unshare");
        keeper.args(["--mount", "sh", "-c", r#"mount -t tmpfs -o size=16m tmpfs "$0" && echo && exec cat"#]);
        let mut keeper = keeper.arg(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let pid = keeper.id().unwrap().to_string();
        keeper.stdout.as_mut().unwrap().read_u8().await.expect("the file system is mounted");
        Self { _keeper: keeper, ballast: format!("/proc/{pid}/root{}/ballast", folder.display()).into(), pid }
    }

    fn inside(&self) -> [&str; 4] {
        ["nsenter", "--mount", "--target", &self.pid]
    }

    fn fill_but(&self, spare: u64) {
        assert_eq!(fs::write(&self.ballast, vec![1; SIZE + 1]).unwrap_err().kind(), std::io::ErrorKind::StorageFull);
        let file = fs::File::options().write(true).open(&self.ballast).unwrap();
        file.set_len(file.metadata().unwrap().len() - spare).unwrap();
    }

    fn free(&self) {
        fs::remove_file(&self.ballast).unwrap();
    }
}

async fn policy_names(gate: &Toolgate) -> Vec<Value> {
    let rows = gate.api("GET", &format!("{ORG}/tool-policies"), Value::Null).await;
    rows.as_array().unwrap().iter().map(|row| row["name"].clone()).collect()
}

pub async fn a_change_is_refused_and_the_old_rules_stay() {
    // With `continue`, it is the store that refuses and not the audit trail.
    let mut gate = Toolgate::prepare(r#"audit.on_full = "continue""#);
    let disk = Disk::at(&gate.state_dir()).await;
    gate.launch_under(&disk.inside()).await;
    gate.deny("wipe").await;
    let ca = gate.api("GET", "/api/ca", Value::Null).await;
    disk.fill_but(0);
    gate.admin("DELETE", &format!("{ORG}/tool-policies/no-wipe"), Value::Null).await.expect(503, "is full");
    let rule = |n| json!({"name": format!("rule-{n}"), "tool": format!("big_{n}"), "action": "deny"});
    let big = json!({"version": 1, "policies": (0..2_000).map(rule).collect::<Value>()});
    gate.admin("PUT", &format!("{ORG}/rules"), big).await.expect(503, "old rules still hold");
    // Room for the keys, and not for the bundle.
    for spare in [0, 8 << 10] {
        disk.fill_but(spare);
        gate.admin("POST", "/api/ca/rotate", json!({"overlap_seconds": 0})).await.expect(503, "cannot write");
    }
    let server = Origin::mcp().await;
    gate.client().post(&server.url("/mcp"), tool_call(1, "wipe", json!({}))).await.expect(200, "policy_denied");

    disk.free();
    gate.deny("later").await;
    gate.kill().await;
    gate.launch_under(&disk.inside()).await;
    assert_eq!(policy_names(&gate).await, ["no-later", "no-wipe"]);
    assert_eq!(gate.api("GET", "/api/ca", Value::Null).await, ca);
}

/// The first start writes the seal, the store, the CA and the trail. Each amount of room stops it at another point.
pub async fn a_start_that_fails_loses_nothing() {
    for spare in [0, 4 << 10, 8 << 10, 1 << 20, (1 << 20) + (32 << 10), (1 << 20) + (600 << 10)] {
        let mut gate = Toolgate::prepare("");
        let disk = Disk::at(&gate.state_dir()).await;
        for expected in [&[][..], &["no-wipe"]] {
            disk.fill_but(spare);
            let mut start = Command::new("timeout");
            start.args(["0.5"]).args(disk.inside()).arg(binary("toolgated")).arg("--config").arg(gate.config_file());
            assert!(!Output::of(start).await.stderr.contains("damaged"));
            disk.free();
            gate.launch_under(&disk.inside()).await;
            assert_eq!(policy_names(&gate).await, expected, "with {spare} bytes of room");
            gate.admin(
                "POST",
                &format!("{ORG}/tool-policies"),
                json!({"name": "no-wipe", "tool": "a", "action": "deny"}),
            )
            .await;
            gate.ctl(&["audit", "verify"]).await.ok();
            gate.stop().await;
        }
    }
}

pub async fn a_change_is_acknowledged_only_once_it_is_recorded() {
    let mut gate = Toolgate::prepare("");
    let disk = Disk::at(&gate.state_dir().join("audit")).await;
    gate.launch_under(&disk.inside()).await;
    disk.fill_but(0);
    let add = async |n: usize| {
        let policy = json!({"name": format!("p{n:02}"), "tool": "a", "action": "deny"});
        gate.admin("POST", &format!("{ORG}/tool-policies"), policy).await.status
    };
    let mut acknowledged = 0;
    for n in 0..20 {
        acknowledged += usize::from(add(n).await == 201);
    }
    assert!(acknowledged < 20 && policy_names(&gate).await.len() == acknowledged);
    disk.free();
    gate.records("kind=change", acknowledged + 1).await;
    assert_eq!(add(99).await, 201);
}

pub async fn records_of_what_ran_go_before_refusals() {
    let mut gate = Toolgate::prepare("audit.queue_size = '32 KiB'");
    let disk = Disk::at(&gate.state_dir().join("audit")).await;
    gate.launch_under(&disk.inside()).await;
    let (mut server, client, mut calls) =
        (Origin::dripping(Transport::Tls, "application/json").await, gate.client(), JoinSet::new());
    let (url, mut feeds) = (server.url("/mcp"), Vec::new());
    for _ in 0..5 {
        let (client, url) = (client.clone(), url.clone());
        calls.spawn(async move { client.post(&url, tool_call(1, "slow", json!({}))).await });
        feeds.push(server.feed().await);
    }
    disk.fill_but(0);
    let other = Origin::mcp().await;
    let mut retrying = client.connect(&other.url("/")).await;
    while gate.metric("toolgate_audit_lost_total").await < 50.0 {
        retrying.send(get(&other.url("/"))).await;
    }
    for mut feed in feeds {
        feed.send(r#"{"jsonrpc":"2.0","id":1,"result":{}}"#).await;
    }
    calls.join_all().await;
    disk.free();
    gate.records("tool=slow&status=completed", 5).await;
}

pub async fn a_freeze_and_the_end_of_a_token_hold_at_once_and_are_stored_later() {
    for on_full in ["refuse", "continue"] {
        let mut gate = Toolgate::prepare(&format!("audit.on_full = '{on_full}'"));
        let disk = Disk::at(&gate.state_dir()).await;
        gate.launch_under(&disk.inside()).await;
        let (frozen, _) = (gate.add_agent("frozen").await, gate.add_agent("other").await);
        let tokens = format!("{ORG}/agents/other/tokens");
        let token = gate.api("POST", &tokens, json!({})).await;
        disk.fill_but(0);
        let froze = gate.ctl(&["agent", "freeze", "frozen"]).await;
        assert!(froze.code == 0 && froze.stderr.contains("not stored yet"), "{froze:?}");
        gate.api("DELETE", &format!("{tokens}/{}", token["token_id"].as_str().unwrap()), Value::Null).await;
        let both_are_cut_off = async |gate: &Toolgate| {
            let tools = async |token: &str| gate.client().with_token(token).get("/api/mcp/yabanin/tools").await;
            tools(&frozen).await.expect(403, "frozen");
            tools(token["token"].as_str().unwrap()).await.expect(401, "no such token");
        };
        both_are_cut_off(&gate).await;

        disk.free();
        until("both to be stored", async || gate.api("GET", "/api/status", Value::Null).await["unstored_stops"] == 0)
            .await;
        gate.stop().await;
        gate.launch_under(&disk.inside()).await;
        both_are_cut_off(&gate).await;
        let changes = gate.audit("kind=change").await;
        assert_eq!(changes.iter().filter(|change| change["operation"] == "agent.freeze").count(), 1);
    }
}
