//! A permit is the gate's yes, and the audit record that its holder still owes.

use super::arguments::Arguments;
use crate::{audit::Audit, error::Refusal, identity::Caller, telemetry::metrics::Metrics};
use serde_json::Value;
use std::{mem, sync::Arc, time::Instant};
use toolgate_api::{CallStatus, Event, RecordKind};
use toolgate_wire::Verdict;

pub(super) struct Recorder {
    pub audit: Audit,
    pub metrics: Arc<Metrics>,
}

/// Nothing leaves without one, and only the gate makes one. It writes its record when it ends, however it ends.
#[must_use]
pub struct Permit {
    recorder: Arc<Recorder>,
    event: Box<Event>,
    /// Other records stand for this one.
    silent: bool,
    started: Instant,
    pub(super) arguments: Arguments,
    pub(super) edited: bool,
}

impl Permit {
    pub(super) fn open(recorder: &Arc<Recorder>, caller: Option<&Caller>, mut event: Event) -> Self {
        if let Some(Caller { agent, task }) = caller {
            (event.org, event.agent) = (Some(agent.org.clone()), Some(agent.id.clone()));
            event.task = task.as_deref().map(Into::into);
        }
        let (recorder, event) = (recorder.clone(), Box::new(event));
        Self { recorder, event, silent: false, started: Instant::now(), arguments: Arguments::default(), edited: false }
    }

    pub(super) fn event(&mut self) -> &mut Event {
        &mut self.event
    }

    /// The arguments that were judged, which an approval may have edited. The call runs with these and no others.
    pub fn take_arguments(&mut self) -> Value {
        mem::take(&mut self.arguments).into_value()
    }

    pub fn was_edited(&self) -> bool {
        self.edited
    }

    /// What to tell a filter that still holds the call as it came.
    pub fn verdict(&mut self) -> Verdict {
        let arguments = mem::take(&mut self.arguments);
        if self.edited { Verdict::Edit(arguments.into_value()) } else { Verdict::Allow }
    }

    /// Whether a `--tunnel` rule says not to look inside.
    pub fn is_tunnel(&self) -> bool {
        self.event.kind == RecordKind::Tunnel
    }

    pub fn note_http_status(&mut self, status: http::StatusCode) {
        self.event().http_status = Some(status.as_u16());
    }

    /// From here on, a client that leaves has had its answer: dropping the permit is no failure.
    pub fn note_answered(&mut self) {
        self.event().status = Some(CallStatus::Completed);
    }

    pub fn complete(mut self) {
        self.note_answered();
    }

    /// The reason must not quote arguments or results: the trail holds those only if the operator opts in.
    pub fn fail(mut self, reason: impl Into<String>) {
        let event = self.event();
        (event.status, event.reason) = (Some(CallStatus::Failed), Some(reason.into()));
    }

    /// Ends as denied, blocked or failed, by the refusal's kind.
    pub fn refuse(mut self, refusal: &Refusal) {
        if let Some(key) = refusal.limit {
            self.recorder.metrics.limit_hit(key);
        }
        let (event, status) = (self.event(), refusal.audit_status());
        (event.status, event.reason) =
            (Some(status), Some(refusal.recorded.as_deref().unwrap_or(&refusal.message).into()));
        if status != CallStatus::Failed {
            event.rule.clone_from(&refusal.rule);
            event.monitored = false;
        }
    }

    /// A request that carries calls has no record of its own, unless monitor mode passed over a host rule for it.
    pub fn leave_record_to_calls(&mut self) {
        self.silent = !self.event.monitored;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.silent {
            return;
        }
        let mut event = mem::take(&mut *self.event);
        if event.status.is_none() {
            event.status = Some(CallStatus::Failed);
            event.reason = Some("cancelled: the connection ended first".into());
        }
        let duration = self.started.elapsed();
        event.duration_ms = Some(duration.as_millis().try_into().unwrap_or(u64::MAX));
        self.recorder.metrics.observe(&event, duration);
        self.recorder.audit.record(event);
    }
}
