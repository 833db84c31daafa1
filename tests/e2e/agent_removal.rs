//! What the daemon remembers of an agent ends with it. A new agent of the same name starts afresh.

use crate::proxy::assert_fields;
use crate::surfaces::{ALL, Invoke, Mcp, Model, Scene, Stdio, Surface, Told, daemon, for_each};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use toolgate_tests::*;

#[derive(Clone, Copy, Debug)]
enum Removed {
    Agent,
    Org,
}

/// Runs a test for each way to remove an agent, on each of these surfaces.
async fn for_each_removal(surfaces: &[Surface], test: impl AsyncFn(Scene<'_>, Removed)) {
    let gate = daemon("").await;
    let cases: Vec<_> = surfaces.iter().flat_map(|&on| [(on, Removed::Agent), (on, Removed::Org)]).collect();
    for_each(&cases, async |(surface, removed)| test(Scene::new(&gate, surface).await, removed).await).await;
}

/// Removes the agent, and adds one of the same name under the same rules.
async fn replace<'a>(scene: &Scene<'a>, removed: Removed) -> Scene<'a> {
    match removed {
        Removed::Agent => drop(scene.api("DELETE", "agents/coder", Value::Null).await),
        Removed::Org => {
            let rules = scene.api("GET", "rules", Value::Null).await;
            scene.gate.api("DELETE", &format!("/api/organizations/{}?force=true", scene.org), Value::Null).await;
            scene.gate.api("POST", "/api/organizations", json!({"name": scene.org})).await;
            scene.api("PUT", "rules", rules).await;
        }
    }
    scene.as_new_agent("coder").await
}

#[tokio::test]
async fn a_standing_approval_ends() {
    for_each_removal(ALL, async |old, removed| {
        old.apply(&[old.policy("careful", "ask", "pay")]).await;
        assert_eq!(old.answered("pay", "first", "approve", json!({"for_seconds": 3600})).await, Told::Ran);
        let new = replace(&old, removed).await;
        new.answered("pay", "second", "reject", json!({})).await.assert_refused("rejected");
        assert_eq!(new.api("GET", "standing-approvals", Value::Null).await, json!([]));
    })
    .await;
}

#[tokio::test]
async fn a_quota_starts_afresh() {
    for_each_removal(ALL, async |old, removed| {
        old.apply(&[old.quota("few", "mail", "1/hour")]).await;
        assert_eq!(old.call("mail", "first").await, Told::Ran);
        let new = replace(&old, removed).await;
        assert_eq!(new.call("mail", "second").await, Told::Ran);
        new.call("mail", "third").await.assert_refused("over the limit");
    })
    .await;
}

#[tokio::test]
async fn an_approval_in_a_models_answer_is_not_inherited() {
    for_each_removal(&[Mcp, Invoke, Stdio], async |old, removed| {
        old.apply(&[old.policy("careful", "ask", "pay")]).await;
        assert_eq!(old.on(Model).answered("pay", "all", "approve", json!({})).await, Told::Ran);
        replace(&old, removed).await.answered("pay", "all", "reject", json!({})).await.assert_refused("rejected");
    })
    .await;
}

#[tokio::test]
async fn an_mcp_session_is_not_inherited() {
    for_each_removal(&[Invoke], async |old, removed| {
        let made = AtomicUsize::new(0);
        let server = Origin::start(Transport::Tls, move |seen| {
            let mut response = Origin::answer_mcp(seen);
            if seen.json()["method"] == "initialize" {
                response.headers_mut().insert("mcp-session-id", made.fetch_add(1, SeqCst).into());
            }
            response
        });
        let server = server.await;
        old.api("POST", "servers", json!({"name": "notes", "url": server.url("/mcp")})).await;
        let session_of = async |scene: &Scene<'_>| {
            scene.client.post("/api/mcp/invoke", r#"{"server":"notes","tool":"read"}"#).await.expect(200, "ran read");
            let call = server.seen().into_iter().rfind(|seen| seen.json()["method"] == "tools/call").unwrap();
            call.headers["mcp-session-id"].clone()
        };
        assert_eq!([session_of(&old).await, session_of(&old).await], ["0", "0"]);
        assert_eq!(session_of(&replace(&old, removed).await).await, "1");
    })
    .await;
}

#[tokio::test]
async fn the_output_that_is_owed_for_a_refused_call_is_not_inherited() {
    for_each_removal(&[Model], async |old, removed| {
        let call = json!({"type": "function_call", "id": "f", "call_id": "owed-1", "name": "wipe", "arguments": "{}"});
        let model = Origin::fixed("application/json", json!({"id": "turn-1", "output": [call]}).to_string()).await;
        old.apply(&[json!({"name": "no-wipe", "action": "deny", "tool": "wipe"})]).await;
        let gets_the_output = async |scene: &Scene<'_>| {
            let request = json!({"model": "m", "previous_response_id": "turn-1", "input": []});
            scene.client.post(&model.url("/v1/responses"), request.to_string()).await.expect(200, "no-wipe");
            model.seen().pop().unwrap().json()["input"][0]["call_id"] == "owed-1"
        };
        assert_eq!([gets_the_output(&old).await, gets_the_output(&old).await], [false, true]);
        assert!(!gets_the_output(&replace(&old, removed).await).await, "the new agent's request got the output");
    })
    .await;
}

#[tokio::test]
async fn an_open_stdio_call_ends_and_is_not_the_new_agents_to_report() {
    for_each_removal(&[Stdio], async |old, removed| {
        let allowed = old.client.post("/api/calls", r#"{"server":"notes","tool":"read"}"#).await.json();
        let new = replace(&old, removed).await;
        let route = format!("/api/calls/{}/outcome", allowed["id"].as_str().unwrap());
        new.client.post(&route, r#"{"status":"completed"}"#).await.expect(404, "no open call");
        assert_fields(&new.call_records(1).await[0], json!({"status": "failed"}));
    })
    .await;
}

#[tokio::test]
async fn a_waiting_call_ends() {
    for_each_removal(ALL, async |old, removed| {
        old.apply(&[old.policy("careful", "ask", "pay")]).await;
        let remove = async |approval| {
            let new = replace(&old, removed).await;
            until("the wait to end", async || new.api("GET", "approvals", Value::Null).await == json!([])).await;
            new.answer(&approval, "approve", json!({"for_seconds": 3600})).await.expect(404, "");
        };
        assert_ne!(old.asked(old.call("pay", "all"), remove).await, Told::Ran);
        assert_ne!(old.call_records(1).await[0]["status"], "completed");
        assert_eq!(old.ran(), [""; 0]);
    })
    .await;
}

#[tokio::test]
async fn an_agent_that_stays_keeps_its_quota_and_until_it_is_frozen_its_standing_approval() {
    let gate = daemon("").await;
    let scene = Scene::new(&gate, Mcp).await;
    scene.apply(&[scene.quota("few", "mail", "1/hour"), scene.policy("careful", "ask", "pay")]).await;
    assert_eq!(scene.call("mail", "first").await, Told::Ran);
    assert_eq!(scene.answered("pay", "first", "approve", json!({"for_seconds": 3600})).await, Told::Ran);

    scene.as_new_agent("other").await.api("DELETE", "agents/other", Value::Null).await;
    replace(&Scene::new(&gate, Mcp).await, Removed::Org).await;
    assert_eq!(scene.unasked(scene.call("pay", "second")).await, Told::Ran);
    scene.api("POST", "agents/coder/freeze", Value::Null).await;
    scene.api("POST", "agents/coder/thaw", Value::Null).await;
    let rotated = scene.api("POST", "agents/coder/rotate", Value::Null).await;
    let scene = Scene { client: gate.client().with_token(rotated["token"].as_str().unwrap()), ..scene };
    scene.call("mail", "second").await.assert_refused("over the limit");
    assert_eq!(scene.answered("pay", "third", "approve", json!({})).await, Told::Ran);
}
