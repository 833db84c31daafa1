//! Orgs, agents, rules and tokens: the snapshot that requests read, and the one way to change it.

mod delta;
mod error;
mod history;
mod kinds;
mod leases;
mod records;
mod rule;
mod snapshot;
mod store;
mod table;
#[cfg(test)]
mod tests;
pub mod token;

pub use error::Error;
pub use kinds::{Hosts, OrgRecords, Peers, Policies, RuleKind, Servers, Tools};
pub use records::{AdminTokenRecord, Records, Registered, TokenRecord};
pub use rule::Rule;
pub use snapshot::{OrgSnapshot, Snapshot};

use crate::{audit::Audit, state::store::Store};
use anyhow::Context;
use arc_swap::ArcSwap;
use delta::Delta;
use history::History;
use jiff::Timestamp;
use leases::Leases;
use std::{path::Path, sync::Arc};
use tokio::sync::{Mutex, watch};
use toolgate_api::{Admin, Applied, DEFAULT_ORG, Difference, Event, Permission, RecordKind, Revision};

pub struct State {
    pub leases: Leases,
    published: Arc<Published>,
    /// Changes take turns.
    writer: Arc<Mutex<Writer>>,
    audit: Audit,
}

struct Published {
    snapshot: ArcSwap<Snapshot>,
    revision: watch::Sender<u64>,
}

struct Writer {
    store: Store,
    history: History,
    published: Arc<Published>,
    audit: Audit,
}

/// The author of the changes that the daemon makes by itself.
pub fn the_daemon() -> Admin {
    Admin { actor: "toolgated".into(), permission: Permission::Write, scope: None }
}

impl State {
    /// Blocks. A store that is in use or damaged is an error that says what to do.
    pub fn open(state_dir: &Path, audit: Audit) -> anyhow::Result<Self> {
        let mut store = Store::open(state_dir)?;
        let (mut records, mut history) = (Records::empty(), History::default());
        store.scan("", |key, value| load(&mut records, &mut history, key, &value))?;
        let snapshot = Snapshot::compile(store.revision(), records, None).context("the stored rules do not compile")?;
        let revision = watch::Sender::new(snapshot.revision);
        let published = Arc::new(Published { snapshot: ArcSwap::from_pointee(snapshot), revision });

        let mut writer = Writer { store, history, published: published.clone(), audit: audit.clone() };
        if writer.store.revision() == 0 {
            let mut records = Records::empty();
            records.guard = Arc::new(toolgate_policy::default_guard());
            records.orgs.add(DEFAULT_ORG, OrgRecords::new(Timestamp::now()))?;
            writer.commit(&the_daemon(), "store.create", records)?;
        }
        Ok(Self { leases: Leases::default(), published, writer: Arc::new(Mutex::new(writer)), audit })
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.published.snapshot.load_full()
    }

    /// The revision. It is sent once its snapshot is in place.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.published.revision.subscribe()
    }

    /// Runs `edit` on a copy of the records, and makes the result hold: all of it, or on any error none of it.
    /// Once it has begun, it runs to its end even if the caller goes away.
    pub async fn change<T: Send + 'static>(
        &self,
        admin: Admin,
        operation: &'static str,
        edit: impl FnOnce(&mut Records) -> Result<T, Error> + Send + 'static,
    ) -> Result<(T, Applied), Error> {
        self.write(admin, operation, |records, _| edit(records)).await
    }

    /// Audits a change to something that is not stored here, such as the CA.
    pub fn record(&self, actor: &str, operation: &str, org: Option<String>, changes: Vec<Difference>) {
        self.audit.record(change_event(self.snapshot().revision, actor, operation, org, changes));
    }

    /// Makes an org's rules what they were at `revision`, as a new change.
    pub async fn rollback(&self, admin: Admin, org: String, revision: u64) -> Result<Applied, Error> {
        let rewind = move |records: &mut Records, store: &mut Store| {
            history::rewind(store, &org, records.orgs.edit(&org)?, revision)
        };
        self.write(admin, "rules.rollback", rewind).await.map(|((), applied)| applied)
    }

    /// Newest first.
    pub async fn history(&self, org: String) -> Result<Vec<Revision>, Error> {
        self.with_writer(move |writer| history::read(&mut writer.store, &org)).await
    }

    async fn write<T: Send + 'static>(
        &self,
        admin: Admin,
        operation: &'static str,
        edit: impl FnOnce(&mut Records, &mut Store) -> Result<T, Error> + Send + 'static,
    ) -> Result<(T, Applied), Error> {
        let change = move |writer: &mut Writer| {
            let mut records = writer.published.snapshot.load().records.clone();
            let answer = edit(&mut records, &mut writer.store)?;
            Ok((answer, writer.commit(&admin, operation, records)?))
        };
        let changed = self.with_writer(change).await?;
        self.audit.flush().await;
        Ok(changed)
    }

    async fn with_writer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let mut writer = self.writer.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || work(&mut writer)).await.map_err(Error::unavailable)?
    }
}

fn load(records: &mut Records, history: &mut History, key: &str, value: &store::Stored) -> anyhow::Result<()> {
    if key.starts_with(history::PREFIX) { history.load(key, value) } else { records.load(key, value) }
}

/// What it would change to go from `old` to `new`.
pub fn differences(old: &Records, new: &Records) -> Result<Vec<Difference>, Error> {
    Ok(Delta::between(old, new).map_err(Error::unavailable)?.changes)
}

impl Writer {
    /// Authorize, compile, persist, swap, audit. Nothing can fail after the third step.
    fn commit(&mut self, admin: &Admin, operation: &str, records: Records) -> Result<Applied, Error> {
        let old = self.published.snapshot.load_full();
        let mut delta = Delta::between(&old.records, &records).map_err(Error::unavailable)?;
        delta.authorize(admin)?;
        if delta.batch.is_empty() {
            return Ok(Applied { revision: old.revision, changes: Vec::new(), warnings: Vec::new() });
        }
        let revision = old.revision + 1;
        let snapshot = Snapshot::compile(revision, records, Some(&old))?;
        self.audit.admit().map_err(unsaved)?;

        let Delta { batch, changes, org, .. } = &mut delta;
        let entry = Revision {
            revision,
            time: Timestamp::now(),
            actor: admin.actor.clone(),
            operation: operation.into(),
            changes: changes.clone(),
        };
        let kept = org.as_ref().map(|org| self.history.stage(org, entry, batch)).transpose().map_err(unsaved)?;
        self.store.commit(delta.batch).map_err(unsaved)?;
        if let Some((org, kept)) = delta.org.as_ref().zip(kept) {
            self.history.keep(org, kept);
        }

        self.published.snapshot.store(Arc::new(snapshot));
        self.published.revision.send_replace(revision);
        let changes = delta::without_queries(delta.changes.clone());
        self.audit.record(change_event(revision, &admin.actor, operation, delta.org, changes));
        Ok(Applied { revision, changes: delta.changes, warnings: Vec::new() })
    }
}

fn change_event(revision: u64, actor: &str, operation: &str, org: Option<String>, changes: Vec<Difference>) -> Event {
    let (actor, operation) = (Some(actor.into()), Some(operation.into()));
    Event { kind: RecordKind::Change, org, revision, actor, operation, changes, ..Event::default() }
}

fn unsaved(cause: impl std::fmt::Display) -> Error {
    log::error!("a change was not saved: {cause:#}");
    Error::Unavailable(format!("the change was not saved, and the old rules still hold: {cause:#}"))
}
