//! Makes a change hold: authorize, compile, record, store, publish.

use super::delta::{self, Delta};
use super::published::{Published, Stop};
use super::{Error, history::History, records::Records, store::Store};
use crate::audit::Audit;
use jiff::Timestamp;
use std::sync::{Arc, atomic::Ordering::Relaxed};
use toolgate_api::{Admin, Applied, Difference, Event, RecordKind, Revision};

pub struct Writer {
    pub store: Store,
    pub history: History,
    pub published: Arc<Published>,
    pub audit: Audit,
}

impl Writer {
    pub fn commit(&mut self, admin: &Admin, operation: &str, records: Records) -> Result<Applied, Error> {
        self.commit_as(admin, operation, records, None).inspect_err(|error| {
            if let Error::Unavailable(cause) = error {
                log::error!("{cause}");
            }
        })
    }

    /// They go before any other change, so that a later thaw finds its freeze.
    pub fn store_stops(&mut self) -> Result<(), Error> {
        let mut outcome = Ok(());
        for stop in self.published.unstored() {
            let old = self.published.stored();
            let mut records = old.records.clone();
            let _ = (stop.edit)(&mut records);
            outcome = outcome
                .and_then(|()| self.commit_as(&stop.admin, stop.operation, records.clone(), Some(&stop)).map(drop));
            if outcome.is_err() && !stop.is_recorded.swap(true, Relaxed) {
                let Delta { org, changes, .. } = Delta::between(&old.records, &records).map_err(Error::unavailable)?;
                let event = change_event(old.revision, &stop.admin.actor, stop.operation, org, changes);
                self.audit.record(Event { reason: Some("in force, and stored when the disk allows".into()), ..event });
                log::error!("{} is in force, but cannot be stored yet: a restart would undo it", stop.operation);
            }
        }
        outcome
    }

    /// The record is on disk before the change is, so that no change is in force without it.
    fn commit_as(
        &mut self,
        admin: &Admin,
        operation: &str,
        records: Records,
        stop: Option<&Arc<Stop>>,
    ) -> Result<Applied, Error> {
        let old = self.published.stored();
        let mut delta = Delta::between(&old.records, &records).map_err(Error::unavailable)?;
        delta.authorize(admin)?;
        if self.published.is_in_fleet.load(Relaxed) {
            delta.leave_managed_rules(&old.records)?;
        }
        let Delta { batch, changes, org, .. } = &mut delta;
        if batch.is_empty() {
            stop.iter().for_each(|stop| self.published.set_stored(old.clone(), Some(stop)));
            return Ok(Applied { revision: old.revision, changes: Vec::new(), warnings: Vec::new() });
        }
        let (revision, actor) = (old.revision + 1, &admin.actor);
        let snapshot = old.next(revision, records)?;
        let (time, listed) = (Timestamp::now(), changes.clone());
        let entry = Revision { revision, time, actor: actor.clone(), operation: operation.into(), changes: listed };
        let kept = org.as_ref().map(|org| self.history.stage(org, entry, batch)).transpose().map_err(unsaved)?;
        let prepared = self.store.prepare(delta.batch).map_err(unsaved)?;

        let recorded = delta::without_keys(delta.changes.clone(), &snapshot.keyring.scanner);
        let event = change_event(revision, actor, operation, delta.org.clone(), recorded);
        match stop {
            None => self.audit.record_now(&event).map_err(unsaved)?,
            Some(stop) if stop.is_recorded.swap(true, Relaxed) => {}
            Some(_) => self.audit.record_now(&event).unwrap_or_else(|_| self.audit.record(event)),
        }
        if let Err(cause) = self.store.commit(prepared) {
            if stop.is_none() {
                self.audit.record(withdrawal(old.revision, delta.org, &format!("{cause:#}")));
            }
            return Err(unsaved(cause));
        }
        if let Some((org, kept)) = delta.org.as_ref().zip(kept) {
            self.history.keep(org, kept);
        }
        self.published.set_stored(Arc::new(snapshot), stop);
        Ok(Applied { revision, changes: delta.changes, warnings: Vec::new() })
    }
}

pub fn change_event(
    revision: u64,
    actor: &str,
    operation: &str,
    org: Option<String>,
    changes: Vec<Difference>,
) -> Event {
    let (actor, operation) = (Some(actor.into()), Some(operation.into()));
    Event { kind: RecordKind::Change, org, revision, actor, operation, changes, ..Event::default() }
}

/// Says that the change which was recorded as the revision after this one never came into force.
pub fn withdrawal(revision: u64, org: Option<String>, cause: &str) -> Event {
    let reason = Some(format!("the change that was recorded as revision {} was not stored: {cause}", revision + 1));
    Event { reason, ..change_event(revision, &super::the_daemon().actor, "change.withdraw", org, Vec::new()) }
}

fn unsaved(cause: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("the change was not saved, and the old rules still hold: {cause:#}"))
}
