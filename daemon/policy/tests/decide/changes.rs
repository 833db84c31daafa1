//! A rulebook that was changed rule by rule decides as one that is compiled from the result.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use std::collections::BTreeMap;
use toolgate_api::{Action, Conditions, Hints, Policy, Question, RulesFile};
use toolgate_policy::Rulebook;

const PATTERNS: &[&str] = &["*", "B*", "Ba*", "Bash", "Bash*", "Basin", "a-b", "a_b*", "é*", "local:shell", "local:*"];
const COMMANDS: &[&str] = &["", "git", "git push", "git status", "ls"];

fn policies() -> impl Strategy<Value = Policy> {
    let [patterns, commands] = [PATTERNS, COMMANDS].map(prop::sample::select);
    let choices = (
        0..6,
        patterns,
        commands,
        prop::sample::select(&[Action::Allow, Action::Deny, Action::Ask][..]),
        any::<[bool; 2]>(),
    );
    choices.prop_map(|(number, tool, command, action, [enabled, own])| Policy {
        enabled,
        subject: if own { "coder" } else { "*" }.into(),
        when: Conditions { command: command.split_terminator(',').map(Into::into).collect(), ..Conditions::default() },
        ..Policy::new(format!("p{number}"), action, tool)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Default::default() })]

    #[test]
    fn changes_one_by_one_come_to_the_same(steps in prop::collection::vec((policies(), any::<bool>()), 1..20)) {
        let (mut rules, mut changed) = (BTreeMap::new(), Rulebook::default());
        for (policy, stays) in steps {
            let old = rules.remove(&policy.name);
            changed.change_policy(old.as_ref(), stays.then_some(&policy)).unwrap();
            rules.extend(stays.then(|| (policy.name.clone(), policy)));
        }
        let compiled = Rulebook::compile(&RulesFile { policies: rules.into_values().collect(), ..RulesFile::default() }).unwrap();
        prop_assert_eq!(changed.could_refuse("coder"), compiled.could_refuse("coder"));
        for (tool, command) in [("Bash", "git push"), ("Bash", "ls; git status"), ("Basin", ""), ("a_b", ""), ("éa", "")] {
            let (agent, arguments) = (Some("coder".into()), Some(json!({ "command": command })));
            let asked = compiled.asked(&Question { tool: tool.into(), agent, arguments, ..Question::default() }).unwrap();
            let explain = |rulebook: &Rulebook| rulebook.explain(&asked.actor(), &asked.call(Hints::default()));
            prop_assert_eq!(explain(&changed), explain(&compiled));
        }
    }
}
