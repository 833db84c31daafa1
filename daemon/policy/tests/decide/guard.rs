use crate::seeded;
use proptest::prelude::*;
use serde_json::{Value, json};
use toolgate_api::{GuardConfig, GuardMatch, GuardRule, Surface};
use toolgate_policy::{Guard, default_guard, inherit_surfaces};

fn config(patterns: &[&str]) -> GuardConfig {
    let rule = |(at, pattern): (usize, &&str)| {
        serde_json::from_value::<GuardRule>(json!({"id": format!("r{at}"), "pattern": pattern})).unwrap()
    };
    GuardConfig { enabled: true, rules: patterns.iter().enumerate().map(rule).collect() }
}

fn check(config: &GuardConfig, tool: &str, arguments: Value) -> Option<GuardMatch> {
    Guard::compile(config).unwrap().check(Surface::Mcp, tool, || &arguments, &arguments.to_string())
}

fn rows(table: &str) -> impl Iterator<Item = Vec<&str>> {
    table.lines().skip(1).map(|line| line.split('\t').collect())
}

#[test]
fn the_default_rule_matches_government_domains() {
    let guard = Guard::compile(&default_guard()).unwrap();
    for row in rows(include_str!("government-rule.tsv")) {
        let arguments = json!({"target": [row[0]]});
        let found = guard.check(Surface::Mcp, "scan", || &arguments, &arguments.to_string());
        let text = found.as_ref().map_or("no", |found| if row[1] == "yes" { "yes" } else { &found.matched_text });
        assert_eq!(text, row[1], "{}", row[0]);
    }
    assert!(!guard.covers(Surface::Model) && guard.covers(Surface::Builtin));
}

#[test]
fn a_pattern_means_what_it_means_to_go() {
    for row in rows(include_str!("re2.tsv")) {
        let text = row[1].replace("<VT>", "\x0b").replace("<LF>", "\n");
        let answer = match Guard::compile(&config(&[row[0]])) {
            Ok(guard) => guard.check(Surface::Mcp, &text, || &Value::Null, "").is_some().to_string(),
            Err(_) => "ERR".into(),
        };
        assert_eq!(answer, row[2], "{} on {text:?}", row[0]);
    }
}

#[test]
fn a_refused_pattern_gets_a_position_and_a_hint() {
    for (pattern, expected) in [
        ("é(?!b)", "at character 2: RE2 has no lookarounds"),
        (r"(a)\1", "at character 4: RE2 has no backreferences"),
        ("a(b", "at character 2: this ( is never closed"),
        ("*.gov", "at character 1: there is nothing to repeat"),
        ("a[z-a]", "at character 2: a range in this class runs backwards"),
        ("", "is empty"),
        (&"a".repeat(4097), "at most 4096"),
        (&format!("{}a{}", "(".repeat(2000), ")".repeat(2000)), "nested too deeply"),
        (r"(\pL{1000}){1000}", "too large"),
    ] {
        let mut disabled = config(&["fine", pattern]);
        (disabled.enabled, disabled.rules[1].enabled) = (false, false);
        let error = Guard::compile(&disabled).err().unwrap().to_string();
        assert!(error.starts_with("rules[1].pattern: ") && error.contains(expected), "{error}");
    }
    assert!(Guard::compile(&config(&["a"; 100])).is_ok() && Guard::compile(&config(&["a"; 101])).is_err());
}

#[test]
fn rules_are_the_outer_loop_and_candidates_the_inner() {
    let found = |patterns| {
        let found = check(&config(patterns), "x0", json!({"x1": ["x%32", {"x3": 1}], "n": 7})).unwrap();
        (found.rule_id, found.matched_text)
    };
    assert_eq!(found(&["x[23]", "x0"]), ("r0".into(), "x2".into()));
    assert_eq!(found(&["never", r"x\d"]), ("r1".into(), "x0".into()));
    assert_eq!(found(&[r#""n":(?P<match>\d)"#]), ("r0".into(), "7".into()));
    assert_eq!(found(&["(?P<match>q)?x(1)"]), ("r0".into(), "x1".into()));
}

#[test]
fn placeholders_are_filled_in_one_pass() {
    let mut config = config(&["<.*>"]);
    config.rules[0].message = "{rule}: {match} in {tool} {other}".into();
    assert_eq!(check(&config, "{match}", json!("<{tool}>")).unwrap().message, "r0: <{tool}> in {match} {other}");
}

#[test]
fn switches_and_surfaces_turn_a_rule_off() {
    let on = config(&["a"]);
    let with = |change: fn(&mut GuardConfig)| {
        let mut config = on.clone();
        change(&mut config);
        config
    };
    let model_only = with(|config| config.rules[0].surfaces = Some(vec![Surface::Model]));
    let mut inherited = on.clone();
    inherit_surfaces(&mut inherited, &model_only);
    assert!(check(&on, "a", Value::Null).is_some());
    for off in [with(|config| config.enabled = false), with(|config| config.rules[0].enabled = false), inherited] {
        assert_eq!(check(&off, "a", Value::Null), None);
    }
}

/// Every rule on every candidate, with no prefilter. The generated patterns mean the same to `regex`.
fn plain(patterns: &[String], tool: &str, key: &str, text: &str, compact: &str) -> Option<(String, String)> {
    let decode = |text: &String| Some(percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned());
    let candidates = [tool, key, text, compact].map(|text| std::iter::successors(Some(text.into()), decode).take(4));
    let candidates: Vec<String> = candidates.into_iter().flatten().collect();
    patterns.iter().enumerate().find_map(|(at, pattern)| {
        let regex = regex::Regex::new(pattern).unwrap();
        Some((format!("r{at}"), candidates.iter().find_map(|text| regex.find(text))?.as_str().to_owned()))
    })
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn the_prefilter_hides_no_match(
        patterns in prop::collection::vec(
            r#"(\(\?i\))?(k|s|K|é|"|\\n|\\\\|%|\.|\[ks\]|\[kK\]|\(ks\|é\)|\(k\|\)|s\?|k\+|\(sk\)\{2\}){2,4}"#,
            1..5,
        ),
        texts in prop::collection::vec("(k|s|K|S|\u{212a}|\u{17f}|é|É|\"|\n|\\\\|%|%25|%6b|73|%22|%C3|%A9){0,8}", 3),
    ) {
        let arguments = json!({&texts[1]: texts[2]});
        let expected = plain(&patterns, &texts[0], &texts[1], &texts[2], &arguments.to_string());
        let config = config(&patterns.iter().map(String::as_str).collect::<Vec<_>>());
        prop_assert_eq!(check(&config, &texts[0], arguments).map(|found| (found.rule_id, found.matched_text)), expected);
    }
}
