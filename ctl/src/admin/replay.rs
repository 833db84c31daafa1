//! `replay`.

use crate::{
    client::Context,
    files::RulesDraft,
    terminal::output::{cells, count, or_dash, table},
};
use anyhow::{Context as _, Result, bail};
use http::{HeaderMap, Method};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::path::Path;
use toolgate_api::{Period, ReplayLine, ReplayReport};

pub async fn run(cx: &Context, file: &Path, period: Period) -> Result<()> {
    let draft = RulesDraft::read(file)?;
    draft.compile()?;
    let route = cx.org_route("rules/replay").query(&period)?;
    let answer = cx.client.send(Method::POST, &route, HeaderMap::new(), &draft.rules).await;
    let report = await_report(answer.map_err(|error| draft.source.locate(error))?.into_body()).await?;
    cx.out.show(&report, describe)
}

async fn await_report(mut body: Incoming) -> Result<ReplayReport> {
    // Drawn only when standard error is a terminal.
    let style = ProgressStyle::with_template("Replaying {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let mut line = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame.context("the daemon went away during the replay")?.into_data().unwrap_or_default();
        for piece in data.split_inclusive(|&byte| byte == b'\n') {
            line.extend_from_slice(piece);
            if !line.ends_with(b"\n") {
                continue;
            }
            match serde_json::from_slice(&std::mem::take(&mut line))? {
                ReplayLine::Progress { done, total } => {
                    bar.set_length(total);
                    bar.set_position(done);
                }
                ReplayLine::Report(report) => return Ok(report),
                ReplayLine::Error(message) => bail!(message),
            }
        }
    }
    bail!("the replay ended with no report")
}

fn describe(report: &ReplayReport) -> String {
    let ReplayReport { calls, unchanged, changed, unjudged, changes, truncated } = report;
    let totals = format!(
        "{} replayed: {changed} would change, {unchanged} would not, and {unjudged} could not be judged.",
        count(*calls, "call")
    );
    if changes.is_empty() {
        return totals;
    }
    let rows = changes.iter().map(|change| {
        cells![change.count, change.agent, change.tool, change.before, change.after, or_dash(change.rule.as_ref())]
    });
    let cut = if *truncated { "\nThe list is cut short; the totals are whole." } else { "" };
    format!("{}{cut}\n\n{totals}", table(["CALLS", "AGENT", "TOOL", "WAS", "WOULD BE", "RULE"], rows))
}
