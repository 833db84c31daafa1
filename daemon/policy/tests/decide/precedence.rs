use crate::*;
use Action::{Allow, Ask, Deny};
use proptest::prelude::*;
use toolgate_api::ToolClass;
use toolgate_policy::{check_policy, presets};

/// The documented order, with no index: every rule against every name.
fn naive<'a>(policies: &'a [Policy], agent: &str, tool: &str, server: &str) -> Option<&'a Policy> {
    let names = [tool.to_owned(), format!("mcp:gh.test:{tool}"), format!("mcp:{server}:{tool}")];
    let mut matches = Vec::new();
    for policy in policies.iter().filter(|policy| policy.enabled && ["*", agent].contains(&&*policy.subject)) {
        for (at, name) in names.iter().enumerate() {
            let prefix = policy.tool.trim_end_matches('*');
            let fit = match policy.tool.as_str() {
                "*" => usize::MAX,
                exact if exact == name => 0,
                star if star.ends_with('*') && name.starts_with(prefix) => 1 + name[prefix.len()..].chars().count(),
                _ => continue,
            };
            let is_impostor = at == 0 && name.starts_with("mcp:") && policy.action == Allow && policy.tool != "*";
            if !is_impostor {
                matches.push((fit, at == 0 || prefix.len() <= "mcp:".len(), policy));
            }
        }
    }
    if matches.iter().any(|(_, no_server, policy)| !no_server && policy.action != Allow) {
        matches.retain(|(_, no_server, policy)| !(*no_server && policy.action == Allow));
    }
    matches.sort_by_key(|(fit, no_server, policy)| {
        (*fit, *no_server, policy.subject == "*", policy.priority, &policy.name)
    });
    matches.first().map(|found| found.2)
}

fn policies() -> impl Strategy<Value = Vec<Policy>> {
    let tool =
        "(|mc|mcp:|mcp:s|mcp:s-1:|mcp:s_1:|mcp:gh\\.test:)[aé_.-]{0,2}\\*|(|mcp:s-1:|mcp:gh\\.test:)[aé_.-]{1,2}";
    let one = (
        tool,
        "\\*|bot|other",
        prop::sample::select(&[Action::Allow, Action::Deny, Action::Ask][..]),
        0..3i64,
        prop::bool::weighted(0.9),
    );
    prop::collection::vec(one, 0..40).prop_map(|rules| {
        let policy = |(at, (tool, subject, action, priority, enabled))| Policy {
            subject,
            priority,
            enabled,
            ..Policy::new(format!("r{at}"), action, tool)
        };
        rules.into_iter().enumerate().map(policy).collect()
    })
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn the_engine_agrees_with_a_naive_reference(
        policies in policies(),
        tool in "(|||mcp:s-1:)[aé_.-]{1,3}",
        server in "s-1|s_1|t",
    ) {
        let book = Rulebook::compile(&RulesFile { policies: policies.clone(), ..RulesFile::default() }).unwrap();
        let (expected, callee) = (naive(&policies, "bot", &tool, &server), mcp(&server, &tool));
        let ruling = book.rule_on("bot", &callee, Hints::default());
        prop_assert_eq!(ruling.rule, expected);
        prop_assert!(ruling.action == Allow || book.could_refuse("bot"));
        let explained = book.explain(&Actor::named("bot"), &ToolCall { callee: &callee, hints: Hints::default(), details: None, wants_parts: true });
        prop_assert_eq!(explained.matches.first().map(|found| &found.policy), expected);
        prop_assert!(explained.matches.iter().skip(1).all(|found| found.lost_because.is_some()));
    }
}

#[test]
fn the_most_specific_rule_wins() {
    for (rules, tool, expected) in [
        (&[][..], "anything", Allow),
        (&["deny web_*", "allow web_search"], "web_search", Allow),
        (&["deny web_*", "allow web_search"], "web_fetch", Deny),
        (&["deny *", "allow web_*", "ask web_f*"], "web_fetch", Ask),
        (&["deny Wipe"], "wipe", Allow),
        (&["deny get-user"], "get_user", Allow),
        (&["allow get_x", "deny mcp:github:*"], "get_x", Deny),
        (&["allow get_*", "deny mcp:*"], "get_x", Allow),
        (&["deny delete_*", "allow mcp:github:*"], "delete_repo", Deny),
        (&["deny delete_*", "allow mcp:github:delete_*"], "delete_repo", Allow),
        (&["deny *", "allow yabanin:web_fetch"], "yabanin:web_fetch", Deny),
        (&["deny *", "allow a2a:*"], "a2a:billing", Deny),
    ] {
        assert_eq!(verdict(&book(rules), &mcp("github", tool)), expected, "{rules:?} on {tool}");
    }
}

#[test]
fn a_class_narrows_a_refusal_by_the_tools_hints() {
    let reads = Hints { read_only: true, destructive: false, open_world: true };
    let adds = Hints { read_only: false, destructive: false, open_world: false };
    for (class, expected) in [
        (ToolClass::Destructive, [Deny, Allow, Allow]),
        (ToolClass::Writes, [Deny, Allow, Deny]),
        (ToolClass::OpenWorld, [Deny, Deny, Allow]),
    ] {
        let mut rules = file(&["deny *"]);
        rules.policies[0].class = Some(class);
        let book = Rulebook::compile(&rules).unwrap();
        let verdicts = [Hints::default(), reads, adds].map(|hints| book.rule_on("bot", &mcp("s", "t"), hints).action);
        assert_eq!(verdicts, expected, "{class}");
    }
}

#[test]
fn a_bad_policy_names_its_field() {
    let good = || Policy::new("p", Deny, "t");
    for (policy, field) in [
        (Policy { name: "presets".into(), ..good() }, "name"),
        (Policy { name: "a/b".into(), ..good() }, "name"),
        (Policy { subject: "bo*".into(), ..good() }, "subject"),
        (Policy { tool: "a*b".into(), ..good() }, "tool"),
        (Policy { tool: "a**".into(), ..good() }, "tool"),
        (Policy { tool: "wipe ".into(), ..good() }, "tool"),
        (Policy { tool: String::new(), ..good() }, "tool"),
        (Policy { priority: 1001, ..good() }, "priority"),
        (Policy { limit: Some("1/min".into()), ..good() }, "limit"),
        (Policy { action: Allow, class: Some(ToolClass::Writes), ..good() }, "class"),
    ] {
        assert_eq!(check_policy(&policy).unwrap_err().field, field, "{policy:?}");
    }
}

#[test]
fn the_presets_do_what_they_say() {
    let of = |name: &str| {
        let policies = presets().into_iter().find(|preset| preset.name == name).unwrap().policies;
        Rulebook::compile(&RulesFile { policies, ..RulesFile::default() }).unwrap()
    };
    let (off, readonly, internal, no_shell) =
        (of("network-off"), of("network-readonly"), of("internal-only"), of("no-shell"));
    let hosted_search = Callee::Hosted { name: "web_search".into(), declared: "google_search".into() };
    for (callee, expected) in [
        (builtin("web_fetch", None), [Deny, Allow, Allow]),
        (builtin("http_request", Some("get")), [Deny, Allow, Deny]),
        (builtin("http_request", Some("delete")), [Deny, Deny, Deny]),
        (builtin("http_request", None), [Deny, Allow, Deny]),
        (builtin("http_head", None), [Deny, Allow, Deny]),
        (builtin("dns_lookup", None), [Deny, Allow, Deny]),
        (builtin("time_now", None), [Allow, Allow, Deny]),
        (model("mcp__yabanin__web_fetch"), [Deny, Allow, Allow]),
        (model("WebFetch"), [Deny, Allow, Deny]),
        (model("google_web_search"), [Deny, Allow, Deny]),
        (model("mcp__playwright__browser_navigate"), [Deny, Allow, Deny]),
        (model("send_email"), [Allow, Deny, Deny]),
        (hosted_search, [Deny, Allow, Deny]),
    ] {
        assert_eq!([&off, &readonly, &internal].map(|book| verdict(book, &callee)), expected, "{callee:?}");
    }
    let shells =
        ["Bash", "exec_command", "run_shell_command", "bash", "Read"].map(|name| verdict(&no_shell, &model(name)));
    assert_eq!(shells, [Deny, Deny, Deny, Deny, Allow]);
}

#[test]
fn a_condition_tightens_freely_and_loosens_only_from_as_close() {
    let push = "command git push";
    for (rules, winner) in [
        (vec!["allow Bash".into(), format!("deny *; {push}")], "r1"),
        (vec!["allow Bash; agent bot; priority 0".into(), format!("ask local:*; {push}")], "r1"),
        (vec!["deny *".into(), format!("allow local:shell; {push}")], "r1"),
        (vec!["deny Bash".into(), format!("allow local:shell; {push}")], "r1"),
        (vec!["deny Bash".into(), format!("allow local:*; {push}")], "r0"),
        (vec!["deny Bash; agent bot".into(), format!("allow Bash; {push}")], "r0"),
        (vec!["deny Bash; priority 99".into(), format!("allow Bash; {push}")], "r0"),
        (vec!["deny *".into(), format!("ask Bash; {push}")], "r1"),
        (vec!["deny local:shell".into(), format!("ask Bash; {push}; agent bot")], "r0"),
        (vec![format!("allow Bash; {push}"), format!("ask *; {push}"), "deny *; command git".into()], "r2"),
        (vec![format!("allow *; {push}; priority 99"), format!("deny Bash; {push}; agent bot")], "r0"),
        (vec![format!("deny *; {push}"), format!("deny Bash; {push}")], "r1"),
    ] {
        let book = book(&rules.iter().map(String::as_str).collect::<Vec<_>>());
        let ruling = shell(&book, "git push");
        assert_eq!(ruling.rule.unwrap().name, winner, "{rules:?}");
        assert_eq!(ruling.is_conditional(), rules[winner[1..].parse::<usize>().unwrap()].contains("command"));

        let explained = book.explain(&BOT, &call(&model("Bash"), &json!({ "command": "git push" })));
        assert_eq!((explained.matches.len(), &*explained.matches[0].policy.name), (rules.len(), winner));
    }
    assert_lines(&["deny *", "ask local:shell; command git push"], "ask git push \n deny git $X \n deny $CMD");
}

#[test]
fn a_conditional_allow_that_names_no_server_never_beats_a_refusal_of_this_one() {
    for refusal in ["deny mcp:github:*", "deny mcp:github:*; where n == 1"] {
        for (allow, expected) in [("allow get", Deny), ("allow mcp:github:get", Allow)] {
            let book = book(&[refusal, &format!("{allow}; where n == 1; priority 0")]);
            assert_eq!(book.judge(&BOT, &call(&mcp("github", "get"), &json!({ "n": 1 }))).action, expected, "{allow}");
        }
    }
}

#[test]
fn a_tool_list_hides_only_what_no_condition_lets_through() {
    for (rules, offered) in [
        (&["deny pay; where n > 1"][..], true),
        (&["deny *", "allow pay; where n < 1"], true),
        (&["deny *", "ask pay; where n < 1", "deny pay; where n > 5"], true),
        (&["deny *", "allow other; where n < 1"], false),
        (&["deny pay", "ask pay; where n < 1", "allow p*; where n < 1"], false),
    ] {
        assert_eq!(book(rules).offers("bot", &mcp("github", "pay"), Hints::default()), offered, "{rules:?}");
    }
}
