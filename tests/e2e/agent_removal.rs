//! What the daemon remembers of an agent ends with it. A new agent of the same name starts afresh.

use crate::surfaces::{ALL, Mcp, Scene, Surface, Told, daemon, for_each};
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
async fn an_agent_that_stays_keeps_its_quota_and_its_standing_approval() {
    let gate = daemon("").await;
    let scene = Scene::new(&gate, Mcp).await;
    scene.apply(&[scene.quota("few", "mail", "1/hour"), scene.policy("careful", "ask", "pay")]).await;
    assert_eq!(scene.call("mail", "first").await, Told::Ran);
    assert_eq!(scene.answered("pay", "first", "approve", json!({"for_seconds": 3600})).await, Told::Ran);

    scene.as_new_agent("other").await.api("DELETE", "agents/other", Value::Null).await;
    replace(&Scene::new(&gate, Mcp).await, Removed::Org).await;
    scene.api("POST", "agents/coder/freeze", Value::Null).await;
    scene.api("POST", "agents/coder/thaw", Value::Null).await;
    let rotated = scene.api("POST", "agents/coder/rotate", Value::Null).await;
    let scene = Scene { client: gate.client().with_token(rotated["token"].as_str().unwrap()), ..scene };
    scene.call("mail", "second").await.assert_refused("over the limit");
    assert_eq!(scene.unasked(scene.call("pay", "second")).await, Told::Ran);
}
