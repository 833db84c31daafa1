use crate::*;
use Action::{Allow, Deny};
use toolgate_api::{CallStatus, Event, RecordKind};
use toolgate_policy::{Replay, Suggestion};

fn ran(callee: Callee) -> Event {
    Event {
        kind: RecordKind::Call,
        agent: Some("bot".into()),
        status: Some(CallStatus::Completed),
        tool: Some(callee.audit_name()),
        names: vec![callee.audit_name()],
        callee: Some(callee),
        ..Event::default()
    }
}

#[test]
fn a_suggestion_allows_what_ran_and_nothing_else() {
    let rules = ["allow *", "deny wipe"];
    let current = book(&rules);
    let used = [mcp("github", "read"), model("mcp__github__list"), model("Bash"), builtin("http_request", Some("get"))];
    let tricks = [mcp("github", "wipe"), mcp("github", "*"), model("*"), model("yabanin:http_post")];
    let mut suggestion = Suggestion::new(&current, file(&rules));
    used.iter().chain(&tricks).for_each(|callee| suggestion.add(&ran(callee.clone())));
    suggestion.add(&Event { status: Some(CallStatus::Blocked), ..ran(model("blocked")) });

    let draft = Rulebook::compile(&suggestion.finish()).unwrap();
    assert!(used.iter().chain([&mcp("github", "list")]).all(|callee| verdict(&draft, callee) == Allow));
    let unused = [mcp("github", "new"), model("blocked"), builtin("http_request", Some("post"))];
    assert!(unused.iter().chain(&tricks).all(|callee| verdict(&draft, callee) == Deny));
    assert_eq!(draft.rule_on("other", &used[0], Hints::default()).action, Deny);
}

#[test]
fn a_replay_counts_changes_and_what_it_cannot_judge() {
    let draft = book(&["deny mcp:github:*"]);
    let unregistered = Callee::Mcp { tool: "read".into(), host: Some("gh.test".into()), server: None };
    let at = |path: &str| Event {
        host: Some("gh.test".into()),
        port: Some(443),
        path: Some(path.into()),
        ..ran(unregistered.clone())
    };
    let mut replay = Replay::new(&draft);
    let was_denied = Event { verdict: Some(Deny), ..ran(model("Bash")) };
    let gap = Event { kind: RecordKind::Gap, lost: Some(3), ..Event::default() };
    [at("/mcp"), at("/mcp"), at("/other"), was_denied, gap, Event::default()]
        .iter()
        .for_each(|event| replay.add(event));
    replay.unreadable();

    let report = replay.finish();
    assert_eq!((report.calls, report.changed, report.unchanged, report.unjudged), (8, 3, 1, 4));
    let changes: Vec<_> = report.changes.iter().map(|change| (change.before, change.after, change.count)).collect();
    assert_eq!(changes, [(Allow, Deny, 2), (Deny, Allow, 1)]);
}
