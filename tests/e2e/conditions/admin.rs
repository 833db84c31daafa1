//! Saving, showing, explaining and exporting rules with conditions.

use super::*;
use std::fs;

#[tokio::test]
async fn conditions_are_shown_changed_by_list_and_refused_with_their_position() {
    let gate = Toolgate::start().await;
    set_up(&gate, &["policy add rm --ask * --command rm --path /data/** --where 'dry != true'"]).await;
    for command in ["policy list", "policy show rm", "history 2"] {
        let shown = ctl(&gate, command).await.ok();
        assert!(shown.contains("/data/**") && shown.contains("dry != true"), "{shown}");
    }
    let when_after = async |flags| ctl(&gate, &format!("--json policy set rm {flags}")).await.json()["when"].take();
    assert_eq!(
        when_after("--deny --path /srv/**").await,
        json!({"command": ["rm"], "path": ["/srv/**"], "where": ["dry != true"]})
    );
    ctl(&gate, "policy set rm --allow").await.fails(1, "could never hold");
    assert_eq!(when_after("--no-conditions --command mv").await, json!({"command": ["mv"]}));
    assert_eq!(when_after("--disable").await, json!({"command": ["mv"]}));
    assert_eq!(when_after("--no-conditions").await, Value::Null);

    ctl(&gate, "policy add big --ask pay --where 'amount >> 100'").await.fails(1, "at character 8");
    ctl(&gate, "host add raw --tunnel a.test --method GET").await.fails(1, "a tunnel is not read");
    ctl(&gate, "tool add run_* --kind shell --field command").await.fails(1, "no star");
    gate.admin("POST", &format!("{ORG}/agents"), json!({"id": "a", "home": "dev"})).await.expect(400, "absolute");
}

#[tokio::test]
async fn a_file_is_version_2_only_when_it_must_be_and_keeps_the_tools_that_it_leaves_out() {
    let gate = Toolgate::start().await;
    let save = async |name| fs::write(gate.dir().join(name), ctl(&gate, "export").await.ok()).unwrap();
    set_up(&gate, &["policy add no-wipe --deny wipe"]).await;
    save("old.yaml").await;
    let old = ctl(&gate, "--json export").await.json();
    assert!(old["version"] == 1 && old.get("tools").is_none(), "{old}");

    let host = "host add keep --deny a.test --method DELETE --path /** --path !/tmp/*";
    set_up(&gate, &[NO_FORCE, KEYS, STAY_IN, host, "tool add mcp:ops/1:run --kind shell --field job.line"]).await;
    save("new.yaml").await;
    let (new, revision) =
        (ctl(&gate, "--json export").await.json(), ctl(&gate, "--json history").await.json()[0]["revision"].take());
    assert_eq!(new["version"], 2);
    assert!(ctl(&gate, "diff new.yaml").await.ok().contains("No changes"));

    set_up(&gate, &["apply old.yaml"]).await;
    assert_eq!(ctl(&gate, "--json tool list").await.json()[0]["field"], "job.line");
    let expects =
        "{version: 2, hosts: [], policies: [{name: a, tool: 'local:shell', action: deny, when: {command: rm}}],
                   expect: [{tool: 'mcp:ops/1:run', arguments: {job: {line: rm x}}, action: deny}]}";
    fs::write(gate.dir().join("expects.yaml"), expects).unwrap();
    set_up(&gate, &["apply expects.yaml", "tool remove mcp:ops/1:run"]).await;
    ctl(&gate, "apply expects.yaml").await.fails(1, "should be deny");

    set_up(&gate, &[&format!("rollback {revision}")]).await;
    assert_eq!(ctl(&gate, "--json export").await.json(), new);
}

#[tokio::test]
async fn the_daemon_warns_of_what_it_saves() {
    let gate = Toolgate::start().await;
    set_up(&gate, &[NO_FORCE]).await;
    let rule = json!({
        "name": "may-force", "subject": "codr", "tool": "Bash", "action": "allow", "when": {"command": "git push -f"}
    });
    let saved = gate.api("POST", &format!("{ORG}/tool-policies"), rule).await;
    let mut file = gate.api("GET", &format!("{ORG}/rules"), Value::Null).await;
    file["policies"][0]["name"] = "renamed".into();
    let planned = gate.api("POST", &format!("{ORG}/rules/diff"), file).await;
    let on_the_terminal = ctl(&gate, "policy set may-force --priority 101").await.stderr;
    for said in [saved["warnings"].to_string(), planned["warnings"].to_string(), on_the_terminal] {
        assert!(said.contains("no agent codr") && said.contains("'no-force' (deny) overrides"), "{said}");
    }
    assert_eq!(ctl(&gate, "policy set may-force --priority 99 --agent *").await.stderr, "");
}

#[tokio::test]
async fn explain_gives_each_part_and_what_a_real_call_would_get() {
    let gate = Toolgate::start().await;
    coder(&gate).await;
    set_up(&gate, &[NO_FORCE, STAY_IN, "policy add no-make --deny Bash --command make --disabled"]).await;
    let explain = async |flags: &str| ctl(&gate, &format!("--json policy explain {flags}")).await.json();
    let forced = r#"Bash --arguments '{"command": "make && git push -f"}' --cwd /src/app --home /home/dev"#;
    let parts = json!([
        {"name": "local:shell", "text": "make", "action": "allow", "rule": null},
        {"name": "local:shell", "text": "git push -f", "action": "deny", "rule": "no-force"},
    ]);
    let answer = explain(forced).await;
    assert_fields(
        &answer,
        json!({"action": "deny", "rule": "no-force", "outcome": "deny", "parts": parts, "warnings": []}),
    );
    assert_eq!(answer["disabled"][0]["name"], "no-make");
    assert!(ctl(&gate, &format!("policy explain {forced}")).await.ok().contains("would match, but is disabled"));

    let write = r#"local:write --arguments '{"path": "/src/app/a"}'"#;
    for (flags, expected) in [("--agent coder", "allow"), ("--agent coder --cwd /srv", "deny"), ("", "deny")] {
        assert_eq!(explain(&format!("{write} {flags}")).await["action"], expected, "{flags}");
    }
    let warnings = explain("read --server ntoes --agent codr").await["warnings"].to_string();
    assert!(warnings.contains("no agent codr") && warnings.contains("no server ntoes"), "{warnings}");

    let outcome = async |flags: &str, action: &str, outcome: &str, cause: &str| {
        let answer = explain(flags).await;
        assert_fields(&answer, json!({"action": action, "outcome": outcome}));
        assert!(answer["outcome_reason"].as_str().unwrap().contains(cause), "{answer}");
    };
    set_up(&gate, &["server add notes https://notes.test/mcp", "host add closed --deny notes.test --path /mcp"]).await;
    outcome("read --server notes", "allow", "deny", "host rule 'closed'").await;
    set_up(&gate, &["mode monitor", "agent freeze coder"]).await;
    outcome(forced, "deny", "allow", "monitor mode").await;
    outcome("Read --agent coder", "allow", "deny", "frozen").await;
    outcome(r#"read --server notes --arguments '{"at": "agency.gov"}'"#, "allow", "deny", "government").await;
    assert_eq!(gate.audit("kind=call").await, [Value::Null; 0]);
}
