//! A daemon with mounts of its own.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use tokio::{process::Command, task::JoinSet};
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

/// A resolver on loopback that never answers.
pub async fn lookups_that_hang_hold_up_only_their_own_agent() {
    let (mut gate, server) = (Toolgate::prepare(""), Origin::start(Transport::Plain, Origin::answer_mcp).await);
    let resolver = tokio::net::UdpSocket::bind("127.0.7.53:53").await.unwrap();
    fs::write(gate.dir().join("resolv.conf"), "nameserver 127.0.7.53\noptions timeout:30 attempts:5\n").unwrap();
    fs::write(gate.dir().join("hosts"), "127.0.0.1 known.test\n").unwrap();
    let script = r#"for file in resolv.conf hosts; do mount --bind "$0/$file" /etc/$file || exit; done; exec "$@""#;
    let dir = gate.dir().display().to_string();
    gate.launch_under(&["unshare", "--mount", "sh", "-c", script, &dir]).await;
    let (greedy, modest, mut hanging) = (gate.agent("greedy").await, gate.agent("modest").await, JoinSet::new());
    for n in 0..300 {
        let greedy = greedy.clone();
        hanging.spawn(async move { greedy.get(&format!("http://silent-{n}.test/")).await });
    }
    soon("a query", resolver.recv(&mut [0; 512])).await.unwrap();
    until("lookups to wait", async || gate.metric("toolgate_limit_hits_total{limit=\"lookups\"}").await > 270.0).await;
    modest.get(&format!("http://known.test:{}/", server.port)).await.expect(202, "");
    assert!(hanging.try_join_next().is_none());
}
