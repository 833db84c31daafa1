//! Host rules: the gate's answer for a request or a connection, before anything is resolved.

use super::{Caller, Gate, Permit, enforce};
use crate::{error::Refusal, state::Snapshot};
use http::Method;
use toolgate_api::{Action, ErrorType, Event, HostAction, RecordKind};
use toolgate_policy::HostPort;

/// A proxied request, or a CONNECT.
pub struct Visit<'a> {
    pub target: &'a HostPort,
    pub method: &'a Method,
    /// Without its query.
    pub path: Option<&'a str>,
}

impl Visit<'_> {
    fn event(&self) -> Event {
        Event {
            host: Some(self.target.host.to_string()),
            port: Some(self.target.port),
            method: Some(self.method.as_str().into()),
            path: self.path.map(Into::into),
            ..Event::default()
        }
    }
}

impl Gate {
    /// A refusal is already in the audit trail when this returns.
    pub fn visit(&self, snapshot: &Snapshot, caller: &Caller, visit: &Visit<'_>) -> Result<Permit, Refusal> {
        let mut permit = Permit::open(&self.recorder, Some(caller), visit.event());
        match self.apply_host_rules(snapshot, caller, visit.target, permit.event()) {
            Ok(()) => Ok(permit),
            Err(refusal) => {
                permit.refuse(&refusal);
                Err(refusal)
            }
        }
    }

    /// For the hosts that a permitted call dials. The caller ends the call's permit with a refusal.
    pub fn check_host(&self, permit: &mut Permit, caller: &Caller, target: &HostPort) -> Result<(), Refusal> {
        let mut seen = Event::default();
        self.apply_host_rules(&self.state.snapshot(), caller, target, &mut seen)?;
        if seen.monitored {
            let event = permit.event();
            (event.monitored, event.reason) = (true, seen.reason);
        }
        Ok(())
    }

    /// Records a request that was turned away before it came to the gate.
    pub fn turned_away(&self, caller: Option<&Caller>, visit: &Visit<'_>, refusal: &Refusal) {
        let event = Event { revision: self.state.snapshot().revision, ..visit.event() };
        Permit::open(&self.recorder, caller, event).refuse(refusal);
    }

    /// Ends when a change of rules withdraws what a long-lived connection was permitted as.
    pub async fn withdrawn(&self, caller: &Caller, target: &HostPort, is_tunnel: bool) -> Refusal {
        let mut changes = self.state.changes();
        loop {
            let mut now = Event::default();
            match self.apply_host_rules(&self.state.snapshot(), caller, target, &mut now) {
                Err(refusal) if refusal.kind != ErrorType::Unavailable => return refusal,
                Ok(()) if is_tunnel && now.kind != RecordKind::Tunnel => {
                    return Refusal::new(ErrorType::PolicyDenied, format!("The tunnel rule for {target} was removed."));
                }
                _ => {}
            }
            if changes.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    fn apply_host_rules(
        &self,
        snapshot: &Snapshot,
        caller: &Caller,
        target: &HostPort,
        event: &mut Event,
    ) -> Result<(), Refusal> {
        event.revision = snapshot.revision;
        let org = self.admit(snapshot, caller)?;
        let Some(rule) = org.rulebook.host_rule(&caller.agent.id, target) else { return Ok(()) };
        event.rule = Some(rule.name.clone());
        match rule.action {
            HostAction::Allow => Ok(()),
            HostAction::Tunnel => {
                (event.kind, event.reason) = (RecordKind::Tunnel, Some("uninspected".into()));
                Ok(())
            }
            HostAction::Deny => {
                event.verdict = Some(Action::Deny);
                let name = &rule.name;
                let message = format!(
                    "{target} is denied by Toolgate host rule '{name}'. An admin can change that with `toolgatectl host`."
                );
                enforce(org, event, Some(Refusal::new(ErrorType::PolicyDenied, message).by_rule(name)))
            }
        }
    }
}
