use crate::{hosts::host_file, *};
use proptest::prelude::*;
use toolgate_api::{LocalKind, ToolMapping};
use toolgate_policy::{MAX_CONDITIONS, check_host_rule, check_policy, check_tool_mapping};

#[test]
fn a_condition_that_cannot_be_parsed_gives_its_position_and_an_example() {
    for (condition, position, cause) in [
        ("command git 'push", 5, "not closed"),
        ("command make && git push", 6, "by itself"),
        ("command a | b | c", 7, "pipe"),
        ("command é > x", 3, "redirection"),
        ("command rm $DIR", 4, "no variable"),
        ("command --force", 1, "program"),
        ("command A=1 make", 1, "program"),
        ("command git --f*", 5, "no glob"),
        ("command git [a", 5, "unclosed"),
        ("path .env", 1, "starts with"),
        ("path $PWD/x", 1, "starts with"),
        ("path ~/.ssh/", 7, "/**"),
        ("path /a/../b", 4, ".."),
        ("path /a/**.pem", 4, "alone"),
        ("path /**; path !/a/$HOME", 5, "variable"),
        ("where amount", 7, "one of"),
        ("where amount = 5", 8, "one of"),
        ("where amount === 5", 8, "one of"),
        ("where amount >", 9, "a value"),
        ("where amount > 1,000", 10, "a number"),
        ("where > 5", 1, "name"),
        ("where a..b == 1", 3, "name"),
        ("where a[0] == 1", 2, "brackets"),
        ("where a == 1 or a == 2", 8, "by itself"),
        ("where a matches x(y", 12, "never closed"),
        ("where url host https://a.test", 10, "no scheme"),
    ] {
        let invalid = check_policy(&file(&[&format!("deny *; {condition}")]).policies[0]).unwrap_err();
        let said = invalid.to_string();
        assert!(said.contains(&format!("at character {position}:")) && said.contains(cause), "{condition}: {said}");
        assert!(said.starts_with("when.") && said.contains(" like '"), "{condition}: {said}");
    }
}

#[test]
fn a_condition_that_could_never_hold_is_refused() {
    for rule in [
        "deny local:read; command cat",
        "deny local:fetch; path /a",
        "deny a2a:*; command ls",
        "allow local:shell; path /a",
        "allow *; command cat; path /a",
        "deny *; path !/tmp/**",
        "deny *; path /tmp/a; path !/tmp/**",
        "deny *; where n > 100; where N <= 100",
        "deny *; where n == 1; where n != 1.0",
        "allow *; where to == a; where to == b",
        "allow *; where to == a; where to like b*",
        "allow *; where url host a.test; where url host *.a.test",
    ] {
        let said = check_policy(&file(&[rule]).policies[0]).unwrap_err().to_string();
        assert!(said.contains("could never hold"), "{rule}: {said}");
    }
    book(&["deny *; where n >= 100; where n <= 100; where m < 0", "allow *; where u host *.test; where u host a.test"]);
}

#[test]
fn a_condition_past_a_limit_is_refused() {
    let refusal = |rule: String| check_policy(&file(&[&rule]).policies[0]).unwrap_err().message;
    assert!(refusal(format!("deny *{}", "; command a".repeat(MAX_CONDITIONS + 1))).contains("Split the rule"));
    assert!(refusal(format!("deny *; command {}", "a ".repeat(33))).contains("at most 32 words"));
    assert!(refusal(format!("deny *; path /{}", "a".repeat(1024))).contains("longer than 1024"));
    assert!(refusal("deny *; where a matches \\pL{1000}".into()).contains("too large"));
    let empty =
        serde_json::from_value::<Policy>(json!({"name": "a", "tool": "*", "action": "allow", "when": {"path": []}}));
    assert!(empty.unwrap_err().to_string().contains("could never hold"));
}

#[test]
fn a_bad_host_condition_or_mapping_names_its_field() {
    for (rule, field) in [
        ("tunnel a.test GET", "when"),
        ("deny a.test GET,POST", "when.method[0]"),
        ("deny a.test GET connect", "when.method[1]"),
        ("deny a.test repos/**", "when.path[0]"),
        ("deny a.test /search?q=*", "when.path[0]"),
        ("deny a.test !/a", "when.path"),
    ] {
        assert_eq!(check_host_rule(&host_file(&[rule]).hosts[0]).unwrap_err().field, field, "{rule}");
    }
    for (name, field, bad) in
        [("run_*", "a", "name"), ("mcp:ops", "a", "name"), ("local:shell", "a", "name"), ("run", "", "field")]
    {
        let mapping = ToolMapping { name: name.into(), kind: LocalKind::Shell, field: field.into() };
        assert_eq!(check_tool_mapping(&mapping).unwrap_err().field, bad, "{name}");
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn no_condition_panics(
        text in r#"(|/|~/|a like |a matches |a == |git )[aé /*?!|$~'"\\\[\]{},.=<>-]{0,10}"#,
        key in "command|path|where",
        action in "allow|deny",
    ) {
        let rules = file(&[&format!("{action} *; {key} {text}")]);
        if let Ok(book) = Rulebook::compile(&rules) {
            judge(&book, "Bash", json!({ "command": format!("git {text}"), "a": text }));
            book.warnings_about(&rules.policies[0]);
        }
        let _ = check_host_rule(&host_file(&[&format!("deny * /{text}")]).hosts[0]);
    }
}
