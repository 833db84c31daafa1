//! What an agent's later requests must tell a vendor of the calls that were removed.

use crate::proxy::exchange::Exchange;
use quick_cache::{Weighter, sync::Cache};
use std::sync::Arc;
use toolgate_wire::model::Owed;

/// For each agent.
const MAX_BYTES: u64 = 8 << 20;
const MAX_PER_ANSWER: usize = 256;

/// By the id that a later request will name: that of a stored answer, of a conversation, or of a notice.
pub struct OwedOutputs(Cache<String, Vec<Owed>, BySize>);

impl Default for OwedOutputs {
    fn default() -> Self {
        Self(Cache::with_weighter(256, MAX_BYTES, BySize))
    }
}

impl OwedOutputs {
    pub fn of(exchange: &Exchange) -> Arc<Self> {
        exchange.proxy.gate.agent(&exchange.caller).table()
    }

    pub fn add(&self, owed: Owed) {
        let (continuation, mut all) = (owed.continuation.clone(), self.due(&owed.continuation));
        if all.len() < MAX_PER_ANSWER && all.iter().all(|known| known.call_id != owed.call_id) {
            all.push(owed);
            self.0.insert(continuation, all);
        }
    }

    pub fn due(&self, continuation: &str) -> Vec<Owed> {
        self.0.get(continuation).unwrap_or_default()
    }

    /// The vendor has taken these. Until then they stay due, since a request that failed is sent again.
    pub fn accepted(&self, paid: &[Owed]) {
        for paid in paid.iter().filter(|paid| paid.once) {
            let mut rest = self.due(&paid.continuation);
            rest.retain(|owed| owed.call_id != paid.call_id);
            match rest.is_empty() {
                true => drop(self.0.remove(&paid.continuation)),
                false => self.0.insert(paid.continuation.clone(), rest),
            }
        }
    }
}

#[derive(Clone)]
struct BySize;

impl Weighter<String, Vec<Owed>> for BySize {
    fn weight(&self, _: &String, all: &Vec<Owed>) -> u64 {
        all.iter().map(|owed| 512 + 2 * owed.continuation.len() + owed.output.to_string().len()).sum::<usize>() as u64
    }
}
