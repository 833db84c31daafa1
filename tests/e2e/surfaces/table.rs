//! Every kind of verdict, on every surface.

use super::row::{Admin::*, Outcome::*, Row, Rule::*, call, check};
use super::*;

macro_rules! table {
    ($($name:literal on $surfaces:ident, $rules:expr => $($request:expr),+;)*) => {
        [$(Row { name: $name, surfaces: $surfaces, rules: $rules.into(), requests: vec![$($request.into()),+] }),*]
    };
}
pub(super) use table;

const MAPPABLE: &[Surface] = &[Mcp, LegacySse, WebSocket, Invoke, HttpRequest, Stdio, Model];

#[tokio::test]
async fn every_surface_gives_the_same_verdicts_and_records() {
    let free = || call("read", Runs, json!({}));
    let counted = || call("mail", Runs, json!({"rule": "few-mail"}));
    let over_quota = || call("mail", OverQuota, json!({"rule": "few-mail", "over_limit": true}));
    let denied = || call("wipe", Denied, json!({"rule": "no-wipe", "verdict": "deny"}));
    let blocked = || call("read", Blocked, json!({"rule": "hush"}));
    let asked = |outcome| call("pay", outcome, json!({"rule": "ask-pay", "verdict": "ask"}));
    let bystander = |rule| call("list", Bystander, json!({"rule": rule}));
    let would_deny = || call("wipe", Runs, json!({"rule": "no-wipe", "verdict": "deny", "monitored": true}));

    check(&table! {
        "no rule" on ALL, [] => [free()];
        "allow" on ALL, [Allow("read")] => [call("read", Runs, json!({"rule": "may-read"}))];
        "deny" on ALL, [Deny("wipe")] => [denied()];
        "ask, approved" on ALL, [Ask("pay")] => [asked(Runs).after(Approves)];
        "ask, edited" on ALL, [Ask("pay")] => [asked(Runs).after(Edits)];
        "ask, rejected" on ALL, [Ask("pay")] => [asked(Rejected).after(Rejects)];
        "quota" on ALL, [Quota("mail", 2)] => [counted()], [counted()], [over_quota()];
        "guard, over an allow" on ALL, [Allow("read")] => [blocked()];
        "guard, over an approval" on ALL, [Ask("pay")] =>
            [call("pay", Blocked, json!({"rule": "hush", "verdict": "ask"})).after(Approves)];
        "guard, before the quota" on ALL, [Quota("mail", 1)] =>
            [call("mail", Blocked, json!({"rule": "hush"}))], [counted()];
        "denied host" on DIALLING, [DenyHost] => [call("read", HostDenied, json!({"rule": "closed"}))];

        "where, deny" on ALL, [Where(&Deny("wipe"))] => [call("wipe", Runs, json!({}))], [denied()];
        "where, ask" on ALL, [Where(&Ask("pay"))] => [call("pay", Runs, json!({}))], [asked(Runs).after(Approves)];
        "where, allow" on ALL, [Deny("wipe"), Where(&Allow("wipe"))] =>
            [denied()], [call("wipe", Runs, json!({"rule": "may-wipe"}))];
        "command, deny" on MAPPABLE, [Command(&Deny("wipe"))] => [call("wipe", Runs, json!({}))], [denied()];
        "denied method" on DIALLING, [DenyMethods(&["GET", "POST"])] =>
            [call("read", HostDenied, json!({"rule": "closed"}))];
        "other method" on DIALLING, [DenyMethods(&["PUT"])] => [free()];

        "monitor, deny" on ALL, [Monitor, Deny("wipe")] => [would_deny()];
        "monitor, ask" on ALL, [Monitor, Ask("pay")] =>
            [call("pay", Runs, json!({"rule": "ask-pay", "verdict": "ask", "monitored": true}))];
        "monitor, quota" on ALL, [Monitor, Quota("mail", 1)] =>
            [counted()], [call("mail", Runs, json!({"rule": "few-mail", "over_limit": true, "monitored": true}))];
        "monitor, guard" on ALL, [Monitor, Deny("wipe")] =>
            [call("wipe", Blocked, json!({"rule": "hush", "verdict": "deny"}))];

        "batch, allowed" on BATCHING, [Quota("mail", 2)] => [counted(), free(), counted()], [over_quota()];
        "batch, edited" on BATCHING, [Ask("pay")] => [free(), asked(Runs).after(Edits), free()];
        "batch, monitor" on BATCHING, [Monitor, Deny("wipe")] => [free(), would_deny()];
        "batch, denied" on BATCHING, [Deny("wipe")] => [bystander("no-wipe"), denied(), bystander("no-wipe")];
        "batch, rejected" on BATCHING, [Ask("pay")] =>
            [bystander("ask-pay"), asked(Rejected).after(Rejects), bystander("ask-pay")];
        "batch, quota" on BATCHING, [Quota("mail", 1)] =>
            [counted()], [bystander("few-mail"), over_quota(), bystander("few-mail")];
        "batch, guard" on BATCHING, [] => [bystander("hush"), blocked(), bystander("hush")];
    })
    .await;
}
