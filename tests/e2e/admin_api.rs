//! The admin API, in raw HTTP on the control socket.

use http::Request;
use toolgate_tests::*;

const NONE: Value = Value::Null;

fn path(rest: &str) -> String {
    format!("{ORG}/{rest}")
}

fn deny(name: &str, tool: &str) -> Value {
    json!({"name": name, "tool": tool, "action": "deny"})
}

async fn revision(gate: &Toolgate) -> Value {
    gate.api("GET", "/api/status", NONE).await["revision"].clone()
}

#[tokio::test]
async fn policies_have_the_specifications_seven_routes() {
    let gate = Toolgate::start().await;
    let (all, one) = (path("tool-policies"), path("tool-policies/a"));
    let row = gate.admin("POST", &all, deny("a", "web_*")).await.expect(201, "").json();
    let time = &row["created_at"];
    let expected = json!({"name": "a", "subject": "*", "tool": "web_*", "action": "deny", "priority": 100,
        "enabled": true, "created_at": time, "updated_at": time});
    assert_eq!(row, expected);
    gate.admin("POST", &all, deny("a", "other")).await.expect(409, "already exists");
    assert_eq!(gate.api("GET", &all, NONE).await, json!([row]));
    assert_eq!(gate.api("GET", &one, NONE).await, row);

    let patched = gate.api("PATCH", &one, json!({"action": "allow", "limit": "10/min"})).await;
    assert_eq!((&patched["tool"], &patched["limit"], &patched["created_at"]), (&row["tool"], &json!("10/min"), time));
    assert_ne!(&patched["updated_at"], time);
    assert_eq!(gate.api("PATCH", &one, json!({"limit": null})).await["limit"], NONE);
    gate.admin("DELETE", &one, NONE).await.expect(204, "");
    gate.admin("DELETE", &one, NONE).await.expect(404, "no policy");

    let presets = gate.api("GET", &path("tool-policies/presets"), NONE).await;
    let preset = presets.as_array().unwrap().iter().find(|preset| preset["name"] == "network-off").unwrap();
    let (count, apply) = (preset["policies"].as_array().unwrap().len(), path("tool-policies/presets/network-off"));
    for (created, skipped) in [(count, 0), (0, count)] {
        let expected = json!({"preset": "network-off", "created": created, "skipped_existing": skipped});
        assert_eq!(gate.api("POST", &apply, NONE).await, expected);
    }
    assert_eq!(gate.api("POST", &path("explain"), json!({"tool": "yabanin:web_fetch"})).await["action"], "deny");
    gate.admin("POST", &path("tool-policies/presets/nope"), NONE).await.expect(404, "network-off");
}

#[tokio::test]
async fn a_bad_request_names_its_cause_and_changes_nothing() {
    let gate = Toolgate::start().await;
    gate.deny("wipe").await;
    let before = revision(&gate).await;
    let deep = format!(r#"{{"arguments": {}}}"#, "[".repeat(100_000));
    let cases = [
        ("POST", "ORG/tool-policies", r#"{"name": "a", "tool": "a*b", "action": "deny"}"#, 400, "tool"),
        ("POST", "ORG/tool-policies", r#"{"name": "a", "tool": "a", "action": "maybe"}"#, 400, "action"),
        ("POST", "ORG/tool-policies", r#"{"name": "a", "tool": "a"}"#, 400, "action"),
        ("POST", "ORG/tool-policies", r#"{"name": "a", "name": "b", "tool": "a", "action": "deny"}"#, 400, "name"),
        ("POST", "ORG/tool-policies", r#"{"name": "presets", "tool": "a", "action": "deny"}"#, 400, "name"),
        ("POST", "ORG/tool-policies", r#"{"name": "a/b", "tool": "a", "action": "deny"}"#, 400, "name"),
        ("POST", "ORG/tool-policies", r#"["a", "*", "a", "deny"]"#, 400, "JSON object"),
        ("POST", "ORG/tool-policies", r#"{"name": "#, 400, "not valid JSON"),
        ("PATCH", "ORG/tool-policies/no-wipe", r#"{"priority": 1001}"#, 400, "priority"),
        ("PATCH", "ORG/tool-policies/no-wipe", r#"{"priority": "high"}"#, 400, "priority"),
        ("PATCH", "ORG/tool-policies/no-wipe", r#"{"enabeld": false}"#, 400, "enabeld"),
        ("PATCH", "ORG/tool-policies/no-wipe", r#"{"enabled": false} {}"#, 400, "trailing"),
        ("GET", "ORG/tool-policies/%ff", "", 400, "name"),
        ("POST", "ORG/agents", r#"{"id": "anonymous"}"#, 400, "id"),
        ("POST", "ORG/agents", r#"{"id": "*"}"#, 400, "id"),
        ("POST", "ORG/agents", r#"{"id": "a", "uid": -1}"#, 400, "uid"),
        ("POST", "ORG/agents", r#"{"id": "a", "uid": 0}"#, 400, "administrator"),
        ("POST", "ORG/agents/nobody/tokens", "", 404, "no agent"),
        ("POST", "ORG/agents/nobody/tokens", r#"{"ttl_seconds": 18446744073709551615}"#, 400, "ttl_seconds"),
        ("POST", "ORG/host-rules", r#"{"name": "a", "host": "a*.test", "action": "deny"}"#, 400, "host"),
        ("POST", "ORG/servers", r#"{"name": "yabanin", "url": "https://a.test"}"#, 400, "name"),
        ("POST", "ORG/peers", r#"{"name": "a", "url": "ftp://a.test"}"#, 400, "url"),
        (
            "POST",
            "ORG/peers",
            r#"{"name": "a", "url": "https://a.test", "credential": {"secret": "\n"}}"#,
            400,
            "secret",
        ),
        ("PUT", "ORG/rules", "", 400, "version"),
        ("PUT", "ORG/rules", r#"{"version": 3}"#, 400, "version"),
        ("PUT", "ORG/rules", r#"{"version": 1, "policies": [{"name": 1}]}"#, 400, "policies[0].name"),
        ("POST", "ORG/history/last/rollback", "", 400, "revision"),
        ("POST", "ORG/history/999/rollback", "", 404, "revision 999"),
        ("POST", "ORG/approvals/none/approve", "", 404, ""),
        ("PUT", "/api/tool-guard", r#"{"rules": []}"#, 400, "enabled"),
        ("PUT", "/api/tool-guard", r#"{"enabled": false}"#, 400, "rules"),
        ("POST", "/api/tool-guard/test", &deep, 400, "recursion limit"),
        ("POST", "/api/organizations", r#"{"name": "a/b"}"#, 400, "name"),
        ("POST", "/api/admin-tokens", r#"{"name": "a", "permission": "config:read", "scope": "x"}"#, 400, "scope"),
        ("POST", "/api/ca/rotate", r#"{"overlap_seconds": 18446744073709551615}"#, 400, "overlap_seconds"),
        ("GET", "/api/audit?since=yesterday", "", 400, "since"),
        ("GET", "/api/organizations/nope/agents", "", 404, "no org"),
        ("DELETE", "ORG", "", 409, "cannot be removed"),
        ("GET", "/api/nothing", "", 404, "no route"),
        ("DELETE", "/api/status", "", 405, "DELETE"),
    ];
    for (method, route, body, status, cause) in cases {
        let request = Request::builder().method(method).uri(route.replace("ORG", ORG)).body(full(body.to_owned()));
        let reply = gate.admin_request(request.unwrap()).await;
        let names_cause = reply.json()["error"].as_str().is_some_and(|error| error.contains(cause));
        assert!(reply.status == status && names_cause, "{method} {route} {body:.100}: {reply:?}");
    }
    gate.admin_request(post(&path("explain"), " ".repeat((16 << 20) + 1))).await.expect(413, "16 MiB");
    assert_eq!(revision(&gate).await, before);

    let as_saved_on_windows = format!("\u{feff}{:#}\n", deny("bom", "a")).replace('\n', "\r\n");
    gate.admin_request(post(&path("tool-policies"), as_saved_on_windows)).await.expect(201, "bom");
}

#[tokio::test]
async fn a_file_is_applied_whole_or_not_at_all_and_can_be_taken_back() {
    let gate = Toolgate::start().await;
    let (rules, start) = (path("rules"), revision(&gate).await);
    gate.add_policy(deny("kept", "a")).await;
    gate.add_policy(deny("dropped", "b")).await;
    let (old, old_revision) = (gate.api("GET", &rules, NONE).await, revision(&gate).await);
    let kept = gate.api("GET", &path("tool-policies/kept"), NONE).await;

    let mut file = json!({"version": 1, "policies": [deny("kept", "a"), deny("new", "c")]});
    file["expect"] = json!([{"tool": "b", "action": "deny"}]);
    gate.admin("PUT", &rules, file.clone()).await.expect(400, "not met");
    let twice = json!({"version": 1, "policies": [deny("same", "a"), deny("same", "b")]});
    gate.admin("PUT", &rules, twice).await.expect(400, "same");
    file["expect"] = json!([{"tool": "c", "action": "deny"}]);
    let diff = gate.api("POST", &path("rules/diff"), file.clone()).await;
    assert_eq!((gate.api("GET", &rules, NONE).await, &diff["revision"]), (old.clone(), &old_revision));

    let applied = gate.api("PUT", &rules, file.clone()).await;
    assert_eq!((&applied["changes"], applied["changes"].as_array().unwrap().len()), (&diff["changes"], 2));
    assert_eq!(gate.api("GET", &path("tool-policies/kept"), NONE).await, kept);
    assert_eq!(gate.api("PUT", &rules, file).await, json!({"revision": applied["revision"], "changes": []}));

    gate.add_agent("bot").await;
    let history = gate.api("GET", &path("history"), NONE).await;
    let operations: Vec<_> = history.as_array().unwrap().iter().map(|entry| &entry["operation"]).collect();
    assert_eq!(operations, ["rules.apply", "policy.add", "policy.add", "store.create"]);
    gate.api("POST", &path(&format!("history/{old_revision}/rollback")), NONE).await;
    assert_eq!(gate.api("GET", &rules, NONE).await, old);
    gate.api("POST", &path(&format!("history/{start}/rollback")), NONE).await;
    assert_eq!(gate.api("GET", &path("tool-policies"), NONE).await, json!([]));
    gate.api("GET", &path("agents/bot"), NONE).await;
}

#[tokio::test]
async fn a_credential_stays_with_its_origin() {
    let gate = Toolgate::start().await;
    let server = path("servers/s");
    let new = json!({"name": "s", "url": "https://a.test/mcp", "credential": {"secret": "hunter2"}});
    gate.api("POST", &path("servers"), new).await;
    let apply = async |url: &str| {
        let rules = json!({"version": 1, "servers": [{"name": "s", "url": url}]});
        (
            gate.api("PUT", &path("rules"), rules).await["revision"].clone(),
            gate.api("GET", &server, NONE).await["has_credential"] == true,
        )
    };
    assert!(apply("https://A.test:443/v2").await.1);
    gate.admin("PATCH", &server, json!({"url": "https://b.test/mcp"})).await.expect(400, "another origin");
    let (elsewhere, has_credential) = apply("https://a.test:8443/mcp").await;
    assert!(!has_credential);

    gate.api("PATCH", &server, json!({"url": "https://b.test/mcp", "credential": {"secret": "hunter2"}})).await;
    gate.api("POST", &path(&format!("history/{elsewhere}/rollback")), NONE).await;
    assert_eq!(gate.api("GET", &server, NONE).await["has_credential"], false);
}

#[tokio::test]
async fn each_change_is_audited_with_no_secret() {
    let gate = Toolgate::start().await;
    gate.deny("wipe").await;
    gate.api("PATCH", &path("tool-policies/no-wipe"), json!({"priority": 5})).await;
    let token = gate.add_agent("bot").await;
    let admin = gate.api("POST", "/api/admin-tokens", json!({"name": "ci", "permission": "config:read"})).await;
    let server = json!({"name": "s", "url": "https://a.test/mcp?key=in-query", "credential": {"secret": "hunter2"}});
    gate.api("POST", &path("servers"), server).await;
    gate.api("POST", "/api/ca/rotate", NONE).await;

    let records = gate.audit("kind=change").await;
    let operations: Vec<_> = records.iter().map(|record| &record["operation"]).collect();
    let expected =
        ["store.create", "policy.add", "policy.set", "agent.add", "admin_token.add", "server.add", "ca.rotate"];
    assert_eq!(operations, expected);
    let (record, change) = (&records[2], &records[2]["changes"][0]);
    assert_eq!(record["actor"], gate.api("GET", "/api/me", NONE).await["actor"]);
    assert_eq!((&record["org"], &change["name"]), (&json!("default"), &json!("no-wipe")));
    assert_eq!([&change["before"]["priority"], &change["after"]["priority"]], [100, 5]);

    let mut shown =
        json!(records.iter().map(|record| &record["changes"]).collect::<Vec<_>>()).to_string() + &gate.log();
    assert!(!shown.contains("in-query"), "{shown}");
    for route in [path("servers"), path("rules"), path("history"), path("agents"), "/api/admin-tokens".into()] {
        shown += &gate.api("GET", &route, NONE).await.to_string();
    }
    for secret in [&token, admin["token"].as_str().unwrap(), "hunter2", "\"hash\""] {
        assert!(!shown.contains(secret), "{secret} in {shown}");
    }
}

#[tokio::test]
async fn the_guard_is_saved_whole_and_not_over_someone_elses_save() {
    let gate = Toolgate::start().await;
    let first = gate.admin("GET", "/api/tool-guard", NONE).await;
    let save = async |config: &Value| {
        let request = Request::put("/api/tool-guard").header("if-match", first.header("etag").unwrap());
        gate.admin_request(request.body(full(config.to_string())).unwrap()).await
    };
    let draft = json!({"enabled": true, "rules": [{"id": "government-domains", "name": "G", "pattern": "secret"}]});
    let test = json!({"config": draft, "toolName": "read", "arguments": {"a": ["a secret"]}});
    assert_eq!(gate.api("POST", "/api/tool-guard/test", test).await["match"]["matchedText"], "secret");
    let bad = json!({"enabled": false, "rules": [{"id": "a", "name": "A", "enabled": false, "pattern": "(?=a)"}]});
    save(&bad).await.expect(400, "pattern");
    assert_eq!(gate.api("GET", "/api/tool-guard", NONE).await, first.json());

    gate.deny("unrelated").await;
    let saved = save(&draft).await.expect(200, "").json();
    assert_eq!(saved["rules"][0]["surfaces"], first.json()["rules"][0]["surfaces"]);
    save(&first.json()).await.expect(409, "someone else");
    assert_eq!(gate.api("POST", "/api/tool-guard/test", json!({"toolName": "secret"})).await["blocked"], true);
    assert!(gate.audit("kind=call").await.is_empty());
}

#[tokio::test]
async fn recorded_calls_give_a_suggestion_and_a_replay() {
    let (gate, server) = (Toolgate::start().await, Origin::mcp().await);
    let bot = gate.agent("bot").await;
    for tool in ["read", "read", "wipe"] {
        bot.post(&server.url("/mcp"), tool_call(1, tool, json!({}))).await.expect(200, "ran");
    }
    gate.records("kind=call", 3).await;
    let replay = async |draft: Value| {
        let lines = gate.admin("POST", &path("rules/replay"), draft).await.expect(200, "").text();
        let report = serde_json::from_str::<Value>(lines.lines().last().unwrap()).unwrap()["report"].take();
        [report["unchanged"].clone(), report["changed"].clone()]
    };
    assert_eq!(replay(gate.api("GET", &path("rules/suggest"), NONE).await).await, [3, 0]);
    assert_eq!(replay(json!({"version": 1, "policies": [deny("a", "read")]})).await, [1, 2]);
    assert_eq!(gate.api("GET", &path("stats"), NONE).await["completed"], 3);
}

#[tokio::test]
async fn every_reference_in_the_openapi_document_resolves() {
    let document = Toolgate::start().await.api("GET", "/api/openapi.json", NONE).await;
    let text = document.to_string();
    let references: Vec<_> = text.split(r##""$ref":"#"##).skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(references.contains(&"/components/schemas/RulesFile"));
    for reference in references {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
}
