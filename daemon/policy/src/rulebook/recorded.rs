//! A call from the audit trail, judged again.

use super::contest::Stance;
use super::{Actor, Rulebook, ToolCall};
use crate::{HostPort, RequestLine, Workplace};
use toolgate_api::{Action, Callee, Event, HostRule, Label, Policy, RecordedPart};

impl Rulebook {
    /// `None` where the verdict turns on something that the record leaves out.
    pub(crate) fn rejudge(
        &self,
        event: &Event,
        callee: &Callee,
        labels: &[Label],
    ) -> Option<(Action, Option<&Policy>)> {
        let (agent, hints) = (actor_of(event, labels)?, event.hints.unwrap_or_default());
        if let Some(arguments) = &event.arguments {
            let ruling = self.judge(&agent, &ToolCall { callee, hints, details: Some(arguments), wants_parts: false });
            return Some((ruling.action, ruling.rule));
        }
        let [worst, best] =
            [true, false].map(|at_worst| self.rule_on_parts(event, callee, &event.parts, labels, at_worst));
        best.filter(|(action, _)| worst.is_some_and(|(worst, _)| worst == *action))
    }

    /// The verdict on these parts, if all that the record leaves out goes against the call, or if all goes for it.
    pub(crate) fn rule_on_parts(
        &self,
        event: &Event,
        callee: &Callee,
        parts: &[RecordedPart],
        labels: &[Label],
        at_worst: bool,
    ) -> Option<(Action, Option<&Policy>)> {
        let (agent, hints) = (actor_of(event, labels)?, event.hints.unwrap_or_default());
        let stance = if at_worst { Stance::Strict } else { Stance::Lenient };
        let decide = |callee: &Callee| self.decide_parts(&agent, self.reread(callee, hints, parts, at_worst), stance);
        let decision = self.decide_variants(agent.id, callee, decide);
        Some((decision.action(), decision.winner().map(|winner| &winner.rule.policy)))
    }

    /// The labels that a recorded call sets for certain.
    pub(crate) fn remark(&self, event: &Event, callee: &Callee, labels: &[Label]) -> Vec<String> {
        let (Some(agent), hints) = (actor_of(event, labels), event.hints.unwrap_or_default()) else {
            return Vec::new();
        };
        self.marks_of(&agent, || match &event.arguments {
            Some(arguments) => self.read(callee, hints, super::reading::Values::Given(arguments)),
            None => self.reread(callee, hints, &event.parts, false),
        })
    }

    /// `None` where the verdict turns on a request that the record leaves out.
    pub(crate) fn rejudge_host(&self, event: &Event, target: &HostPort, labels: &[Label]) -> Option<Option<&HostRule>> {
        let agent = event.agent.as_deref()?;
        // Calls travel in a POST, and a record that has a method says so.
        let request =
            event.path.as_deref().map(|path| RequestLine { method: event.method.as_deref().unwrap_or("POST"), path });
        (request.is_some() || self.hosts.could_decide(agent, target).is_none())
            .then(|| self.host_rule(agent, target, request, labels))
    }

    /// A recorded call as these registries would name it. `place` is where it went, if that was recorded.
    pub(crate) fn renamed(&self, callee: &Callee, place: Option<(&HostPort, &str)>) -> Callee {
        let mut callee = callee.clone();
        let (registry, entry, found) = match &mut callee {
            Callee::Mcp { host: Some(_), server, .. } => {
                (&self.servers, server, place.and_then(|(target, path)| self.server_at(target, path)))
            }
            Callee::A2a { host: Some(_), peer } => {
                (&self.peers, peer, place.and_then(|(target, path)| self.peer_at(target, path)))
            }
            _ => return callee,
        };
        *entry = entry.take().filter(|name| registry.has(name)).or(found.map(|found| found.name.clone()));
        callee
    }
}

fn actor_of<'a>(event: &'a Event, labels: &'a [Label]) -> Option<Actor<'a>> {
    let workplace = Workplace { workspace: event.workspace.as_deref(), home: event.home.as_deref(), last_cd: None };
    Some(Actor { id: event.agent.as_deref()?, workplace, labels })
}
