//! The real turns behind an agent's joined answers, for when it sends one back.

use crate::limits;
use crate::proxy::exchange::Exchange;
use parking_lot::Mutex;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};
use toolgate_wire::model::Api;
use toolgate_wire::model::join::{self, Joined, Key};

/// For each agent.
const MAX_BYTES: usize = 8 << 20;
const BYTES_PER_KEY: usize = 64;
/// While any are kept, each of the agent's requests is searched for them.
const FORGET_AFTER: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct JoinedAnswers(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    by_key: HashMap<Key, Arc<Joined>>,
    /// Oldest first, with their sizes.
    all: VecDeque<(Arc<Joined>, usize)>,
    bytes: usize,
    last_used: Option<Instant>,
}

impl JoinedAnswers {
    pub fn of(exchange: &Exchange) -> Arc<Self> {
        exchange.agent().table()
    }

    pub fn add(&self, joined: Joined) {
        let (size, joined) = (joined.size() + BYTES_PER_KEY * joined.keys().len(), Arc::new(joined));
        if size > MAX_BYTES {
            return;
        }
        let kept = &mut *self.0.lock();
        while kept.bytes + size > MAX_BYTES
            && let Some((oldest, size)) = kept.all.pop_front()
        {
            kept.bytes -= size;
            for key in oldest.keys() {
                if kept.by_key.get(key).is_some_and(|holder| Arc::ptr_eq(holder, &oldest)) {
                    kept.by_key.remove(key);
                }
            }
        }
        kept.by_key.extend(joined.keys().iter().map(|&key| (key, joined.clone())));
        kept.all.push_back((joined, size));
        (kept.bytes, kept.last_used) = (kept.bytes + size, Some(Instant::now()));
    }

    /// The request with the real turns put back, if it has a joined answer.
    pub fn restore(&self, api: Api, request: &[u8]) -> Option<Vec<u8>> {
        let last_used = self.0.lock().last_used?;
        if last_used.elapsed() > FORGET_AFTER {
            *self.0.lock() = Kept::default();
            return None;
        }
        let find = |key| self.0.lock().by_key.get(&key).cloned();
        let restored = limits::scan(request.len(), || join::restore(api, request, find))?;
        self.0.lock().last_used = Some(Instant::now());
        Some(restored)
    }
}
