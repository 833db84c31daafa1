//! A daemon with mounts of its own.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use tokio::{io::AsyncReadExt, process::Command};
use toolgate_tests::*;

/// The daemon gets users and groups of its own, in a private mount namespace.
pub async fn the_socket_admits_by_user_and_group() {
    let mut gate = Toolgate::prepare("");
    fs::set_permissions(gate.dir(), Permissions::from_mode(0o755)).unwrap();
    fs::write(gate.dir().join("passwd"), "root:x:0:0::/:/bin/sh\nlisted:x:54001:54001::/:/bin/sh\n").unwrap();
    fs::write(gate.dir().join("group"), "toolgate-admin:x:55001:listed\ntoolgate-read:x:55002:\n").unwrap();
    let script = r#"mount --bind "$0/passwd" /etc/passwd && mount --bind "$0/group" /etc/group && exec "$@""#;
    let dir = gate.dir().display().to_string();
    gate.launch_under(&["unshare", "--mount", "sh", "-c", script, &dir]).await;

    let ask = async |uid: &str, gid: &str, groups: &str, route: &str, options: &[&str]| {
        let mut curl = Command::new("setpriv");
        curl.args(["--reuid", uid, "--regid", gid, "--groups", groups, "curl", "-qsS", "--noproxy", "*"]);
        curl.arg("--unix-socket").arg(gate.socket()).args(options).arg(format!("http://localhost{route}"));
        Output::of(curl).await.json()
    };
    let me = async |uid, gid, groups| ask(uid, gid, groups, "/api/me", &[]).await;
    let listed = json!({"actor": "user:listed", "permission": "config:write", "scope": null});
    assert_eq!(me("54001", "54001", "1").await, listed);
    assert_eq!(me("54002", "55001", "1").await["permission"], "config:write");
    assert_eq!(me("54002", "54002", "1,55001,55002").await["permission"], "config:write");
    assert_eq!(me("54002", "54002", "1,55002").await["permission"], "config:read");
    let write = ask("54002", "54002", "55002", "/api/organizations", &["-d", r#"{"name": "a"}"#]).await;
    assert!(write["error"].as_str().unwrap().contains("needs config:write"));

    let added = gate.api("POST", "/api/admin-tokens", json!({"name": "ci", "permission": "config:write"})).await;
    let token = added["token"].as_str().unwrap();
    let stranger = ask("54002", "54002", "1", "/api/me", &["-H", &format!("Authorization: Bearer {token}")]).await;
    assert!(stranger["error"].as_str().unwrap().contains("add the user to the group toolgate-admin"));

    gate.admin("POST", &format!("{ORG}/agents"), json!({"id": "a", "uid": 54001})).await.expect(400, "administrator");
    gate.api("POST", &format!("{ORG}/agents"), json!({"id": "a", "uid": 54002})).await;
    assert!(me("54002", "55001", "1").await["error"].as_str().unwrap().contains("cannot administer"));
}

pub async fn a_full_disk_refuses_a_change_and_keeps_the_old_rules() {
    // With `continue`, it is the store that refuses and not the audit trail.
    let mut gate = Toolgate::prepare(r#"audit.on_full = "continue""#);
    fs::create_dir(gate.state_dir()).unwrap();
    // This process keeps the file system through restarts, and ends when its input is closed.
    let mut keeper = Command::new("unshare");
    keeper.args(["--mount", "sh", "-c", r#"mount -t tmpfs -o size=16m tmpfs "$0" && echo && exec cat"#]);
    let mut keeper = keeper.arg(gate.state_dir()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let pid = keeper.id().unwrap().to_string();
    keeper.stdout.as_mut().unwrap().read_u8().await.expect("the file system is mounted");
    let inside = ["nsenter", "--mount", "--target", &pid];
    gate.launch_under(&inside).await;
    gate.deny("wipe").await;

    let ballast = format!("/proc/{pid}/root{}/ballast", gate.state_dir().display());
    assert_eq!(fs::write(&ballast, vec![1; 16 << 20]).unwrap_err().kind(), std::io::ErrorKind::StorageFull);
    gate.admin("DELETE", &format!("{ORG}/tool-policies/no-wipe"), Value::Null).await.expect(503, "is full");
    let rule = |n| json!({"name": format!("rule-{n}"), "tool": format!("big_{n}"), "action": "deny"});
    let big = json!({"version": 1, "policies": (0..2_000).map(rule).collect::<Value>()});
    gate.admin("PUT", &format!("{ORG}/rules"), big).await.expect(503, "old rules still hold");
    let server = Origin::mcp().await;
    gate.client().post(&server.url("/mcp"), tool_call(1, "wipe", json!({}))).await.expect(200, "policy_denied");

    fs::remove_file(ballast).unwrap();
    gate.deny("later").await;
    gate.kill().await;
    gate.launch_under(&inside).await;
    let kept = gate.api("GET", &format!("{ORG}/tool-policies"), Value::Null).await;
    assert_eq!(kept.as_array().unwrap().iter().map(|row| &row["name"]).collect::<Vec<_>>(), ["no-later", "no-wipe"]);
}
