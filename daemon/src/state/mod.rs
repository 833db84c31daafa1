//! Orgs, agents, rules and tokens: the snapshot that requests read, and the one way to change it.

mod apply;
mod delta;
mod error;
mod history;
mod identities;
mod keyring;
mod kinds;
mod leases;
mod published;
mod records;
mod rule;
mod secret;
mod snapshot;
mod store;
mod table;
#[cfg(test)]
mod tests;
pub mod token;
mod writer;

pub use error::Error;
pub use identities::Identity;
pub use keyring::{HeldSecret, Keyring};
pub use kinds::{Budgets, Hosts, Leaks, OrgRecords, Peers, Policies, RuleKind, Servers, Tools};
pub use records::{AdminTokenRecord, OrderRecord, Records, Registered, TokenRecord};
pub use rule::Rule;
pub use secret::{SecretRecord, SecretValue, Source};
pub use snapshot::{OrgSnapshot, Snapshot};

use crate::{audit::Audit, state::store::Store};
use anyhow::Context;
use delta::Delta;
use history::History;
use jiff::Timestamp;
use leases::Leases;
use published::{Published, Stop};
use std::sync::atomic::Ordering::Relaxed;
use std::{path::Path, path::PathBuf, sync::Arc, time::Duration};
use tokio::sync::{Mutex, watch};
use toolgate_api::{Admin, Applied, DEFAULT_ORG, Difference, Permission, Revision};
use writer::{Writer, change_event};

/// How long a stop's answer waits for the disk. The stop holds either way.
const STOP_PATIENCE: Duration = Duration::from_millis(600);

pub struct State {
    pub leases: Leases,
    published: Arc<Published>,
    /// Changes take turns.
    writer: Arc<Mutex<Writer>>,
    audit: Audit,
}

/// The author of the changes that the daemon makes by itself.
pub fn the_daemon() -> Admin {
    Admin { actor: "toolgated".into(), permission: Permission::Write, scope: None }
}

impl State {
    /// Blocks. A store that is in use or damaged is an error that says what to do.
    pub fn open(state_dir: &Path, audit: Audit, credentials: Vec<PathBuf>) -> anyhow::Result<Self> {
        let mut store = Store::open(state_dir)?;
        let (mut records, mut history) = (Records::empty(), History::default());
        store.scan("", |key, value| load(&mut records, &mut history, key, &value))?;
        let snapshot =
            Snapshot::compile(store.revision(), records, credentials).context("the stored rules do not compile")?;
        if let Some(last) = audit.take_last_change().filter(|last| last.revision > snapshot.revision) {
            audit.record(writer::withdrawal(snapshot.revision, last.org, "the daemon ended first"));
        }
        let published = Arc::new(Published::new(snapshot));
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

    /// A change that only takes from an agent. It holds at once, and is stored when the writer and the disk allow.
    pub async fn stop(
        &self,
        admin: Admin,
        operation: &'static str,
        edit: impl Fn(&mut Records) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Result<(), Error> {
        let (published, stop) =
            (self.published.clone(), Stop { admin, operation, edit: Box::new(edit), is_recorded: false.into() });
        tokio::task::spawn_blocking(move || published.add(stop)).await.map_err(Error::unavailable)??;
        let _ = tokio::time::timeout(STOP_PATIENCE, self.store_stops()).await;
        Ok(())
    }

    /// Blocks. Reads the secrets that are in credentials again.
    pub fn reload_credentials(&self, folders: Vec<PathBuf>) -> Result<(), Error> {
        let _turn = self.writer.blocking_lock();
        self.published.set_stored(Arc::new(self.published.stored().with_credentials(folders)?), None);
        Ok(())
    }

    pub async fn store_stops(&self) -> Result<(), Error> {
        if self.unstored_stops() == 0 { Ok(()) } else { self.with_writer(Writer::store_stops).await }
    }

    /// A host that leaves its fleet keeps its rules, and may change them again.
    pub fn set_in_fleet(&self, is_in_fleet: bool) {
        self.published.is_in_fleet.store(is_in_fleet, Relaxed);
    }

    pub fn is_managed(&self, org: &OrgRecords) -> bool {
        self.published.is_in_fleet.load(Relaxed) && org.orders.get(OrderRecord::RULES).is_some()
    }

    pub fn unstored_stops(&self) -> usize {
        self.published.unstored().len()
    }

    /// Audits a change to something that is not stored here, and that cannot be refused.
    pub fn record(&self, actor: &str, operation: &str, org: Option<String>, changes: Vec<Difference>) {
        self.audit.record(change_event(self.snapshot().revision, actor, operation, org, changes));
    }

    /// Blocks. For one that must not be made unless this succeeds.
    pub fn record_now(
        &self,
        actor: &str,
        operation: &str,
        org: Option<String>,
        changes: Vec<Difference>,
    ) -> Result<(), Error> {
        let event = change_event(self.snapshot().revision, actor, operation, org, changes);
        self.audit.record_now(&event).map_err(Error::unavailable)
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
            writer.store_stops()?;
            let mut records = writer.published.stored().records.clone();
            let answer = edit(&mut records, &mut writer.store)?;
            Ok((answer, writer.commit(&admin, operation, records)?))
        };
        self.with_writer(change).await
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
