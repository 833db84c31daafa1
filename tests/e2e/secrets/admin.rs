//! `secret`, with bad input too.

use super::*;
use std::fs;

#[tokio::test]
async fn what_cannot_work_is_refused_with_its_cause() {
    let (gate, key) = (Toolgate::start().await, new_key());
    add_secret(&gate, &key, &["--host", "api.github.com"]).await;
    for (content, host, variable, cause) in [
        ("\r\n", "example.com", "A", "is empty"),
        ("one\ntwo", "example.com", "A", "several lines"),
        ("caf\u{e9}\u{7}", "example.com", "A", "cannot stand in a header"),
        (&key, "*", "A", "to anyone"),
        (&key, "*.com", "A", "to anyone"),
        (&key, "https://example.com", "A", "not a host pattern"),
        (&key, "example.com", "GH_TOKEN", "already sets GH_TOKEN"),
        (&key, "example.com", "https_proxy", "another job"),
        (&key, "example.com", "A=$(id)", "letters, digits"),
    ] {
        fs::write(gate.dir().join("bad"), content).unwrap();
        let refused = gate.ctl(&["secret", "add", "b", "--host", host, "--env", variable, "--file", "bad"]).await;
        refused.fails(1, cause);
        assert!(!refused.stderr.contains(&key));
    }
    gate.ctl(&["secret", "add", "b", "--aws", "--host", "example.com", "--file", "key"]).await.fails(1, "ID:SECRET");
    let widen = ["secret", "set", "github", "--host", "api.github.com", "--host", "example.com"];
    gate.ctl(&widen).await.fails(1, "needs the value again");
    gate.ctl(&[&widen[..], &["--file", "key"]].concat()).await.ok();
    gate.ctl(&widen[..5]).await.ok();
    assert_nowhere(&gate, &key).await;
    assert!(
        !gate.ctl(&["export"]).await.ok().contains("github") && !gate.ctl(&["history"]).await.ok().contains("github")
    );
    gate.ctl(&["secret", "remove", "github"]).await.ok();
    assert_eq!(gate.ctl(&["--json", "secret", "list"]).await.json(), json!([]));
}

#[tokio::test]
async fn a_credential_stays_out_of_the_store_and_is_read_again_at_a_reload() {
    let (folder, origin) = (tempfile::tempdir().unwrap(), Origin::start(Transport::Tls, echo).await);
    let config = format!("secrets.dir = '{}'", folder.path().display());
    let (gate, keys, file) = (Toolgate::with(&config).await, [new_key(), new_key()], folder.path().join("token"));
    let add = |name| ["--json", "secret", "add", "github", "--host", "localhost", "--env", "A", "--credential", name];
    gate.ctl(&add("token")).await.fails(1, "[secrets] dir");
    gate.ctl(&add("../token")).await.fails(1, "not a valid name");
    fs::write(&file, format!("{}\n", keys[0])).unwrap();
    let placeholder = gate.ctl(&add("token")).await.json()["variables"]["A"].as_str().unwrap().to_owned();
    let client = gate.client().with_header("x-api-key", &placeholder);
    for key in &keys {
        fs::write(&file, key).unwrap();
        gate.reload(&config).await;
        client.get(&origin.url("/")).await;
        assert_eq!(origin.seen().pop().unwrap().headers["x-api-key"], key);
        assert!(!String::from_utf8_lossy(&fs::read(gate.state_dir().join("store/db")).unwrap()).contains(key));
    }

    let scoped = json!({"name": "org", "permission": "config:write", "scope": "default"});
    let token = gate.api("POST", "/api/admin-tokens", scoped).await["token"].as_str().unwrap().to_owned();
    let mut request = post(
        &format!("{ORG}/secrets"),
        json!({"name": "b", "hosts": ["example.com"], "env": ["B"], "credential": "token"}).to_string(),
    );
    request.headers_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    let console = Raw::connect(gate.status().console.parse().unwrap()).await;
    Connection::over(console, false).await.send(request).await.expect(403, "global scope");

    fs::remove_file(file).unwrap();
    gate.reload(&config).await;
    client.get(&origin.url("/")).await.expect(502, "cannot be read");
    assert!(gate.ctl(&["secret", "list"]).await.ok().contains("UNUSABLE"));
}
