//! Judges recorded calls again, under a draft.

use crate::{Host, HostPort, Rulebook};
use std::{cmp::Reverse, collections::BTreeMap};
use toolgate_api::{
    Action, CallStatus, Event, HostAction, Label, RecordKind, ReplayReport, VerdictChange, standing_run,
};

const MAX_LISTED: usize = 1000;
const MAX_LABELLED_RUNS: usize = 100_000;

pub struct Replay<'a> {
    draft: &'a Rulebook,
    report: ReplayReport,
    counts: BTreeMap<Change, u64>,
    /// What the draft would have given each run. Old records have no run, so theirs is their agent's standing one.
    labels: BTreeMap<String, Vec<Label>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Change {
    agent: String,
    tool: String,
    before: Action,
    after: Action,
    rule: Option<String>,
}

impl<'a> Replay<'a> {
    pub fn new(draft: &'a Rulebook) -> Self {
        Self { draft, report: ReplayReport::default(), counts: BTreeMap::new(), labels: BTreeMap::new() }
    }

    pub fn add(&mut self, event: &Event) {
        if event.kind == RecordKind::Gap {
            return self.skip(event.lost.unwrap_or(1));
        }
        if event.operation.as_deref() == Some("run.clear") {
            event.changes.iter().for_each(|cleared| drop(self.labels.remove(&cleared.name)));
        }
        if event.kind != RecordKind::Call {
            return;
        }
        let Some(change) = self.judge(event) else { return self.skip(1) };
        self.report.calls += 1;
        if change.before == change.after {
            self.report.unchanged += 1;
            return;
        }
        self.report.changed += 1;
        if self.counts.len() < MAX_LISTED || self.counts.contains_key(&change) {
            *self.counts.entry(change).or_default() += 1;
        } else {
            self.report.truncated = true;
        }
    }

    /// A line of the trail that may have been a call.
    pub fn unreadable(&mut self) {
        self.skip(1);
    }

    fn skip(&mut self, calls: u64) {
        self.report.calls = self.report.calls.saturating_add(calls);
        self.report.unjudged = self.report.unjudged.saturating_add(calls);
    }

    fn judge(&mut self, event: &Event) -> Option<Change> {
        // With no names, the call was refused before any rule saw it, so there is no verdict to compare with.
        let (agent, callee) = (event.agent.as_ref()?, event.callee.as_ref().filter(|_| !event.names.is_empty())?);
        let host = event.host.as_deref().and_then(|host| Host::parse(host).ok());
        let target = host.zip(event.port).map(|(host, port)| HostPort { host, port });
        let callee = self.draft.renamed(callee, target.as_ref().zip(event.path.as_deref()));

        let run = event.run.clone().unwrap_or_else(|| standing_run(agent));
        let labels = self.labels.get(&run).map_or(&[][..], Vec::as_slice);
        // A call that was denied after the tool rules allowed it may have met the same host rule already.
        let reached_host = event.status != Some(CallStatus::Denied) || event.verdict.is_some();
        let host_rule = match target.filter(|_| reached_host) {
            Some(target) => self.draft.rejudge_host(event, &target, labels)?,
            None => None,
        };
        let (after, rule) = match host_rule.filter(|rule| rule.action == HostAction::Deny) {
            Some(rule) => (Action::Deny, Some(rule.name.clone())),
            None => self
                .draft
                .rejudge(event, &callee, labels)
                .map(|(action, rule)| (action, rule.map(|rule| rule.name.clone())))?,
        };
        let mut marks = if after == Action::Deny { Vec::new() } else { self.draft.remark(event, &callee, labels) };
        marks.retain(|mark| labels.iter().all(|label| label.name != *mark));
        if !marks.is_empty() && self.labels.len() < MAX_LABELLED_RUNS {
            self.labels.entry(run).or_default().extend(marks.iter().map(|name| Label::supposed(name)));
        }
        let before = event.verdict.unwrap_or(Action::Allow);
        Some(Change { agent: agent.clone(), tool: event.tool.clone()?, before, after, rule })
    }

    /// The commonest change comes first.
    pub fn finish(self) -> ReplayReport {
        let listed = |(Change { agent, tool, before, after, rule }, count)| VerdictChange {
            agent,
            tool,
            before,
            after,
            rule,
            count,
        };
        let mut changes: Vec<_> = self.counts.into_iter().map(listed).collect();
        changes.sort_by_key(|change| Reverse(change.count));
        ReplayReport { changes, ..self.report }
    }
}
