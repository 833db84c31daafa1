//! The log's level, and what the debug level tells and keeps to itself.

use crate::proxy::call;
use crate::surfaces::{A2a, A2aRest, A2aSend, ALL, DIALLING, HttpRequest, Invoke, Scene, Told, daemon, for_each};
use base64::{Engine, prelude::BASE64_STANDARD};
use toolgate_tests::*;

const DEBUG: &str = "log.level = 'debug'";

fn debug_lines(gate: &Toolgate) -> String {
    gate.log().lines().filter(|line| line.starts_with("toolgated: debug:")).collect::<Vec<_>>().join("\n")
}

/// Makes a call, and says whether that gave debug lines.
async fn logs_a_call(gate: &Toolgate) -> bool {
    let (origin, calls) = (Origin::mcp().await, gate.audit("kind=call").await.len());
    let before = debug_lines(gate);
    gate.client().post(&origin.url("/mcp"), call("read")).await.expect(200, "ran read");
    gate.records("kind=call", calls + 1).await;
    debug_lines(gate) != before
}

#[tokio::test]
async fn debug_lines_are_off_until_a_reload_turns_them_on() {
    let gate = Toolgate::start().await;
    assert!(!logs_a_call(&gate).await && debug_lines(&gate).is_empty());
    gate.reload(DEBUG).await;
    assert!(logs_a_call(&gate).await);
    gate.reload("").await;
    assert!(!logs_a_call(&gate).await);
}

#[tokio::test]
async fn the_variable_overrides_the_config_also_after_a_reload() {
    for (variable, config, expected) in [("debug", "log.level = 'error'", true), ("info", DEBUG, false)] {
        let mut gate = Toolgate::prepare(config);
        gate.launch_under(&["env", &format!("TOOLGATE_LOG={variable}")]).await;
        assert_eq!(logs_a_call(&gate).await, expected, "{variable}");
        gate.reload(config).await;
        assert_eq!(logs_a_call(&gate).await, expected, "{variable}, reloaded");
    }
}

#[tokio::test]
async fn a_higher_level_leaves_out_the_lower_and_an_unknown_one_is_refused() {
    for (level, has_info) in [("error", false), ("warn", false), ("info", true)] {
        let mut gate = Toolgate::with(&format!("log.level = '{level}'")).await;
        gate.stop().await;
        assert_eq!(gate.log().contains("stopping"), has_info, "{level}");
    }
    Toolgate::prepare("log.level = 'loud'").run_to_exit().await.fails(1, "log.level");
}

#[tokio::test]
async fn debug_lines_name_the_agent_the_host_the_rule_and_the_address() {
    let gate = daemon(DEBUG).await;
    for_each(ALL, async |surface| {
        let own = |what: &str| format!("{what}-{surface:?}-1").to_lowercase();
        let scene = Scene::new(&gate, surface).await.as_new_agent(&own("agent")).await;
        scene.apply(&[scene.policy(&own("allow"), "allow", "read")]).await;
        assert_eq!(scene.call("read", "a").await, Told::Ran);
        scene.apply(&[scene.policy(&own("deny"), "deny", "read")]).await;
        scene.call("read", "b").await.assert_refused("denied");
        let mut expected = vec![own("agent"), own("allow"), own("deny")];
        if DIALLING.contains(&surface) {
            scene.api("POST", "host-rules", json!({"name": own("host"), "action": "deny", "host": "*"})).await;
            scene.call("list", "c").await.assert_refused("denied");
            expected.extend(["localhost".into(), format!("127.0.0.1:{}", scene.server.origin.port)]);
            // A send has no tool, so the policy denies this one too, and either rule may decide.
            expected.extend((surface != A2aSend).then(|| own("host")));
        }
        let what = format!("debug lines with {expected:?}");
        until(&what, async || expected.iter().all(|word| debug_lines(&gate).contains(word))).await;
    })
    .await;
}

#[tokio::test]
async fn no_token_header_query_credential_or_argument_is_logged() {
    let mut gate = daemon(DEBUG).await;
    let tokens = std::cell::RefCell::new(Vec::new());
    for_each(ALL, async |surface| {
        let scene = Scene::new(&gate, surface).await;
        let registry = if matches!(surface, A2a | A2aRest | A2aSend) { "peers" } else { "servers" };
        let entry = json!({"name": "notes", "url": scene.url(), "credential": {"secret": "private-credential"}});
        scene.api("POST", registry, entry).await;
        let client = match surface {
            // There the header holds the agent's token.
            Invoke | HttpRequest | A2aSend => scene.client.clone(),
            _ => scene.client.clone().with_header("authorization", "Bearer private-header"),
        };
        let path = if surface == A2aRest { "/rpc" } else { "/rpc?key=private-query" };
        let scene = Scene { client, path, ..scene };

        assert_eq!(scene.call("read", "private-argument").await, Told::Ran);
        scene.call("read", "secret-private-match").await.assert_refused("private-match");
        scene.api("POST", "tool-policies", scene.policy("rule", "ask", "read")).await;
        let edit = json!({"arguments": crate::surfaces::arguments("private-edit")});
        assert_eq!(scene.answered("read", "private-asked", "approve", edit).await, Told::Ran);
        scene.api("PATCH", "tool-policies/rule", json!({"action": "deny"})).await;
        scene.call("read", "private-denied").await.assert_refused("denied");
        tokens.borrow_mut().extend([BASE64_STANDARD.encode(format!("agent:{}", scene.token)), scene.token]);
    })
    .await;

    // What goes wrong is logged in other words than what goes well.
    let (client, closed) = (gate.agent("coder").await, Origin::start(Transport::Plain, Origin::answer_mcp).await);
    let url = closed.url("/mcp?key=private-query");
    gate.client().with_token("private-wrong-token").post(&url, call("read")).await.expect(407, "");
    client.post(&url, call("read").replace("{}", r#"{"private-key":1,"private-key":2}"#)).await.expect(400, "");
    let redirect = |seen: &Seen| {
        let location = format!("{}&next=private-location", seen.path);
        http::Response::builder().status(302).header("location", location).body(full("")).unwrap()
    };
    let hops = Origin::start(Transport::Tls, redirect).await;
    let fetch = json!({"server": "yabanin", "tool": "web_fetch", "params": {"url": hops.url("/?key=private-query")}});
    client.post("/api/mcp/invoke", fetch.to_string()).await.expect(502, "redirects");
    client.get(&url.replace("http:", "https:")).await.expect(502, "");

    gate.stop().await;
    assert!(!debug_lines(&gate).is_empty());
    let secrets = [tokens.into_inner(), vec!["private-".into()]].concat();
    for line in gate.log().lines() {
        assert!(secrets.iter().all(|secret| !line.contains(secret)), "a secret in: {line}");
    }
}
