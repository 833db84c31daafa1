//! The snapshot that requests read: what is stored, and on top of that the stops that are not stored yet.
//!
//! A stop takes something from an agent, as a freeze does. It must hold at once, whatever the disk or the writer does.

use super::{Error, delta::Delta, records::Records, snapshot::Snapshot};
use arc_swap::ArcSwap;
use parking_lot::Mutex;
use std::sync::{Arc, atomic::AtomicBool};
use tokio::sync::watch;
use toolgate_api::Admin;

pub struct Published {
    pub snapshot: ArcSwap<Snapshot>,
    pub revision: watch::Sender<u64>,
    pub is_in_fleet: AtomicBool,
    layers: Mutex<Layers>,
}

struct Layers {
    stored: Arc<Snapshot>,
    /// Oldest first. Each has changed an agent or a token, so their limits bound it.
    stops: Vec<Arc<Stop>>,
}

/// It runs again on each later revision. Where it fails there, it has nothing left to do.
type Edit = Box<dyn Fn(&mut Records) -> Result<(), Error> + Send + Sync>;

pub struct Stop {
    pub admin: Admin,
    pub operation: &'static str,
    pub edit: Edit,
    pub is_recorded: AtomicBool,
}

impl Published {
    pub fn new(stored: Snapshot) -> Self {
        let (revision, stored) = (watch::Sender::new(stored.revision), Arc::new(stored));
        Self {
            snapshot: ArcSwap::new(stored.clone()),
            revision,
            is_in_fleet: false.into(),
            layers: Mutex::new(Layers { stored, stops: vec![] }),
        }
    }

    pub fn stored(&self) -> Arc<Snapshot> {
        self.layers.lock().stored.clone()
    }

    pub fn unstored(&self) -> Vec<Arc<Stop>> {
        self.layers.lock().stops.clone()
    }

    pub fn add(&self, stop: Stop) -> Result<(), Error> {
        let (mut layers, current) = (self.layers.lock(), self.snapshot.load_full());
        let mut records = current.records.clone();
        (stop.edit)(&mut records)?;
        let delta = Delta::between(&current.records, &records).map_err(Error::unavailable)?;
        delta.authorize(&stop.admin)?;
        if !delta.batch.is_empty() {
            self.swap(Arc::new(current.next(current.revision, records)?));
            layers.stops.push(Arc::new(stop));
        }
        Ok(())
    }

    /// `done` is the stop that this revision stores, if it does.
    pub fn set_stored(&self, stored: Arc<Snapshot>, done: Option<&Arc<Stop>>) {
        let mut layers = self.layers.lock();
        layers.stops.retain(|stop| done.is_none_or(|done| !Arc::ptr_eq(stop, done)));
        layers.stored = stored.clone();
        if layers.stops.is_empty() {
            return self.swap(stored);
        }
        let mut records = stored.records.clone();
        layers.stops.iter().for_each(|stop| drop((stop.edit)(&mut records)));
        // No stop touches a rule, so there is nothing that could fail to compile.
        stored.next(stored.revision, records).into_iter().for_each(|snapshot| self.swap(Arc::new(snapshot)));
    }

    fn swap(&self, snapshot: Arc<Snapshot>) {
        let revision = snapshot.revision;
        self.snapshot.store(snapshot);
        self.revision.send_replace(revision);
    }
}
