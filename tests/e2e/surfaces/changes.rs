//! Rules that change while a call is on its way. One version decides all of it, and after a wait the newest does.

use super::*;

/// Makes a call that waits, changes the rules, and approves it. It must not run. Returns its record.
async fn approve_after(scene: &Scene<'_>, change: impl Future<Output = ()>, words: &str) -> Value {
    let admin = async |approval| {
        change.await;
        // The change may have ended the wait already.
        let reply = scene.answer(&approval, "approve", json!({})).await;
        assert!([200, 404].contains(&reply.status), "{reply:?}");
    };
    scene.asked(scene.call("wipe", "all"), admin).await.assert_refused(words);
    assert_eq!(scene.ran(), [""; 0]);
    scene.call_records(1).await.remove(0)
}

#[tokio::test]
async fn an_approval_does_not_outlast_a_deny_of_the_tool() {
    let gate = daemon("").await;
    for_each(ALL, async |surface| {
        let scene = Scene::new(&gate, surface).await;
        scene.apply(&[scene.policy("careful", "ask", "wipe")]).await;
        let record = approve_after(&scene, scene.apply(&[scene.policy("no", "deny", "wipe")]), "policy 'no'").await;
        assert_fields(&record, json!({"status": "denied", "rule": "no", "verdict": "deny"}));
    })
    .await;
}
