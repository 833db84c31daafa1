//! The store's formats, held to a store of each that a daemon wrote. `record-sample` made them.

use super::*;
use crate::state::store::{Batch, FORMAT_1, Stored};
use serde_json::{Value, json};
use std::{collections::BTreeMap, fs, process::Command};
use tempfile::TempDir;
use toolgate_api::ToolClass;

fn sample() -> TempDir {
    sample_of(1)
}

fn sample_of(format: u32) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let archive = format!("{}/src/state/tests/format-{format}.tar.gz", env!("CARGO_MANIFEST_DIR"));
    assert!(Command::new("tar").args(["-xzf", &archive, "-C"]).arg(dir.path()).status().unwrap().success());
    dir
}

/// Each key's `v` and `value`.
fn rows_in(dir: &Path) -> BTreeMap<String, Value> {
    let mut rows = BTreeMap::new();
    let read = Store::open(dir).unwrap().scan("", |key, stored| {
        rows.insert(key.to_owned(), serde_json::from_slice(stored.0)?);
        Ok(())
    });
    read.map(|()| rows).unwrap()
}

fn rows_of(batch: &Batch) -> BTreeMap<String, Value> {
    let texts: BTreeMap<String, String> = serde_json::from_value(json!(batch)).unwrap();
    texts.into_iter().map(|(key, text)| (key, serde_json::from_str(&text).unwrap())).collect()
}

fn written(key: &str, value: &Value) -> Value {
    let mut batch = Batch::default();
    batch.put(key.into(), value).unwrap();
    rows_of(&batch).remove(key).unwrap()
}

fn refusal(key: &str, row: &Value) -> String {
    let loaded = load(&mut Records::empty(), &mut History::default(), key, &Stored(row.to_string().as_bytes()));
    format!("{:#}", loaded.expect_err(&format!("{key} was read: {row}")))
}

/// A JSON pointer to `value` and to everything in it.
fn pointers(value: &Value) -> Vec<String> {
    let parts: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), field)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    let below = |(name, part)| pointers(part).into_iter().map(move |rest| format!("/{name}{rest}"));
    parts.into_iter().flat_map(below).chain([String::new()]).collect()
}

#[tokio::test]
async fn the_first_releases_store_opens_whole() {
    let dir = sample();
    let stored = rows_in(dir.path());
    let state = open(dir.path());
    let snapshot = state.snapshot();

    // Written again, each row is what it was, and still format 1.
    let mut again = Delta::between(&Records::empty(), &snapshot.records).unwrap().batch;
    for org in [DEFAULT_ORG, "research"] {
        for revision in state.history(org.into()).await.unwrap() {
            again.put(format!("history/{org}/{:020}", revision.revision), &revision).unwrap();
        }
    }
    assert_eq!(rows_of(&again), stored);

    let tokens = fs::read(dir.path().join("tokens.json")).unwrap();
    let tokens = serde_json::Deserializer::from_slice(&tokens).into_iter::<Value>();
    let tokens: Vec<_> = tokens.map(|shown| TokenHash::of(shown.unwrap()["token"].as_str().unwrap())).collect();
    let agent = |at: usize| snapshot.agent_by_token(&tokens[at]).map(|found| found.agent.id.as_str());
    assert_eq!([agent(0), agent(2)], [Some("coder"); 2]);
    let org = snapshot.org(DEFAULT_ORG).unwrap();
    let token = |at: usize| org.records.tokens.values().find(|token| token.hash == tokens[at]).unwrap();
    assert!(token(1).expires_at.is_some() && token(2).lease);
    let admin = |at: usize| snapshot.admin_by_token(&tokens[at]).map(|admin| (admin.permission, admin.scope)).unwrap();
    assert_eq!([admin(3), admin(4)], [(Permission::Read, Some("research".into())), (Permission::Write, None)]);

    assert!(snapshot.agent_was_added && snapshot.agent_by_uid(4242).unwrap().frozen);
    assert_eq!([org.mode, snapshot.org("research").unwrap().mode], [Mode::Enforce, Mode::Monitor]);
    assert_eq!(snapshot.records.guard.rules.last().unwrap().pattern, "PRIVATE KEY");
    assert_eq!(org.server("github").unwrap().credential.as_ref().unwrap().secret, "server-secret");
    assert_eq!(org.peer("billing").unwrap().credential.as_ref().unwrap().secret, "peer-secret");
    let rules = org.records.rules();
    assert_eq!(rules.policies[0].class, Some(ToolClass::Destructive));
    assert_eq!(rules.policies[1].limit.as_deref(), Some("10/min"));
    let actions: Vec<_> = rules.hosts.iter().map(|rule| rule.action).collect();
    assert_eq!(actions, [HostAction::Tunnel, HostAction::Deny, HostAction::Allow]);

    let rules_at = async |revision| {
        state.rollback(the_daemon(), DEFAULT_ORG.into(), revision).await.unwrap();
        state.snapshot().org(DEFAULT_ORG).unwrap().records.rules()
    };
    let policies = vec![Policy::new("no-wipe", Action::Deny, "wipe")];
    assert_eq!(rules_at(6).await, toolgate_api::RulesFile { policies, ..Default::default() });
    assert_eq!(rules_at(snapshot.revision).await, rules);
}

#[tokio::test]
async fn a_store_with_conditions_opens_whole_and_only_its_new_rows_are_format_2() {
    let dir = sample_of(2);
    let mut stored = rows_in(dir.path());
    stored.retain(|key, _| !key.starts_with("history/"));
    let snapshot = open(dir.path()).snapshot();
    assert_eq!(rows_of(&Delta::between(&Records::empty(), &snapshot.records).unwrap().batch), stored);

    let newer: Vec<_> = stored.iter().filter(|(key, row)| row["v"] == 2 && !key.starts_with("token/")).collect();
    let expected = "agent/default/service host/default/keep-repos policy/default/careful-rm policy/default/no-shell \
                    tool/default/mcp:github:run";
    assert!(newer.iter().map(|(key, _)| key.as_str()).eq(expected.split(' ')), "{newer:?}");
    let org = &snapshot.org(DEFAULT_ORG).unwrap().records;
    assert_eq!(org.policies.get("careful-rm").unwrap().value.when.path, ["/**", "!/tmp/**"]);
    let token = org.tokens.values().find(|token| token.workspace.is_some()).unwrap();
    assert_eq!((token.workspace.as_deref(), token.home.as_deref()), (Some("/"), Some("/home/dev")));
}

#[test]
fn format_1_is_no_more_than_the_first_release_wrote() {
    let rows = rows_in(sample().path());
    for (kind, known) in FORMAT_1.as_object().unwrap() {
        let rows: Vec<_> = rows.iter().filter(|(key, _)| key.split('/').next() == Some(kind)).collect();
        // Both registries have one type, and the sample's peer uses less of it.
        for pointer in pointers(known).iter().filter(|_| kind != "peer") {
            assert!(rows.iter().any(|(_, row)| row["value"].pointer(pointer).is_some()), "{kind}{pointer}");
        }
    }
    assert_eq!(FORMAT_1["peer"], FORMAT_1["server"]);
}

#[test]
fn a_new_field_anywhere_makes_a_row_format_2_and_is_refused_by_name() {
    for (key, row) in rows_in(sample().path()) {
        for pointer in pointers(&row["value"]) {
            let mut value = row["value"].clone();
            let Some(Value::Object(fields)) = value.pointer_mut(&pointer) else { continue };
            fields.insert("novelty".into(), json!({"command": "git status"}));
            assert_eq!(written(&key, &value)["v"], 2, "{key} {pointer}");
            for v in [1, 2] {
                let refusal = refusal(&key, &json!({"v": v, "value": value}));
                assert!(refusal.contains("novelty") && refusal.contains("install that version"), "{key}: {refusal}");
            }
        }
    }
}

#[test]
fn a_new_kind_is_format_2_and_is_refused_by_name() {
    let change = json!({"kind": "novelty", "name": "a", "before": null, "after": {"name": "a"}});
    let time = Timestamp::UNIX_EPOCH;
    let revision = json!({"revision": 9, "time": time, "actor": "a", "operation": "novelty.add", "changes": [change]});
    for (key, value) in [("novelty", json!(1)), ("novelty/default/a", json!({})), ("history/default/9", revision)] {
        let row = written(key, &value);
        assert_eq!(row["v"], 2);
        assert!(refusal(key, &row).contains(r#"does not know the kind "novelty""#), "{key}");
    }
}

#[test]
fn format_2_opens_until_a_row_has_an_unknown_field() {
    const KEY: &str = "policy/default/mail";
    let dir = sample();
    let mut row = rows_in(dir.path()).remove(KEY).unwrap();
    let audit = Audit::open(&dir.path().join("audit"), &Default::default()).unwrap();
    let open_with = |row: &Value| {
        let batch = serde_json::from_value(json!({ KEY: row.to_string() })).unwrap();
        Store::open(dir.path()).unwrap().write(batch).unwrap();
        State::open(dir.path(), audit.clone(), Vec::new())
            .map(|state| state.snapshot())
            .map_err(|error| format!("{error:#}"))
    };
    row["v"] = 2.into();
    assert!(open_with(&row).unwrap().org(DEFAULT_ORG).unwrap().records.policies.get("mail").is_some());
    row["value"]["novelty"] = true.into();
    let refusal = open_with(&row).err().unwrap();
    assert!(refusal.contains(KEY) && refusal.contains(r#"the field "novelty""#), "{refusal}");
}
