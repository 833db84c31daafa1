//! Rules as a file, and their history: `export`, `suggest`, `check`, `diff`, `apply`, `history` and `rollback`.

use super::{changes, warnings};
use crate::{
    client::Context,
    files::{RulesDraft, rules_yaml},
    terminal::output::{self, cells, count, time},
};
use anyhow::{Context as _, Result};
use serde_json::json;
use std::{path::Path, process::ExitCode};
use toolgate_api::{Applied, Difference, Period, Revision, RulesFile};

pub async fn export(cx: &Context) -> Result<()> {
    let rules: RulesFile = cx.client.get(&cx.org_route("rules")).await?;
    let yaml = rules_yaml(&format!("Toolgate rules of org {}.", cx.org()), &rules)?;
    cx.out.show(&rules, |_| yaml)
}

pub async fn suggest(cx: &Context, period: Period) -> Result<()> {
    let rules: RulesFile = cx.client.get(&cx.org_route("rules/suggest").query(&period)?).await?;
    let title = format!("A draft for org {}: what each agent used, and deny for the rest. Read it first.", cx.org());
    let yaml = rules_yaml(&title, &rules)?;
    if rules.policies.iter().all(|policy| policy.action == toolgate_api::Action::Deny) {
        output::note("warning: no tool call ran in this period, so the draft allows none");
    }
    cx.out.show(&rules, |_| yaml)
}

pub fn check(cx: &Context, file: &Path) -> Result<ExitCode> {
    let (rulebook, rules) = match RulesDraft::read(file).and_then(|draft| Ok((draft.check()?, draft.rules))) {
        Ok(checked) => checked,
        Err(error) if cx.out.json => {
            let problems = format!("{error:#}");
            cx.out
                .show(&json!({ "ok": false, "problems": problems.lines().collect::<Vec<_>>() }), |_| String::new())?;
            return Ok(ExitCode::FAILURE);
        }
        Err(error) => return Err(error),
    };
    warnings::show(&rulebook.warnings_in(&rules, |_, _| true));
    cx.out.show(&json!({ "ok": true, "problems": [] }), |_| {
        format!(
            "Valid: {}, {}, {} and {}; {} met.",
            count(rules.policies.len(), "tool rule"),
            count(rules.hosts.len(), "host rule"),
            count(rules.servers.len(), "server"),
            count(rules.peers.len(), "peer"),
            count(rules.expect.len(), "expectation"),
        )
    })?;
    Ok(ExitCode::SUCCESS)
}

pub async fn diff(cx: &Context, file: &Path) -> Result<()> {
    let draft = RulesDraft::read(file)?;
    let planned = plan(cx, &draft).await?;
    if let Err(refusal) = draft.refuse_unstated_removals(&planned.changes) {
        output::note(format!("warning: apply would refuse this: {refusal}"));
    }
    cx.out.show(&planned, |planned| describe(planned, "Nothing is applied yet."))
}

pub async fn apply(cx: &Context, file: &Path) -> Result<()> {
    let draft = RulesDraft::read(file)?;
    draft.refuse_unstated_removals(&plan(cx, &draft).await?.changes)?;
    let applied = cx.client.put(&cx.org_route("rules"), &draft.rules).await;
    let applied: Applied = applied.map_err(|error| draft.source.locate(error))?;
    cx.out.show(&applied, |applied| describe(applied, &format!("Applied as revision {}.", applied.revision)))?;
    warnings::monitor_mode(cx).await;
    Ok(())
}

async fn plan(cx: &Context, draft: &RulesDraft) -> Result<Applied> {
    // A file with no tools leaves the org's, and only the daemon knows what those make of a call's arguments.
    let needs_tools = draft.rules.tools.is_none() && draft.rules.expect.iter().any(|it| it.arguments.is_some());
    if needs_tools { draft.compile() } else { draft.check() }?;
    let planned = cx.client.post(&cx.org_route("rules/diff"), &draft.rules).await;
    let planned: Applied = planned.map_err(|error| draft.source.locate(error))?;
    warnings::show(&planned.warnings);
    Ok(planned)
}

pub async fn history(cx: &Context, revision: Option<u64>) -> Result<()> {
    let history: Vec<Revision> = cx.client.get(&cx.org_route("history")).await?;
    let Some(wanted) = revision else {
        let empty = format!("The rules of org {} have not been changed yet.", cx.org());
        return cx.out.list(&history, &empty, ["REV", "TIME", "WHO", "CHANGE"], |entry| {
            cells![entry.revision, time(entry.time), entry.actor, changes::summary(&entry.operation, &entry.changes)]
        });
    };
    let entry = history.iter().find(|entry| entry.revision == wanted);
    let entry = entry.with_context(|| format!("no revision {wanted}; see `{} history`", cx.ctl()))?;
    cx.out.show(entry, |Revision { time: at, actor, operation, changes, .. }| {
        format!("Revision {wanted}: {operation} by {actor} at {}\n\n{}", time(*at), changes::listing(changes))
    })
}

pub async fn rollback(cx: &Context, revision: u64) -> Result<()> {
    let route = cx.org_route("history").join(&revision.to_string()).join_fixed("rollback");
    let applied: Applied = cx.client.post(&route, &()).await?;
    cx.out.show(&applied, |applied| {
        describe(applied, &format!("Revision {} has the rules of revision {revision}.", applied.revision))
    })?;
    for Difference { kind, name, before, .. } in &applied.changes {
        if before.is_none() && ["server", "peer"].contains(&kind.as_str()) {
            output::note(format!(
                "note: history keeps no credentials. If {name} needs one: `{} {kind} set {name} --credential-file FILE`",
                cx.ctl()
            ));
        }
    }
    Ok(())
}

fn describe(applied: &Applied, outcome: &str) -> String {
    if applied.changes.is_empty() {
        return "No changes: these rules are already in force.".into();
    }
    format!("{} {outcome}", changes::listing(&applied.changes))
}
