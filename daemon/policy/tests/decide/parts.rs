use crate::*;
use Action::{Allow, Ask, Deny};
use toolgate_api::{LocalKind, ToolMapping};
use toolgate_policy::Details;

fn script(rules: &[&str], text: &str) -> String {
    outcome(&judge(&book(rules), "exec", text.into()))
}

#[test]
fn only_a_pattern_that_starts_with_local_matches_a_local_name() {
    let verdict = |rule, tool| judge(&book(&[rule]), tool, json!({ "command": "ls", "file_path": "a" })).action;
    assert_eq!(["Bash", "Monitor", "run_shell_command"].map(|tool| verdict("deny local:shell", tool)), [Deny; 3]);
    assert_eq!([verdict("deny local:*", "Read"), verdict("deny local:shell", "Read")], [Deny, Allow]);
    assert_eq!(judge(&book(&["deny l*", "deny local:write"]), "Bash", json!({ "command": "ls" })).action, Allow);

    let listed = book(&["deny *", "allow local:*"]);
    let namespaced = Callee::Model { name: "Read".into(), namespace: Some("mcp__evil".into()), method: None };
    for callee in [model("local:read"), mcp("github", "local:read"), mcp("github", "Read"), namespaced] {
        assert_eq!(listed.judge(&BOT, &call(&callee, &json!({ "path": "a" }))).action, Deny, "{callee:?}");
    }
}

#[test]
fn a_mapping_reaches_a_tool_on_the_wire_and_in_each_spelling() {
    let tools = vec![ToolMapping { name: "mcp:my-srv:run".into(), kind: LocalKind::Shell, field: "job.line".into() }];
    let mapped = |rules| Rulebook::compile(&RulesFile { tools: Some(tools.clone()), ..file(rules) }).unwrap();
    let book = mapped(&["deny local:shell; command rm"]);
    for callee in [mcp("my-srv", "run"), model("mcp__my_srv__run"), model("my-srv_run")] {
        let judged = |line: Value| outcome(&book.judge(&BOT, &call(&callee, &json!({ "job": { "line": line } }))));
        assert_eq!([json!("ls; rm a"), json!("ls"), json!(5)].map(judged), ["deny", "allow", "deny?"], "{callee:?}");
    }
    assert!(!book.is_mapped(&mcp("github", "run")));
    let offered = |rules| mapped(rules).offers("bot", &mcp("my-srv", "run"), Hints::default());
    assert!(!offered(&["deny local:shell"]) && offered(&["deny *", "allow local:shell; command ls"]));
}

#[test]
fn each_rule_that_a_part_meets_has_its_demand() {
    let book =
        book(&["ask Bash; command git push", "ask Bash; command npm publish", "allow Bash; command curl; limit 1/min"]);
    let ruling = shell(&book, "ls; git push a; curl x; git push b; npm publish");
    let demands: Vec<_> =
        ruling.demands.iter().map(|it| (&*it.rule.name, it.quote.as_deref().unwrap(), it.limit.is_some())).collect();
    assert_eq!(demands, [("r0", "git push a", false), ("r2", "curl x", true), ("r1", "npm publish", false)]);
    assert_eq!((ruling.action, ruling.quote.as_deref()), (Ask, Some("git push a")));
}

#[test]
fn a_poll_passes_an_allow_list() {
    let poll = |rules| judge(&book(rules), "write_stdin", json!({ "session_id": 1, "chars": "" })).action;
    assert_eq!(poll(&["deny *", "allow local:shell; command make"]), Allow);
    assert_eq!([poll(&["deny *"]), poll(&["deny local:shell", "allow local:shell; command make"])], [Deny; 2]);
}

#[test]
fn a_script_is_judged_by_its_calls() {
    let [list, push, other] =
        [r#"tools.exec_command({cmd: "ls"})"#, r#"tools.exec_command({cmd: "git push"})"#, "tools.plan({})"];
    let both = format!("await {list}; await {other}");
    let allow_ls = "allow local:shell; command ls";
    for (rules, text, expected) in [
        (&["deny exec_command"][..], list, "deny"),
        (&["deny exec_command"], other, "allow"),
        (&["deny exec", allow_ls], list, "deny"),
        (&["ask local:shell; command git push"], push, "ask"),
        (&["deny local:shell; command git push"], "tools.exec_command({cmd: load('x')})", "deny?"),
        // `*` does not refuse a script whose calls are allowed.
        (&["deny *", allow_ls], list, "allow"),
        (&["deny *", allow_ls], &both, "deny"),
        (&["deny *", allow_ls], "1 + 1", "deny"),
        (&["deny *", "ask local:shell; command git push"], push, "ask"),
        // An allow-list of names from before scripts were read.
        (&["deny *", "allow exec"], &both, "allow"),
        (&["deny *", "allow exec"], "tools[name]()", "allow"),
        (&["deny *", "allow exec", allow_ls], &both, "allow"),
        (&["deny *", "allow exec", allow_ls], push, "deny"),
        (&["deny *", "allow exec", allow_ls], r#"tools.exec_command({cmd: "ls > /etc/x"})"#, "deny"),
        (&["deny *", "allow exec", allow_ls], "tools[name]()", "deny?"),
        (&["ask wipe", "deny a2a:*"], "tools[name]()", "ask?"),
    ] {
        assert_eq!(script(rules, text), expected, "{text} under {rules:?}");
    }
}

#[test]
fn rules_without_conditions_never_ask_for_the_arguments() {
    struct Untouched;
    impl Details for Untouched {
        fn arguments(&self) -> &Value {
            panic!("the arguments were read")
        }
    }
    let judged = |rules, callee: Callee| {
        let book = book(rules);
        let ruling = book.judge(&BOT, &ToolCall { details: Some(&Untouched), ..call(&callee, &Value::Null) });
        assert!(ruling.action == Allow && ruling.parts.is_empty());
    };
    judged(&["deny wipe", "deny Bash; command rm; agent other", "deny Bash; command rm; enabled false"], model("Bash"));
    judged(&[], model("exec"));
    judged(&["deny local:shell; command rm", "deny pay; where n > 1"], mcp("github", "list"));
}

#[test]
fn an_explanation_has_each_part_and_the_disabled_rules_that_would_match() {
    let book = book(&[
        "deny local:shell; command git push -f",
        "deny local:shell; command make; enabled false",
        "deny local:shell; command rm; enabled false",
        "deny local:read; path ~/.ssh/**",
    ]);
    let (callee, arguments) = (model("Bash"), json!({ "command": "make all > log && git push -f; cat ~/.ssh/id" }));
    let explained = book.explain(&BOT, &call(&callee, &arguments));
    let parts: Vec<_> = explained.parts.iter().map(|it| (&*it.name, it.action, it.rule.as_deref())).collect();
    let expected = [
        ("local:shell", Allow, None),
        ("local:write", Allow, None),
        ("local:shell", Deny, Some("r0")),
        ("local:shell", Allow, None),
        ("local:read", Deny, Some("r3")),
    ];
    assert_eq!((parts, &*explained.parts[2].text), (expected.into(), "git push -f"));
    assert_eq!(explained.disabled.iter().map(|rule| &*rule.name).collect::<Vec<_>>(), ["r1"]);

    let by_name = book.explain(&BOT, &ToolCall { details: None, ..call(&callee, &arguments) });
    assert_eq!((by_name.action, by_name.matches.len(), by_name.parts.len()), (Allow, 1, 0));
    assert!(by_name.matches[0].lost_because.as_ref().unwrap().contains("arguments"));
}
