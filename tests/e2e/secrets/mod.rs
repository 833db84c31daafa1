//! Agents hold placeholders, and the daemon the keys.

mod admin;
mod leaks;
mod swap;

use std::hash::{BuildHasher, RandomState};
use toolgate_tests::*;

/// Made at run time, so that none is committed.
pub fn new_key() -> String {
    let digits = |_| format!("{:016x}", RandomState::new().hash_one(0));
    format!("ghp_Zq{:.34}", (0..3).map(digits).collect::<String>())
}

/// Adds the secret `github`, and returns its placeholder.
pub async fn add_secret(gate: &Toolgate, key: &str, flags: &[&str]) -> String {
    std::fs::write(gate.dir().join("key"), format!("\u{feff}{key}\r\n")).unwrap();
    let add = ["--json", "secret", "add", "github", "--env", "GH_TOKEN", "--file", "key"];
    gate.ctl(&[&add, flags].concat()).await.json()["variables"]["GH_TOKEN"].as_str().unwrap().into()
}

/// Answers with the request's path, headers and body.
fn echo(seen: &Seen) -> http::Response<Body> {
    let mut response = respond("text/plain", full(format!("{} {:?} {:?}", seen.path, seen.headers, seen.body)));
    response.headers_mut().extend(
        seen.headers.get("authorization").map(|it| ("x-echo".parse::<http::HeaderName>().unwrap(), it.clone())),
    );
    response
}

/// All that an admin or an operator can read.
async fn assert_nowhere(gate: &Toolgate, key: &str) {
    let mut texts = vec![gate.log(), gate.monitoring("/metrics").await.text()];
    for command in ["secret list", "secret show github", "export", "history", "audit list", "status", "stats", "env"] {
        let output = gate.ctl(&["--json"].into_iter().chain(command.split(' ')).collect::<Vec<_>>()).await;
        texts.push(output.stdout + &output.stderr);
    }
    let trail = std::fs::read_dir(gate.state_dir().join("audit")).unwrap();
    texts.extend(trail.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()));
    texts.iter().for_each(|text| assert!(!text.contains(&key[6..]), "{text}"));
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", gate.status().pid)).unwrap();
    assert!(limits.lines().any(|line| line.split_whitespace().eq("Max core file size 0 0 bytes".split(' '))));
}
