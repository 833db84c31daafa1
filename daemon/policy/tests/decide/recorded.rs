use crate::*;
use toolgate_api::{CallStatus, Event, RecordKind};
use toolgate_policy::{Replay, Suggestion};

/// As monitor mode records it, with no rules.
fn recorded(tool: &str, arguments: &Value) -> Event {
    let (callee, rules) = (model(tool), book(&[]));
    let ruling = rules.judge(&BOT, &ToolCall { wants_parts: true, ..call(&callee, arguments) });
    Event {
        kind: RecordKind::Call,
        agent: Some(BOT.id.into()),
        status: Some(CallStatus::Completed),
        tool: Some(tool.into()),
        names: ruling.names,
        parts: ruling.parts,
        workspace: BOT.workplace.workspace.map(Into::into),
        home: BOT.workplace.home.map(Into::into),
        callee: Some(callee),
        ..Event::default()
    }
}

fn ran(line: &str) -> Event {
    recorded("Bash", &json!({ "command": line }))
}

fn replayed(draft: &Rulebook, event: &Event) -> String {
    let mut replay = Replay::new(draft);
    replay.add(event);
    let report = replay.finish();
    let after = report.changes.first().map_or(Action::Allow, |change| change.after);
    if report.unjudged == 1 { "unjudged".into() } else { after.to_string() }
}

#[test]
fn a_record_keeps_programs_subcommands_paths_and_hosts_and_no_other_argument() {
    let line =
        "TOKEN=hunter2 git -C hunter2 commit -m hunter2 > log; echo hunter2; cat hunter2; mysql -phunter2; rm ~/a";
    let parts = serde_json::to_value(ran(line).parts).unwrap();
    assert!(!parts.to_string().contains("hunter2"), "{parts}");
    assert_eq!(
        parts[0],
        json!({ "name": "local:shell", "command": "git commit", "start": "TOKEN=* git -C * commit", "more": true })
    );
    assert_eq!(parts[1], json!({ "name": "local:write", "path": "/src/app/log" }));
    assert_eq!(parts[6], json!({ "name": "local:write", "path": "/var/lib/bot/a", "operand": true }));

    let fetched = recorded("WebFetch", &json!({ "url": "https://u:hunter2@a.test/hunter2?hunter2" })).parts;
    assert_eq!(
        serde_json::to_value(fetched).unwrap(),
        json!([{ "name": "local:fetch", "host": "a.test", "more": true }])
    );

    let many = ran(&(0..100).map(|number| format!("c{number};")).collect::<String>());
    assert_eq!((many.parts.len(), replayed(&book(&["deny Bash; command c99"]), &many)), (65, "unjudged".into()));
}

#[test]
fn a_replay_judges_what_the_record_settles() {
    for (rule, line, expected) in [
        ("deny local:shell; command git push", "make && git push origin", "deny"),
        ("deny local:shell; command git push", "git stash push", "allow"),
        ("deny local:shell; command git push --force", "git push origin", "unjudged"),
        ("deny local:shell; command git push --force", "git push", "allow"),
        ("deny local:shell; command git push", "$CMD", "unjudged"),
        ("deny local:write; path /**; path !$WORKSPACE/**", "touch a ../b", "deny"),
        ("deny local:write; path /**; path !$WORKSPACE/**", "touch a", "allow"),
        ("deny local:read; path ~/.ssh/**", "cat a", "unjudged"),
        ("deny local:read; path ~/.ssh/**", "ls", "allow"),
        ("deny Bash; where timeout > 5", "ls", "unjudged"),
    ] {
        assert_eq!(replayed(&book(&[rule]), &ran(line)), expected, "{line} under {rule}");
    }
    let (draft, forced) = (book(&["deny local:shell; command git push -f"]), json!({ "command": "git push -f" }));
    let whole = Event { arguments: Some(forced.clone()), ..recorded("Bash", &forced) };
    let bare = Event { parts: Vec::new(), ..recorded("Bash", &forced) };
    assert_eq!([&whole, &bare].map(|event| replayed(&draft, event)), ["deny", "unjudged"]);
    assert_eq!(replayed(&book(&["deny local:shell"]), &bare), "deny");
}

#[test]
fn a_suggestion_lists_the_commands_paths_and_hosts_that_were_used() {
    let line = |text: &str| ("Bash", json!({ "command": text }));
    let used = [
        line("git status && CI=1 cargo test -q > /tmp/log"),
        line("git --version; ./a\\ b.sh x; [ -f x ]"),
        ("Write", json!({ "file_path": "src/a.rs" })),
        ("Read", json!({ "file_path": "/etc/[a]" })),
        ("WebFetch", json!({ "url": "https://a.test/x" })),
        ("WebSearch", json!({ "query": "x" })),
        ("exec", json!(r#"await tools.exec_command({cmd: "ls"}); await tools.plan({})"#)),
    ];
    let unused = [
        line("git push"),
        line("sudo ls"),
        line("git status > /etc/x"),
        line("cargo test --release"),
        ("Read", json!({ "file_path": "/etc/a" })),
        ("WebFetch", json!({ "url": "https://b.test/x" })),
        ("exec", json!(r#"await tools.exec_command({cmd: "rm x"})"#)),
    ];
    let rules = ["deny local:shell; command sudo; command cargo test --release; priority 500", "allow Bash"];
    let current = book(&rules);
    let mut suggestion = Suggestion::new(&current, file(&rules));
    used.iter().chain([&line("sudo ls")]).for_each(|(tool, arguments)| suggestion.add(&recorded(tool, arguments)));
    let file = suggestion.finish();
    let draft = Rulebook::compile(&file).unwrap();
    assert_eq!(file.version, 2);
    for (calls, expected) in [(&used, Action::Allow), (&unused, Action::Deny)] {
        for (tool, arguments) in calls {
            assert_eq!(judge(&draft, tool, arguments.clone()).action, expected, "{arguments} under {file:#?}");
        }
    }
    let lists = Rulebook::compile(&RulesFile { policies: file.policies[1..].into(), ..file }).unwrap();
    for (tool, arguments) in &used {
        assert_eq!(replayed(&lists, &recorded(tool, arguments)), "allow", "{arguments}");
    }
}
