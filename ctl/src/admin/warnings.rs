//! Says so when a rule that was accepted protects less than it seems to.

use crate::{
    client::Context,
    terminal::output::{note, safe},
};
use toolgate_api::{ANONYMOUS_AGENT, Agent, EVERY_AGENT, EndpointView, Mode, ModeSetting, Row, RulesFile};
use toolgate_policy::{Registered, builtin_twin, doubt_about};

/// For one file.
const MAX_DOUBTS: usize = 20;

/// A rule may come before its agent, but a mistyped id would protect nobody without a word.
pub async fn unknown_agent(cx: &Context, id: &str) {
    if [EVERY_AGENT, ANONYMOUS_AGENT].contains(&id) {
        return;
    }
    let agents = cx.client.get::<Vec<Agent>>(&cx.org_route("agents")).await;
    if agents.is_ok_and(|agents| agents.iter().all(|agent| agent.id != id)) {
        note(format!("warning: org {} has no agent {id} yet; see `toolgatectl agent list`", cx.org()));
    }
}

pub async fn pattern(cx: &Context, pattern: &str) {
    let names = async |registry| {
        let rows: Vec<Row<EndpointView>> = cx.client.get(&cx.org_route(registry)).await.unwrap_or_default();
        rows.into_iter().map(|row| row.value.name).collect()
    };
    if let Some(doubt) =
        doubt_about(pattern, &Registered { servers: names("servers").await, peers: names("peers").await })
    {
        note(safe(&format!("warning: {pattern}: {doubt}")));
    } else if let Some(twin) = builtin_twin(pattern) {
        note(format!("note: {pattern} does not cover the built-in tools; {twin} does"));
    }
}

pub fn patterns_in(file: &RulesFile) {
    let [servers, peers] = [&file.servers, &file.peers].map(|all| all.iter().map(|one| one.name.clone()).collect());
    let registered = Registered { servers, peers };
    let doubts = file.policies.iter().filter_map(|policy| Some((policy, doubt_about(&policy.tool, &registered)?)));
    for (policy, doubt) in doubts.take(MAX_DOUBTS) {
        note(safe(&format!("warning: policy {}, {}: {doubt}", policy.name, policy.tool)));
    }
}

pub async fn monitor_mode(cx: &Context) {
    if cx.client.get(&cx.org_route("mode")).await.is_ok_and(|now: ModeSetting| now.mode == Mode::Monitor) {
        note(format!("note: in monitor mode rules refuse nothing; end it with `{} mode enforce`", cx.ctl()));
    }
}
