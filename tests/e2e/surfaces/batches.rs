//! A request is decided whole: one that is refused costs no quota, and troubles no admin.

use super::row::{Admin::*, Outcome::*, Row, Rule::*, call, check};
use super::table::table;
use super::*;

#[tokio::test]
async fn a_refused_batch_spends_no_quota() {
    let mail = || call("mail", Runs, json!({"rule": "few-mail"}));
    let unsent = |rule| call("mail", Bystander, json!({"rule": rule}));
    let denied = call("drop", Denied, json!({"rule": "no-drop", "verdict": "deny"}));
    let rejected = call("pay", Rejected, json!({"rule": "ask-pay", "verdict": "ask"})).after(Rejects);
    let over_quota = call("post", OverQuota, json!({"rule": "few-post", "over_limit": true}));

    check(&table! {
        "a denied call" on BATCHING, [Quota("mail", 2), Deny("drop")] =>
            [unsent("no-drop"), unsent("no-drop"), denied], [mail(), mail()];
        "a rejected call" on BATCHING, [Quota("mail", 1), Ask("pay")] => [unsent("ask-pay"), rejected], [mail()];
        "a blocked call" on BATCHING, [Quota("mail", 1)] =>
            [unsent("hush"), call("read", Blocked, json!({"rule": "hush"}))], [mail()];
        "a call over another quota" on BATCHING, [Quota("mail", 1), Quota("post", 1)] =>
            [call("post", Runs, json!({"rule": "few-post"}))], [unsent("few-post"), over_quota], [mail()];
    })
    .await;
}

#[tokio::test]
async fn a_batch_that_is_larger_than_its_quota_spends_none_of_it() {
    let gate = daemon("").await;
    for_each(BATCHING, async |surface| {
        let scene = Scene::new(&gate, surface).await;
        scene.apply(&[scene.quota("few", "mail", "2/hour")]).await;
        scene.batch(&[("mail", "too many"); 3]).await.iter().for_each(|told| told.assert_refused(""));
        assert_eq!(scene.batch(&[("mail", "fits"); 2]).await, [Told::Ran, Told::Ran]);
        assert_eq!(scene.ran(), ["fits"; 2]);
    })
    .await;
}

#[tokio::test]
async fn a_call_to_a_denied_host_spends_no_quota_and_is_not_asked_about() {
    let gate = daemon("").await;
    for_each(DIALLING, async |surface| {
        let scene = Scene::new(&gate, surface).await;
        let quota = [scene.quota("few", "mail", "1/hour")];
        scene.apply(&quota).await;
        scene.deny_host().await;
        scene.call("mail", "first").await.assert_refused("host rule 'closed'");
        scene.apply(&quota).await;
        assert_eq!(scene.call("mail", "second").await, Told::Ran);

        scene.apply(&[scene.policy("careful", "ask", "mail")]).await;
        scene.deny_host().await;
        scene.unasked(scene.call("mail", "third")).await.assert_refused("host rule 'closed'");
    })
    .await;
}

#[tokio::test]
async fn a_batch_with_a_denied_call_is_refused_before_any_admin_is_asked() {
    // An approval that is listed only for a moment is announced all the same.
    let hook = Origin::fixed("text/plain", "").await;
    let gate = daemon(&format!("approvals.webhook = '{}'", hook.url("/"))).await;
    for_each(BATCHING, async |surface| {
        let scene = Scene::new(&gate, surface).await;
        let ask = |name, tool| scene.policy(name, "ask", tool);
        scene.apply(&[ask("careful", "pay"), ask("last", "end"), scene.policy("no-drop", "deny", "drop")]).await;
        for batch in [[("pay", "a"), ("drop", "b")], [("drop", "c"), ("pay", "d")]] {
            scene.unasked(scene.batch(&batch)).await.iter().for_each(|told| told.assert_refused(""));
        }
        assert_eq!(scene.ran(), [""; 0]);
        for record in scene.call_records(4).await {
            assert_fields(&record, json!({"status": "denied", "rule": "no-drop", "actor": null}));
        }

        scene.answered("end", "e", "reject", json!({})).await;
        let announced = || -> Vec<_> {
            let all = hook.seen().into_iter().map(|seen| seen.json());
            all.filter(|event| event["org"] == scene.org).map(|event| event["rule"].clone()).collect()
        };
        until("the last announcement", async || announced().contains(&"last".into())).await;
        assert_eq!(announced(), ["last"]);
    })
    .await;
}
