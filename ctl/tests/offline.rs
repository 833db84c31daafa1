//! What `toolgatectl` does with no daemon: usage, `check`, and reading files.
#![cfg(test)]

use serde_json::{Value, json};
use std::{
    fs,
    process::{Command, Output},
};

const RULES: &str = include_str!("samples/rules-v1.yaml");
const GUARD: &str = include_str!("samples/guard-v1.yaml");

struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn command() -> Command {
    Command::new(env!("CARGO_BIN_EXE_toolgatectl"))
}

/// Runs in a folder that holds `file` as `in.yaml`, and no socket.
fn run(args: &[&str], file: impl AsRef<[u8]>) -> Ran {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("in.yaml"), file).unwrap();
    let Output { status, stdout, stderr } =
        command().current_dir(&dir).env("TOOLGATE_SOCKET", "none.sock").args(args).output().unwrap();
    Ran { code: status.code(), stdout: String::from_utf8(stdout).unwrap(), stderr: String::from_utf8(stderr).unwrap() }
}

#[track_caller]
fn assert_refused(args: &[&str], file: impl AsRef<[u8]>, expected: &str) {
    let ran = run(args, file);
    assert_eq!((ran.code, ran.stdout.as_str()), (Some(1), ""), "{}", ran.stderr);
    assert!(ran.stderr.contains(expected), "{expected:?} is not in: {}", ran.stderr);
}

#[test]
fn check_reads_a_file_as_people_save_it() {
    let utf16: Vec<u8> = format!("\u{feff}{RULES}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        RULES.to_owned(),
        format!("\u{feff}{}", RULES.replace('\n', "\r\n")),
        format!("---\n{}...\n", RULES.replace('\n', "  \n\n")),
        RULES.replace("action: deny", "action: Deny # not yet reviewed"),
        format!("{}{RULES}", "# an old rule\n".repeat(500)),
    ];
    for file in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let ran = run(&["check", "in.yaml"], file);
        let valid = "Valid: 3 tool rules, 2 host rules, 1 server and 1 peer; 2 expectations met.\n";
        assert_eq!((ran.code, ran.stdout.as_str()), (Some(0), valid), "{}", ran.stderr);
    }
}

#[test]
fn an_error_in_a_rules_file_gives_its_line() {
    for (good, bad, expected) in [
        ("tool: delete_*", "tool: de*lete", "in.yaml:5: policies[0].tool"),
        ("priority: 50", "priority: 5000", "in.yaml:11: policies[1].priority"),
        ("priority: 50", "priority: high", "in.yaml:11: expected a whole number"),
        ("version: 1", "version: '1'", "in.yaml:2: expected a whole number, with no quotes"),
        ("enabled: false", "enabled: maybe", "in.yaml:17: expected true or false"),
        ("version: 1", "version:\u{a0}1", "in.yaml:2: a no-break space"),
        ("tool: delete_*", "tool:\u{a0}delete_*", "in.yaml:5: a no-break space"),
        ("priority: 50", "prioity: 50", "in.yaml:11: unknown field `prioity`"),
        ("priority: 50", "action: deny", "in.yaml:11: duplicate"),
        ("10/min", "10/fortnight", "in.yaml:12: policies[1].limit"),
        ("name: careful", "name: no-deletes", "in.yaml:13: policies[2].name"),
        ("action: ask", "action: maybe", "in.yaml:15: \"maybe\" is not one of: allow, deny, ask"),
        ("\"*.paste.example\"", "*.paste.example", "in.yaml:20: a value that starts with * needs quotes"),
        ("http://localhost:9/mcp", "ftp://localhost/", "in.yaml:28: servers[0].url"),
        ("tool: delete_repo", "tool: read_repo", "in.yaml:34: expect[0]"),
        ("version: 1", "version: 3\nlater: true", "in.yaml:2: version: this toolgatectl reads versions 1 to 2"),
    ] {
        assert_refused(&["check", "in.yaml"], RULES.replace(good, bad), expected);
    }
}

#[test]
fn check_reads_conditions_and_gives_the_line_of_a_bad_one() {
    const CONDITIONS: &str = include_str!("samples/rules-v2.yaml");
    for file in [CONDITIONS.into(), CONDITIONS.replace('\n', "\r\n"), CONDITIONS.replace("version: 2", "version: 1")] {
        let ran = run(&["check", "in.yaml"], file);
        assert!(ran.stdout.contains("4 expectations met") && ran.stderr.is_empty(), "{}{}", ran.stdout, ran.stderr);
    }
    for (from, to, expected) in [
        ("amount > 100", "amount => 100", r#"in.yaml:24: policies[3].when.where[0]: "amount => 100" at character 8"#),
        ("path: ~/.ssh/**", "path: .ssh", "in.yaml:13: policies[1].when.path[0]"),
        ("path: ~/.ssh/**", "path: []", "in.yaml:13: an empty list could never hold"),
        ("path: ~/.ssh/**", "paths: /a", "in.yaml:13: unknown field"),
        ("path: ~/.ssh/**", "path: **/.env", "in.yaml:13: a value that starts with * needs quotes"),
        (r#""!/tmp/**""#, "!/tmp/** ", "in.yaml:18: a value that starts with ! needs quotes"),
        (r#""!/tmp/**""#, "! /tmp/**", "in.yaml:18: a value that starts with ! needs quotes"),
        ("      path: ~/.ssh/**\n", "", "in.yaml:12: expected mapping"),
        ("cwd: /src/app", "cwd: app", "in.yaml:47: expect[1].cwd"),
        ("git push -f}", "git push}", r#"in.yaml:42: expect[0]: "Bash" should be deny, and is allow"#),
    ] {
        assert_refused(&["check", "in.yaml"], CONDITIONS.replace(from, to), expected);
    }
}

#[test]
fn what_is_no_rules_file_is_refused() {
    let check = ["check", "in.yaml"];
    assert_refused(&check, "", "in.yaml is empty");
    assert_refused(&check, "# nothing\n", "in.yaml is empty");
    assert_refused(&check, "policies: []\n", "in.yaml has no version");
    assert_refused(&check, "- a\n", "expected keys and values");
    assert_refused(&check, GUARD, "guard import");
    assert_refused(&check, b"version: 1\n# caf\xe9\n", "in.yaml:2: this is not UTF-8");
    assert_refused(&check, "[".repeat(100_000), "in.yaml:1: ");
    assert_refused(&check, "#".repeat(17 << 20), "larger than 16 MiB");
    assert_refused(&["check", "gone.yaml"], "", "cannot read gone.yaml");
}

#[test]
fn check_reports_every_unmet_expectation_as_json() {
    let file = "version: 1\nexpect:\n- {tool: a, action: deny}\n- {tool: b, action: allow}\n- {tool: c, action: ask}\n";
    let ran = run(&["check", "in.yaml", "--json"], file);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((ran.code, &report["ok"]), (Some(1), &json!(false)));
    let places: Vec<_> =
        report["problems"].as_array().unwrap().iter().map(|text| &text.as_str().unwrap()[..9]).collect();
    assert_eq!(places, ["in.yaml:3", "in.yaml:5"]);
}

#[test]
fn a_guard_file_is_refused_by_field_before_the_daemon_is_asked() {
    let import = ["guard", "import", "in.yaml"];
    assert_refused(&import, "tool_guard:\n  rules: []\n", "in.yaml:2: tool_guard.enabled: is missing");
    assert_refused(&import, "tool_guard:\n  enabled: true\n  rules:\n", "tool_guard.rules: is missing");
    assert_refused(&import, "enabled: true\n", "in.yaml: rules: is missing");
    assert_refused(&import, "tool_guard:\n", "no tool_guard section");
    assert_refused(&import, RULES, "no tool_guard section");
    assert_refused(&import, GUARD.replace("(?P<match>", "(?="), "in.yaml:17: tool_guard.rules[1].pattern");
    assert_refused(&import, GUARD.replace("_version: 1", "_version: 2"), "in.yaml:5: tool_guard_version");
    assert_refused(&import, GUARD, "cannot reach the daemon at none.sock");
}

#[test]
fn wrong_usage_exits_2() {
    for line in [
        "",
        "nonsense",
        "policy add a",
        "policy add a --allow x --deny y",
        "policy set a",
        "guard add a",
        "guard set a",
        "guard move a 0",
        "guard test",
        "peer add a http://localhost --trusted",
        "audit list --since soon",
        "approval approve a --arguments {",
        "mode off",
        "rollback last",
    ] {
        assert_eq!(run(&line.split_whitespace().collect::<Vec<_>>(), "").code, Some(2), "{line}");
    }
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = command().args(["completions", "bash"]).stdout(writer).output().unwrap();
    assert_eq!((closed.status.code(), closed.stderr.len()), (Some(0), 0));
    let full = command().args(["completions", "bash"]).stdout(fs::File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(full.status.code(), Some(1));
}

#[test]
fn packaging_gets_manual_pages_and_completions() {
    let dir = tempfile::tempdir().unwrap();
    assert!(command().arg("manpages").arg(dir.path().join("man1")).status().unwrap().success());
    assert!(fs::read_to_string(dir.path().join("man1/toolgatectl-policy-add.1")).unwrap().contains("destructive"));
    assert!(!dir.path().join("man1/toolgatectl-manpages.1").exists());
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(&["completions", shell], "").stdout.contains("rollback"), "{shell}");
    }
}
