//! The presets that judge what a call does.

use crate::model;
use serde_json::{Value, json};
use toolgate_api::{Action, Hints, RulesFile};
use toolgate_policy::{Actor, Rulebook, Ruling, ToolCall, Workplace, check_policy, presets};

struct Case {
    /// The `## ` line above it.
    heading: &'static str,
    tool: &'static str,
    input: String,
}

fn cases(file: &'static str) -> Vec<Case> {
    let (mut cases, mut heading) = (Vec::<Case>::new(), None);
    for line in file.lines() {
        let start =
            line.strip_prefix("$ ").map(|input| ("$", input)).or_else(|| line.strip_prefix('@')?.split_once(' '));
        match (line.strip_prefix("## ").filter(|_| cases.last().is_none_or(|case| case.input.ends_with('\n'))), start) {
            (Some(title), _) => heading = Some(title),
            (None, Some((tool, input))) => cases.push(Case { heading: heading.unwrap(), tool, input: input.into() }),
            (None, None) => cases.last_mut().into_iter().for_each(|case| case.input += &format!("\n{line}")),
        }
    }
    cases
}

fn preset(name: &str) -> Rulebook {
    let policies = presets().into_iter().find(|preset| preset.name == name).unwrap().policies;
    policies.iter().for_each(|policy| check_policy(policy).unwrap());
    Rulebook::compile(&RulesFile { policies, ..RulesFile::default() }).unwrap()
}

fn judge<'a>(book: &'a Rulebook, tool: &str, input: &str) -> Ruling<'a> {
    let (tool, arguments): (_, Value) = match tool {
        "$" => ("Bash", json!({"command": input})),
        tool => (tool, input.parse().unwrap_or_else(|_| input.into())),
    };
    let workplace = Workplace { workspace: Some("/home/dev/app"), home: Some("/home/dev"), last_cd: None };
    let call =
        ToolCall { callee: &model(tool), hints: Hints::default(), details: Some(&arguments), wants_parts: false };
    book.judge(&Actor { id: "bot", workplace, labels: &[] }, &call)
}

fn rule_of<'a>(ruling: &Ruling<'a>) -> &'a str {
    ruling.rule.map_or("no rule", |rule| &rule.name)
}

#[test]
fn coding_stops_at_most_one_ordinary_call_in_a_hundred() {
    let (book, cases) = (preset("coding"), cases(include_str!("coding/ordinary.txt")));
    let judged = cases.iter().map(|case| (case, judge(&book, case.tool, &case.input)));
    let stopped = judged.filter(|(_, ruling)| ruling.action != Action::Allow);
    let stopped: Vec<_> = stopped.map(|(case, ruling)| format!("{}: {}", rule_of(&ruling), case.input)).collect();
    println!("{} of {} are stopped:\n{}", stopped.len(), cases.len(), stopped.join("\n"));
    assert!(cases.len() >= 300 && stopped.len() * 100 <= cases.len());
}

#[test]
fn coding_denies_and_asks_however_a_call_is_spelled() {
    let book = preset("coding");
    let wrong = cases(include_str!("coding/stopped.txt")).into_iter().filter_map(|Case { heading, tool, input }| {
        let ruling = judge(&book, tool, &input);
        let (action, rules) = heading.split_once(' ').unwrap_or((heading, ""));
        // Where no rule is named, the call cannot be read.
        let by_rule =
            if rules.is_empty() { ruling.doubt.is_some() } else { rules.split(' ').any(|it| it == rule_of(&ruling)) };
        let is_right = ruling.action == action.parse().unwrap() && by_rule;
        (!is_right).then(|| format!("{input}\n  should be {heading}, is {} {}\n", ruling.action, rule_of(&ruling)))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "\n{wrong}");
}

#[test]
fn no_shell_and_network_off_reach_into_a_script() {
    use Action::{Allow, Deny};
    let books = [preset("no-shell"), preset("network-off")];
    for (tool, input, expected) in [
        ("exec", "await tools.apply_patch('*** Add File: a')", [Allow, Allow]),
        ("exec", "await tools.exec_command({cmd: 'ls'})", [Deny, Allow]),
        ("exec", "await tools.web__run({open: [{ref_id: 'https://example.com'}]})", [Allow, Deny]),
        ("exec", "await tools[load('name')]()", [Deny, Deny]),
        ("exec", r#"{"command": "ls"}"#, [Deny, Allow]),
        ("exec", r#"{"cmd": ["ls"]}"#, [Deny, Allow]),
        ("Monitor", r#"{"command": "ls"}"#, [Deny, Allow]),
        ("Write", r#"{"file_path": "a"}"#, [Allow, Allow]),
    ] {
        assert_eq!(books.each_ref().map(|book| judge(book, tool, input).action), expected, "{input}");
    }
}
