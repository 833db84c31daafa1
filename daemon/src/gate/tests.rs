//! `decide`, on snapshots that a real `State` compiled.

use super::decide::{CallDecision, Decision, Facts, Next, decide};
use super::{Call, Destination, HttpTarget, Protocol, Tool};
use crate::audit::Audit;
use crate::state::{OrgRecords, Snapshot, State, the_daemon};
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use std::sync::Arc;
use toolgate_api::{ANONYMOUS_AGENT, Action, Agent, DEFAULT_ORG, ErrorType, Hints, Mode, RulesFile};
use toolgate_wire::model::Api;

const PROD: &str = "https://mcp.test/prod";

fn agent(id: &str, second: i64) -> Agent {
    let created_at = Timestamp::from_second(second).unwrap();
    Agent { id: id.into(), org: DEFAULT_ORG.into(), uid: None, frozen: false, workspace: None, home: None, created_at }
}

/// The agent `bot`, the server `prod`, and a guard against the word `secret`.
async fn rules_with(mut file: Value, edit: impl FnOnce(&mut OrgRecords) + Send + 'static) -> Arc<Snapshot> {
    let dir = tempfile::tempdir().unwrap();
    let state =
        State::open(dir.path(), Audit::open(&dir.path().join("audit"), &Default::default()).unwrap(), Vec::new())
            .unwrap();
    file["version"] = 1.into();
    file.as_object_mut().unwrap().entry("servers").or_insert(json!([{"name": "prod", "url": PROD, "trusted": true}]));
    let file: RulesFile = serde_json::from_value(file).unwrap();
    let guard = json!({"enabled": true, "rules": [{"id": "g", "name": "g", "enabled": true, "pattern": "secret", "message": ""}]});
    let changed = state.change(the_daemon(), "test", move |records| {
        records.guard = serde_json::from_value(guard).unwrap();
        let org = records.orgs.edit(DEFAULT_ORG)?;
        org.agents.add("bot", agent("bot", 1))?;
        org.set_rules(file).map(|()| edit(org))
    });
    changed.await.unwrap();
    state.snapshot()
}

async fn rules(file: Value) -> Arc<Snapshot> {
    rules_with(file, |_| {}).await
}

fn policy(action: &str, tool: &str) -> Value {
    json!({"name": action, "action": action, "tool": tool})
}

fn host(action: &str) -> Value {
    json!([{"name": "host", "action": action, "host": "mcp.test"}])
}

fn post(url: &str) -> HttpTarget {
    HttpTarget::of(Method::POST, &url.parse().unwrap()).unwrap()
}

fn call(tool: &str, text: &str) -> Call {
    Call::new(Tool::Mcp(tool.into()), json!({"text": text}))
}

fn facts(agent: &Agent) -> Facts<'_> {
    Facts {
        agent,
        last_cd: None,
        labels: &[],
        unpinned: &|_, _, _| None,
        records_arguments: false,
        names_only: false,
        serves_anonymous: false,
        streams: &[],
        hints: None,
        approved: &|_, _| false,
    }
}

fn by_bot(rules: &Snapshot, to: HttpTarget, calls: &[Call]) -> Decision {
    decide(rules, &facts(&agent("bot", 1)), &to.into(), calls)
}

fn outcomes(decision: &Decision) -> Vec<String> {
    let word = |call: &CallDecision| match &call.next {
        Next::Run => {
            call.demands.iter().filter_map(|it| it.limit).fold("run".into(), |text, it| format!("{text} {it}"))
        }
        Next::Ask => "ask".into(),
        Next::Refuse(failure) => format!("{} {}", failure.kind(), failure.rule().unwrap_or("-")),
    };
    decision.calls.iter().map(word).collect()
}

#[tokio::test]
async fn each_call_of_a_batch_has_its_own_verdict() {
    let quota = json!({"name": "quota", "action": "allow", "tool": "mail", "limit": "2/hour"});
    let rules = rules(json!({"policies": [policy("deny", "mcp:prod:drop"), policy("ask", "pay"), quota]})).await;
    let calls = [call("read", ""), call("drop", ""), call("pay", ""), call("mail", ""), call("mail", "secret")];
    let decision = by_bot(&rules, post(PROD), &calls);
    assert_eq!(outcomes(&decision), ["run", "policy_denied deny", "ask", "run 2/hour", "guard_blocked g"]);
    assert!(decision.refusal.is_none());
    assert_eq!(decision.calls[1].names, ["drop", "mcp:mcp.test:drop", "mcp:prod:drop"]);
}

#[tokio::test]
async fn an_approval_satisfies_only_its_own_rule_and_call_and_then_the_guard_reads() {
    let (rules, bot) = (rules(json!({"policies": [policy("ask", "pay")]})).await, agent("bot", 1));
    let calls = [call("pay", ""), call("pay", "secret"), call("pay", "secret")];
    let with = |approved| outcomes(&decide(&rules, &Facts { approved, ..facts(&bot) }, &post(PROD).into(), &calls));
    assert_eq!(with(&|at, rule| at < 2 && rule == "ask"), ["run", "guard_blocked g", "ask"]);
    assert_eq!(with(&|_, rule| rule == "another"), ["ask"; 3]);
}

#[tokio::test]
async fn host_rules_judge_what_would_be_reached() {
    let (rules, bot) = (rules(json!({"hosts": host("deny")})).await, agent("bot", 1));
    let refused_by = |to| decide(&rules, &facts(&bot), &to, &[call("read", "")]).refusal.and_then(|it| it.rule);
    for to in [post(PROD).into(), Destination::Tunnel(post(PROD).host), Destination::Lookup(post(PROD).host)] {
        assert_eq!(refused_by(to).as_deref(), Some("host"));
    }
    let stdio = Destination::Stdio { server: "prod".into() };
    for to in [post("https://other.test/").into(), Destination::Model(post(PROD).into()), stdio, Destination::Local] {
        assert_eq!(refused_by(to), None);
    }
}

#[tokio::test]
async fn monitor_mode_waives_tool_and_host_rules_but_not_the_guard() {
    let file = json!({"policies": [policy("deny", "drop"), policy("ask", "pay")], "hosts": host("deny")});
    let rules = rules_with(file, |org| org.settings.mode = Mode::Monitor).await;
    let decision = by_bot(&rules, post(PROD), &[call("drop", ""), call("pay", ""), call("drop", "secret")]);
    assert_eq!(outcomes(&decision), ["run", "run", "guard_blocked g"]);
    assert!(decision.refusal.is_none() && decision.waived.is_some());
    assert!(decision.calls.iter().all(|call| call.waived.is_some() && call.action != Action::Allow));
}

#[tokio::test]
async fn only_an_agent_that_still_exists_and_is_not_frozen_is_served() {
    let rules =
        rules_with(json!({}), |org| drop(org.agents.add("cold", Agent { frozen: true, ..agent("cold", 1) }))).await;
    let refusal = |agent: Agent, serves_anonymous| {
        let decision = decide(&rules, &Facts { serves_anonymous, ..facts(&agent) }, &Destination::Local, &[]);
        decision.refusal.map(|refusal| crate::error::Failure::from(refusal).kind())
    };
    assert_eq!(refusal(agent("bot", 1), false), None);
    assert_eq!(refusal(agent("cold", 1), false), Some(ErrorType::PolicyDenied));
    assert_eq!(refusal(agent("bot", 0), true), Some(ErrorType::Authentication), "an earlier agent of that name");
    assert_eq!(refusal(agent(ANONYMOUS_AGENT, 0), true), None);
    assert_eq!(refusal(agent(ANONYMOUS_AGENT, 0), false), Some(ErrorType::Authentication));
}

#[tokio::test]
async fn a_name_comes_from_the_snapshot_that_decides() {
    let file = json!({"servers": [{"name": "live", "url": PROD}], "policies": [policy("deny", "mcp:live:*")]});
    let (rules, calls) = (rules(file).await, [call("drop", "")]);
    let looked_up_as = |entry: &str, url| by_bot(&rules, HttpTarget { entry: Some(entry.into()), ..post(url) }, &calls);
    assert_eq!(outcomes(&by_bot(&rules, post(PROD), &calls)), ["policy_denied deny"]);
    assert_eq!(outcomes(&looked_up_as("live", PROD)), ["policy_denied deny"]);
    assert_eq!(outcomes(&looked_up_as("prod", PROD)), ["not_found -"]);
    assert_eq!(outcomes(&looked_up_as("live", "https://mcp.test/old")), ["not_found -"]);

    let (bot, endpoint) = (agent("bot", 1), post("https://mcp.test/messages?session=1").into());
    let behind_stream = Facts { streams: &["/prod".into()], ..facts(&bot) };
    assert_eq!(outcomes(&decide(&rules, &behind_stream, &endpoint, &calls)), ["policy_denied deny"]);
}

#[tokio::test]
async fn the_registry_comes_before_the_path_but_only_at_its_own_url() {
    let entry = |path: &str| json!([{"name": "it", "url": format!("https://mcp.test{path}")}]);
    let registered = rules(json!({"servers": entry("/interactions/mcp"), "peers": entry("/v1")})).await;
    let protocol = |rules, path: &str| by_bot(rules, post(&format!("https://mcp.test{path}")), &[]).protocol;
    assert_eq!(protocol(&registered, "/interactions/mcp"), Protocol::Other);
    assert_eq!(protocol(&registered, "/interactions/other"), Protocol::Model(Api::Interactions));
    assert_eq!(protocol(&registered, "/v1/messages"), Protocol::Model(Api::Anthropic));
    assert_eq!(protocol(&*rules(json!({"hosts": host("tunnel")})).await, "/v1/messages"), Protocol::Tunnel);
}

#[tokio::test]
async fn hints_count_only_where_the_daemon_sees_the_server() {
    let writes = json!({"name": "deny", "action": "deny", "tool": "*", "class": "writes"});
    let (rules, bot) = (rules(json!({"policies": [writes]})).await, agent("bot", 1));
    let listed = |url: &str, _: &str| (url == PROD).then_some(Hints { read_only: true, ..Hints::default() });
    let at = |to| outcomes(&decide(&rules, &Facts { hints: Some(&listed), ..facts(&bot) }, &to, &[call("read", "")]));
    assert_eq!(at(post(PROD).into()), ["run"]);
    assert_eq!(at(Destination::Stdio { server: "prod".into() }), ["policy_denied deny"]);
}
