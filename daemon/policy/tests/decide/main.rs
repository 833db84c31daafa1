//! The policy crate, through its public interface.
#![cfg(test)]

mod addresses;
mod advice;
mod guard;
mod hosts;
mod precedence;
mod quotas;
mod rollout;
mod spellings;

use proptest::test_runner::{Config, RngSeed};
use toolgate_api::{Action, Callee, Endpoint, Hints, Policy, RulesFile};
use toolgate_policy::Rulebook;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Rules such as `deny web_*`, named `r0`, `r1` and so on, with `github` and `my-srv` registered.
fn file(rules: &[&str]) -> RulesFile {
    let policy = |(at, rule): (usize, &&str)| {
        let (action, tool) = rule.split_once(' ').unwrap();
        Policy::new(format!("r{at}"), action.parse().unwrap(), tool)
    };
    let servers = vec![endpoint("github", "https://gh.test/mcp"), endpoint("my-srv", "https://my.test/")];
    RulesFile { policies: rules.iter().enumerate().map(policy).collect(), servers, ..RulesFile::default() }
}

fn endpoint(name: &str, url: &str) -> Endpoint {
    Endpoint { name: name.into(), url: url.into(), trusted: false }
}

fn book(rules: &[&str]) -> Rulebook {
    Rulebook::compile(&file(rules)).unwrap()
}

fn verdict(book: &Rulebook, callee: &Callee) -> Action {
    book.rule_on("bot", callee, Hints::default()).action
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
