//! Drafts least-privilege rules: what each agent used, and deny for the rest.

use crate::conditions::{Glob, MAX_CONDITIONS};
use crate::validate::{MAX_NAME, PRIORITIES, is_name_char};
use crate::{Rulebook, check_policy, model_call};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use toolgate_api::{
    Action, CallStatus, Callee, Conditions, Event, LocalKind, Policy, RecordKind, RecordedPart, RulesFile,
};

/// Agents choose tool names, commands and paths. What they used beyond this many stays denied, which a replay shows.
const MAX_USED: usize = 20_000;
/// Of the drafted rules with conditions. It is the last, so that they undo no rule of an admin's.
const DRAFT_PRIORITY: i64 = *PRIORITIES.end();

pub struct Suggestion<'a> {
    current: &'a Rulebook,
    file: RulesFile,
    /// By agent and pattern. The names are given at the end.
    used: BTreeMap<(String, String), Policy>,
    /// The commands, paths or hosts, by agent and kind.
    listed: BTreeMap<(String, LocalKind), BTreeSet<String>>,
    count: usize,
}

impl<'a> Suggestion<'a> {
    /// `current` is `file`, compiled.
    pub fn new(current: &'a Rulebook, file: RulesFile) -> Self {
        Self { current, file, used: BTreeMap::new(), listed: BTreeMap::new(), count: 0 }
    }

    pub fn add(&mut self, event: &Event) {
        let ran =
            event.kind == RecordKind::Call && matches!(event.status, Some(CallStatus::Completed | CallStatus::Failed));
        let (true, Some(agent), Some(callee)) = (ran, &event.agent, &event.callee) else { return };
        if event.parts.is_empty() {
            // An admin's allow with conditions stays, and is not widened to the whole tool.
            let by_condition = self.current.rule_on_parts(event, callee, &[], &[], false).and_then(|(_, rule)| rule);
            let ruling = self.current.rule_on(agent, callee, event.hints.unwrap_or_default());
            let rule = by_condition.filter(|rule| stays(rule) && event.rule.as_ref() == Some(&rule.name));
            return self.add_tool(agent, callee, rule.or(ruling.rule));
        }
        for part in event.parts.iter().filter(|part| !part.operand) {
            let Some((_, rule)) = self.current.rule_on_parts(event, callee, std::slice::from_ref(part), &[], false)
            else {
                continue;
            };
            let scripted = part.tool.clone().map(|tool| model_call(tool, None, &Value::Null));
            let callee = scripted.as_ref().unwrap_or(callee);
            let kind = LocalKind::named(&part.name);
            match (kind.zip(entry_for(part, event)), rule) {
                (_, Some(rule)) if stays(rule) => {}
                // An ask or a limit is carried over to the tool as a whole.
                (_, Some(rule)) if rule.action == Action::Ask || rule.limit.is_some() => {
                    self.add_tool(agent, callee, Some(rule));
                }
                (Some((kind, entry)), _) => self.add_entry(agent, kind, entry),
                // A web search, or another tool that a script calls.
                _ if !part.more && kind != Some(LocalKind::Shell) => self.add_tool(agent, callee, rule),
                _ => {}
            }
        }
    }

    fn add_tool(&mut self, agent: &str, callee: &Callee, rule: Option<&Policy>) {
        // That a call ran in monitor mode is no reason to undo a rule that an admin aimed at it.
        if rule.is_some_and(stays) || self.count == MAX_USED {
            return;
        }
        let Some(pattern) = self.current.narrowest_pattern(callee) else { return };
        let action = rule.map(|rule| rule.action).filter(|action| *action == Action::Ask).unwrap_or(Action::Allow);
        let limit = rule.and_then(|rule| rule.limit.clone());
        let policy = Policy { subject: agent.into(), limit, ..Policy::new("drafted", action, &pattern) };
        if check_policy(&policy).is_ok() {
            let name = format!("{agent}.{pattern}");
            self.count += usize::from(self.used.insert((agent.into(), pattern), Policy { name, ..policy }).is_none());
        }
    }

    fn add_entry(&mut self, agent: &str, kind: LocalKind, entry: String) {
        let known = self.listed.entry((agent.into(), kind)).or_default();
        let is_new = self.count < MAX_USED && !known.contains(&entry);
        if is_new && check_policy(&allow_list("drafted", kind, vec![entry.clone()])).is_ok() {
            self.count += usize::from(known.insert(entry));
        }
    }

    /// Host rules, registries and tool mappings stay as they are.
    pub fn finish(mut self) -> RulesFile {
        self.file.policies.retain(stays);
        let mut taken: HashSet<_> = self.file.policies.iter().map(|policy| policy.name.clone()).collect();
        let lists = self.listed.into_iter().flat_map(|((agent, kind), entries)| {
            // All of a rule's comparisons must hold, so each host has a rule.
            let size = if kind == LocalKind::Fetch { 1 } else { MAX_CONDITIONS };
            let entries: Vec<_> = entries.into_iter().collect();
            entries.chunks(size).map(|some| allow_list(&agent, kind, some.to_vec())).collect::<Vec<_>>()
        });
        for mut policy in self.used.into_values().chain(lists).chain([Policy::new("deny-the-rest", Action::Deny, "*")])
        {
            policy.name = free_name(&policy.name, &mut taken);
            self.file.policies.push(policy);
        }
        self.file.in_lowest_version()
    }
}

/// Refusals of particular tools stay in the draft, and so do an admin's rules with conditions. Other allows and the
/// catch-alls are what it replaces.
fn stays(policy: &Policy) -> bool {
    !policy.marks.is_empty()
        || match policy.action {
            Action::Allow => !policy.when.is_empty() && (policy.priority < DRAFT_PRIORITY || policy.limit.is_some()),
            _ => policy.tool != "*" || policy.class.is_some() || !policy.when.is_empty(),
        }
}

/// The command, path glob or host that allows this part.
fn entry_for(part: &RecordedPart, event: &Event) -> Option<String> {
    let Some(path) = part.path.as_deref() else {
        return part.start.as_ref().or(part.command.as_ref()).or(part.host.as_ref()).cloned();
    };
    let below =
        |folder: Option<&str>| path.strip_prefix(folder?).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    Some(match below(event.home.as_deref()).or(below(Some("~"))) {
        _ if below(event.workspace.as_deref()).is_some() => "$WORKSPACE/**".into(),
        Some(rest) => format!("~{}", Glob::escape(rest)),
        None if below(Some("/tmp")).is_some() => "/tmp/**".into(),
        None if path.starts_with('/') => Glob::escape(path),
        None => format!("**/{}", Glob::escape(path)),
    })
}

fn allow_list(agent: &str, kind: LocalKind, entries: Vec<String>) -> Policy {
    let mut when = Conditions::default();
    let mut name = format!("{agent}.{kind}");
    match (kind, entries.as_slice()) {
        (LocalKind::Shell, _) => when.command = entries,
        (LocalKind::Fetch, [host]) => {
            (name, when.arguments) = (format!("{name}.{host}"), vec![format!("url host {host}")])
        }
        _ => when.path = entries,
    }
    Policy { subject: agent.into(), priority: DRAFT_PRIORITY, when, ..Policy::new(name, Action::Allow, kind.name()) }
}

fn free_name(wish: &str, taken: &mut HashSet<String>) -> String {
    let plain = wish.chars().map(|letter| if is_name_char(letter) { letter } else { '.' });
    let stem: String = plain.take(MAX_NAME - 8).collect();
    let mut name = stem.clone();
    // The count of names so far is seldom taken, so many equal wishes still cost little.
    for number in taken.len().. {
        if taken.insert(name.clone()) {
            break;
        }
        name = format!("{stem}-{number}");
    }
    name
}
