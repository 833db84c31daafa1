//! `stats`.

use crate::{
    client::Context,
    terminal::output::{cells, count, table},
};
use anyhow::Result;
use toolgate_api::{Counts, Period, Stats, Tally};

pub async fn run(cx: &Context, period: Period) -> Result<()> {
    cx.out.show(&cx.client.get(&cx.org_route("stats").query(&period)?).await?, |stats: &Stats| {
        if stats.calls == 0 {
            return format!("No tool calls by the agents of org {} in this period.", cx.org());
        }
        [totals(stats), tallies("TOOL", &stats.tools), tallies("AGENT", &stats.agents)].join("\n\n")
    })
}

fn totals(stats: &Stats) -> String {
    let Counts { completed, failed, denied, blocked, monitored, withdrawn } = stats.counts;
    let calls = count(stats.calls, "call");
    let lines = [
        Some(format!("{calls}: {completed} completed, {failed} failed, {denied} denied, {blocked} blocked.")),
        stats
            .success_rate
            .map(|rate| format!("Success rate: {:.1}% of those that ran.", (rate * 1000.0 + 1e-9).floor() / 10.0)),
        (withdrawn > 0).then(|| format!("{} withdrawn while waiting for approval.", count(withdrawn, "call"))),
        (stats.denied_requests > 0)
            .then(|| format!("{} denied before any call was read.", count(stats.denied_requests, "request"))),
        (monitored > 0).then(|| format!("{} ran only because of monitor mode.", count(monitored, "call"))),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn tallies(title: &str, tallies: &[Tally]) -> String {
    let rows = tallies.iter().map(|Tally { name, counts }| {
        cells![name, counts.completed, counts.failed, counts.denied, counts.blocked, counts.monitored]
    });
    table([title, "COMPLETED", "FAILED", "DENIED", "BLOCKED", "MONITORED"], rows)
}
