//! The policy crate, through its public interface.
#![cfg(test)]

mod addresses;
mod advice;
mod bad_conditions;
mod changes;
mod coding;
mod commands;
mod comparisons;
mod guard;
mod hosts;
mod keys;
mod parts;
mod paths;
mod precedence;
mod quotas;
mod recorded;
mod rollout;
mod spellings;
mod warnings;

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use toolgate_api::{Action, Callee, Endpoint, Hints, Policy, RulesFile};
use toolgate_policy::{Actor, Rulebook, Ruling, ToolCall, Workplace};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Rules such as `deny web_*` or `ask Bash; command git push; priority 5`, named `r0`, `r1` and so on, with `github`
/// and `my-srv` registered.
fn file(rules: &[&str]) -> RulesFile {
    let policy = |(at, rule): (usize, &&str)| {
        let mut clauses = rule.split("; ").map(|clause| clause.split_once(' ').unwrap());
        let (action, tool) = clauses.next().unwrap();
        let mut policy = Policy::new(format!("r{at}"), action.parse().unwrap(), tool);
        for (key, value) in clauses {
            match key {
                "command" => policy.when.command.push(value.into()),
                "path" => policy.when.path.push(value.into()),
                "where" => policy.when.arguments.push(value.into()),
                "priority" => policy.priority = value.parse().unwrap(),
                "agent" => policy.subject = value.into(),
                "limit" => policy.limit = Some(value.into()),
                "enabled" => policy.enabled = value.parse().unwrap(),
                _ => panic!("{key} in {rule}"),
            }
        }
        policy
    };
    let servers = vec![endpoint("github", "https://gh.test/mcp"), endpoint("my-srv", "https://my.test/")];
    RulesFile { policies: rules.iter().enumerate().map(policy).collect(), servers, ..RulesFile::default() }
}

fn endpoint(name: &str, url: &str) -> Endpoint {
    Endpoint { name: name.into(), url: url.into(), trusted: false, ..Endpoint::default() }
}

fn book(rules: &[&str]) -> Rulebook {
    Rulebook::compile(&file(rules)).unwrap()
}

fn verdict(book: &Rulebook, callee: &Callee) -> Action {
    book.rule_on("bot", callee, Hints::default()).action
}

const BOT: Actor = Actor {
    id: "bot",
    labels: &[],
    workplace: Workplace { workspace: Some("/src/app"), home: Some("/var/lib/bot"), last_cd: None },
};

fn call<'a>(callee: &'a Callee, arguments: &'a Value) -> ToolCall<'a> {
    ToolCall { callee, hints: Hints::default(), details: Some(arguments), wants_parts: false }
}

fn judge<'a>(book: &'a Rulebook, tool: &str, arguments: Value) -> Ruling<'a> {
    book.judge(&BOT, &call(&model(tool), &arguments))
}

fn shell<'a>(book: &'a Rulebook, line: &str) -> Ruling<'a> {
    judge(book, "Bash", json!({ "command": line }))
}

/// The action, and a `?` if it rests on an unknown.
fn outcome(ruling: &Ruling) -> String {
    format!("{}{}", ruling.action, if ruling.doubt.is_some() { "?" } else { "" })
}

/// Each line of `table` is an outcome and a command.
#[track_caller]
fn assert_lines(rules: &[&str], table: &str) {
    let book = book(rules);
    let rows = table.lines().filter_map(|row| row.trim().split_once(' '));
    let wrong = rows.filter_map(|(expected, line)| {
        let got = outcome(&shell(&book, line.trim()));
        (got != expected).then(|| format!("{} is {got}, not {expected}", line.trim()))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0], "under {rules:?}");
}

fn mcp(server: &str, tool: &str) -> Callee {
    Callee::Mcp { tool: tool.into(), host: Some("gh.test".into()), server: Some(server.into()) }
}

fn model(name: &str) -> Callee {
    Callee::Model { name: name.into(), namespace: None, method: None }
}

fn builtin(tool: &str, method: Option<&str>) -> Callee {
    Callee::Builtin { tool: tool.into(), method: method.map(Into::into) }
}
