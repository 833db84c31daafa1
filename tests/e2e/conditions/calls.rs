//! Commands, paths and arguments in real calls.

use super::*;

/// The mock model insists, and these tests are about one refusal.
const STOP: &str = "model.on_refusal = 'stop'";

#[tokio::test]
async fn a_refusal_quotes_the_part_to_the_agent_and_not_to_the_trail() {
    let (gate, model) = (Toolgate::with(STOP).await, Model::start().await);
    set_up(&gate, &[NO_FORCE, KEYS]).await;
    let agent = coder(&gate).await;
    assert_eq!(model.runs(&agent, "git status && echo hunter2 > ok").await, Ok(()));
    assert_told(model.runs(&agent, "make && git push -f hunter2").await, &["'no-force'", "git push -f hunter2"]);
    assert_told(model.runs(&agent, "cat ~/.ssh/hunter2").await, &["'keys'", "~/.ssh/hunter2"]);
    assert_told(model.runs(&agent, "git $hunter2").await, &["'no-force'", "Write it plainly"]);

    let records = gate.records("kind=call", 4).await;
    assert!(!json!(records).to_string().contains("hunter2") && !gate.log().contains("hunter2"), "{records:#?}");
    let parts = json!([
        {"name": "local:shell", "command": "git status"},
        {"name": "local:shell", "command": "echo", "more": true},
        {"name": "local:write", "path": "/src/app/ok"},
    ]);
    let ran = &gate.records("tool=local:shell&status=completed", 1).await[0];
    assert_fields(ran, json!({"parts": parts, "workspace": "/src/app"}));
    for unknown in [true, false] {
        let labels = format!(r#"org_id="default",rule="no-force",verdict="deny",unknown="{unknown}""#);
        assert_eq!(gate.metric(&format!("toolgate_condition_verdicts_total{{{labels}}}")).await, 1.0);
    }
}

#[tokio::test]
async fn the_workspace_is_the_tokens_or_else_the_agents() {
    let (mut gate, model) = (Toolgate::with(STOP).await, Model::start().await);
    set_up(&gate, &[STAY_IN]).await;
    let token = gate.add_agent("coder").await;
    let agent = gate.client().with_token(&token);
    assert_told(model.runs(&agent, "touch ok").await, &["'stay-in'", "agent set ID --workspace DIR"]);
    set_up(&gate, &["agent set coder --workspace /srv/app/"]).await;
    assert_eq!(model.runs(&agent, "touch ok /srv/app/ok").await, Ok(()));

    let proxy = ctl(&gate, "--json env --agent coder").await.json()["HTTPS_PROXY"].take();
    let minted = proxy.as_str().unwrap().split([':', '@']).find(|piece| piece.starts_with("tga")).unwrap();
    gate.restart().await;
    let here = format!("touch {}/ok", gate.dir().canonicalize().unwrap().display());
    let [own, minted] = [&*token, minted].map(|token| gate.client().with_token(token));
    assert_eq!(model.runs(&minted, &here).await, Ok(()));
    assert_told(model.runs(&minted, "touch /srv/app/ok").await, &["'stay-in'"]);
    assert_told(model.runs(&own, &here).await, &["'stay-in'"]);
}

#[tokio::test]
async fn run_tells_the_daemon_its_directory_and_the_users_home() {
    let gate = Toolgate::start().await;
    gate.add_agent("coder").await;
    for (sudo_user, home) in [("", "/home/dev"), ("root", "/root")] {
        let mut run = gate.ctl_command(&["run", "--agent", "coder", "--", "true"]);
        run.current_dir("/usr").env("HOME", "/home/dev").env("SUDO_USER", sudo_user);
        Output::of(run).await.ok();
        let changes = gate.audit("kind=change").await;
        let minted = changes.iter().rfind(|change| change["operation"] == "agent_token.add").unwrap();
        assert_fields(&minted["changes"][0]["after"], json!({"workspace": "/usr", "home": home}));
    }
}

#[tokio::test]
async fn a_cd_lasts_only_if_its_call_runs() {
    let (gate, model) = (Toolgate::with(STOP).await, Model::start().await);
    set_up(&gate, &["policy add hooks --deny local:write --path **/.git/hooks/**", NO_FORCE]).await;
    let agent = coder(&gate).await;
    assert!(model.runs(&agent, "cd .git && git push -f").await.is_err());
    assert_eq!(model.runs(&agent, "touch hooks/x").await, Ok(()));
    assert_eq!(model.runs(&agent, "cd .git").await, Ok(()));
    assert_told(model.runs(&agent, "touch hooks/x").await, &["'hooks'"]);
    assert_eq!(model.runs(&agent, "cd ..").await, Ok(()));
    assert_eq!(model.runs(&agent, "touch hooks/x").await, Ok(()));
}

#[tokio::test]
async fn an_approval_shows_its_part_and_stands_only_for_its_rule() {
    let (gate, model) = (Toolgate::with(STOP).await, Model::start().await);
    let asks = [
        "policy add push --ask local:shell --command 'git push'",
        "policy add publish --ask Bash --command 'npm publish'",
    ];
    set_up(&gate, &[asks[0], asks[1], NO_FORCE]).await;
    let agent = coder(&gate).await;
    let asked = async |command, expected: Value, answer: &str| {
        let admin = async {
            let list = async || gate.api("GET", &format!("{ORG}/approvals"), Value::Null).await.get(0).cloned();
            let waiting = eventually("an approval", list).await;
            assert_fields(&waiting, expected);
            assert!(ctl(&gate, "approval list").await.ok().contains(waiting["part"].as_str().unwrap()));
            ctl(&gate, &answer.replace("ID", waiting["id"].as_str().unwrap())).await.ok();
        };
        tokio::join!(model.runs(&agent, command), admin).0
    };
    let push = json!({"rule": "push", "part": "git push origin"});
    let edit = r#"approval approve ID --arguments '{"command": "git push -f"}'"#;
    assert_told(asked("make && git push origin", push.clone(), edit).await, &["'no-force'"]);
    assert_eq!(asked("make && git push origin", push, "approval approve ID --for 1h").await, Ok(()));
    assert_eq!(model.runs(&agent, "git push elsewhere").await, Ok(()));
    assert_eq!(ctl(&gate, "--json approval standing").await.json()[0]["rule"], "push");

    let publish = json!({"rule": "publish", "part": "npm publish"});
    assert_told(asked("git push && npm publish", publish, "approval reject ID").await, &["'publish'", "rejected"]);
}

#[tokio::test]
async fn every_limit_that_a_part_meets_is_charged_or_none() {
    let (gate, model) = (Toolgate::with(STOP).await, Model::start().await);
    let limits = [
        "policy add ls --allow Bash --command ls --limit 2/hour",
        "policy add curl --allow Bash --command curl --limit 1/hour",
    ];
    set_up(&gate, &limits).await;
    let agent = coder(&gate).await;
    assert_eq!(model.runs(&agent, "ls; ls; curl a").await, Ok(()));
    assert_told(model.runs(&agent, "ls; curl a").await, &["1/hour", "'curl'"]);
    assert_eq!(model.runs(&agent, "ls").await, Ok(()));
}

#[tokio::test]
async fn a_call_in_a_script_is_charged_once_when_it_comes_by_again() {
    let (gate, model, server) = (Toolgate::with(STOP).await, Model::start().await, Origin::mcp().await);
    let register = format!("server add notes {}", server.url("/mcp"));
    set_up(&gate, &[&register, "policy add few --allow mcp:notes:read --limit 1/hour"]).await;
    let agent = coder(&gate).await;
    assert_eq!(model.calls(&agent, "exec", json!("await tools.mcp__notes__read({n: 1})")).await, Ok(()));
    for expected in ["ran read", "1/hour"] {
        agent.post(&server.url("/mcp"), tool_call(1, "read", json!({"n": 1}))).await.expect(200, expected);
    }
}

#[tokio::test]
async fn a_number_is_compared_as_it_was_written_and_a_list_shows_what_may_pass() {
    let (gate, server) = (Toolgate::start().await, Origin::mcp().await);
    set_up(&gate, &["policy add rest --deny *", "policy add small --allow read --where 'amount <= 100'"]).await;
    let (client, url) = (gate.client(), server.url("/mcp"));
    for (amount, expected) in [("100.0", "ran read"), ("1.01e2", "'rest'"), ("100.000000000000000001", "'rest'")] {
        let call = tool_call(1, "read", json!({"amount": 0})).replace(":0}", &format!(":{amount}}}"));
        client.post(&url, call).await.expect(200, expected);
    }
    let list = client.post(&url, r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#).await.json();
    assert_eq!(
        list["result"]["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect::<Vec<_>>(),
        ["read"]
    );
}

#[tokio::test]
async fn monitor_mode_records_enough_to_suggest_an_allow_list() {
    let (gate, model) = (Toolgate::with(STOP).await, Model::start().await);
    let agent = coder(&gate).await;
    let work = async || {
        assert_eq!(model.runs(&agent, "git status && cargo test -q > log").await, Ok(()));
        assert_eq!(model.calls(&agent, "Read", json!({"file_path": "src/main.rs"})).await, Ok(()));
    };
    set_up(&gate, &["mode monitor"]).await;
    work().await;
    gate.records("kind=call", 2).await;
    std::fs::write(gate.dir().join("draft.yaml"), ctl(&gate, "suggest").await.ok()).unwrap();
    assert_fields(&ctl(&gate, "--json replay draft.yaml").await.json(), json!({"unchanged": 2, "unjudged": 0}));
    set_up(&gate, &["apply draft.yaml", "mode enforce"]).await;
    work().await;
    assert_told(model.runs(&agent, "git status && git push").await, &["'deny-the-rest'", "git push"]);
    assert_told(model.calls(&agent, "Read", json!({"file_path": "/etc/hosts"})).await, &["'deny-the-rest'"]);
}

#[tokio::test]
async fn doctor_names_a_tool_with_a_command_until_it_is_mapped() {
    let (gate, model) = (Toolgate::with(STOP).await, Model::start().await);
    let agent = coder(&gate).await;
    for (tool, key) in [("terminal", "command"), ("Bash", "command"), ("task", "command"), ("note", "text")] {
        assert_eq!(model.calls(&agent, tool, json!({key: "git push -f"})).await, Ok(()));
    }
    let findings: Value = ctl(&gate, "--json doctor").await.stdout.parse().unwrap();
    let finding = findings.as_array().unwrap().iter().find(|finding| finding["check"] == "tools").unwrap();
    assert!(finding["status"] == "warning" && finding["detail"].as_str().unwrap().ends_with(": terminal"), "{finding}");

    set_up(&gate, &["tool add terminal --kind shell --field command", NO_FORCE]).await;
    assert_eq!(gate.api("GET", &format!("{ORG}/unmapped-tools"), Value::Null).await, json!([]));
    assert_told(model.calls(&agent, "terminal", json!({"command": "git push -f"})).await, &["'no-force'"]);
}
