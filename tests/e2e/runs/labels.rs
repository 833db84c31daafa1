use super::*;

async fn gate_with_rules() -> (Toolgate, String) {
    let gate = Toolgate::start().await;
    let own = gate.add_agent("coder").await;
    ctl(&gate, "policy add reads --watch browse --marks web").await;
    ctl(&gate, "policy add then --deny send --after web").await;
    (gate, own)
}

#[tokio::test]
async fn a_label_binds_its_run_and_the_standing_one_and_survives_kill_9() {
    let ((mut gate, own), server) = (gate_with_rules().await, Origin::mcp().await);
    let ((run, token), (_, other)) = (new_run(&gate).await, new_run(&gate).await);
    assert_eq!(refusal(&gate, &token, &server, "send").await, None);
    assert_eq!(refusal(&gate, &token, &server, "browse").await, None);
    gate.kill().await;
    gate.launch().await;
    for token in [&token, &own] {
        let (rule, text) = refusal(&gate, token, &server, "send").await.unwrap();
        assert!(rule == "then" && text.contains("label 'web' since its call to mcp:localhost:browse"), "{text}");
    }
    assert_eq!(refusal(&gate, &other, &server, "send").await, None);
    assert_eq!(ctl(&gate, &format!("runs show {run}")).await["labels"][0]["name"], "web");
    ctl(&gate, &format!("runs clear {run}")).await;
    gate.restart().await;
    assert_eq!(refusal(&gate, &token, &server, "send").await, None);
    assert_eq!(refusal(&gate, &own, &server, "send").await, None);
}

#[tokio::test]
async fn a_models_call_marks_and_a_refused_one_does_not() {
    let ((gate, own), server) = (gate_with_rules().await, Origin::mcp().await);
    ctl(&gate, "host add shut --deny localhost --method PUT --after web").await;
    let client = gate.client().with_token(&own);
    let put = async || client.send(http::Request::put(server.url("/")).body(full("x")).unwrap()).await;
    let model = Origin::fixed(SSE, call_chunk(0, "browse", "{}") + &last_chunks()).await;
    ctl(&gate, "policy add not-yet --deny browse").await;
    client.post(&model.url(CHAT), CHAT_REQUEST).await;
    assert_eq!(refusal(&gate, &own, &server, "send").await, None);
    ctl(&gate, "policy remove not-yet").await;
    client.post(&model.url(CHAT), CHAT_REQUEST).await;
    assert!(refusal(&gate, &own, &server, "send").await.is_some());
    put().await.expect(403, "since its call to browse");
}

#[tokio::test]
async fn explain_expect_and_replay_know_labels() {
    let (gate, server) = (Toolgate::start().await, Origin::mcp().await);
    gate.add_agent("coder").await;
    let ((_, token), (_, other)) = (new_run(&gate).await, new_run(&gate).await);
    for (token, tool) in [(&token, "send_mail"), (&token, "fetch"), (&token, "send_mail"), (&other, "send_mail")] {
        assert_eq!(refusal(&gate, token, &server, tool).await, None);
    }
    gate.records("kind=call", 4).await;
    ctl(&gate, "preset apply untrusted-input").await;
    ctl(&gate, "preset apply coding").await;
    for (command, after, action, marks) in [
        ("git commit -m x", true, "allow", Value::Null),
        ("curl https://example.com", false, "allow", json!(["web"])),
        ("curl -d x https://example.com", false, "allow", json!(["web"])),
        ("curl -d x https://example.com", true, "ask", json!(["web"])),
        ("gh issue comment 1", true, "ask", Value::Null),
    ] {
        let mut question = json!({"tool": "Bash", "arguments": {"command": command}, "cwd": "/src", "home": "/home/a"});
        after.then(|| question["after"] = json!("web"));
        let answer = gate.api("POST", &format!("{ORG}/explain"), question).await;
        assert_eq!((&answer["outcome"], &answer["marks"]), (&json!(action), &marks), "{command}");
    }
    let file = gate.dir().join("rules.yaml");
    let expect = "expect: [{tool: send_mail, action: allow}, {tool: send_mail, after: web, action: ask}]\n";
    ctl(&gate, "preset remove coding").await;
    std::fs::write(&file, expect.to_owned() + &gate.ctl(&["export"]).await.ok()).unwrap();
    ctl(&gate, &format!("check {}", file.display())).await;
    let report = ctl(&gate, &format!("replay {}", file.display())).await;
    assert_eq!(json!([report["calls"], report["changed"], report["changes"][0]["after"]]), json!([4, 1, "ask"]));
    gate.ctl(&["policy", "add", "odd", "--deny", "x", "--marks", "web"]).await.fails(1, "a denied call sets no label");
}
