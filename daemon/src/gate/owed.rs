//! What an agent's later requests must tell a vendor of the calls that were removed.

use super::AgentState;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, VecDeque};
use toolgate_wire::model::Owed;

/// For each agent. Past it, the oldest are forgotten.
const MAX_BYTES: usize = 8 << 20;
const MAX_PER_ANSWER: usize = 256;

#[derive(Default, Serialize, Deserialize)]
pub struct OwedOutputs {
    /// By the id that a later request will name: that of a stored answer, of a conversation, or of a notice.
    by_continuation: HashMap<String, Vec<Owed>>,
    oldest_first: VecDeque<String>,
    bytes: usize,
}

fn size(owed: &Owed) -> usize {
    512 + 3 * owed.continuation.len() + owed.output.to_string().len()
}

impl AgentState {
    pub fn owe(&self, owed: Owed) {
        let OwedOutputs { by_continuation, oldest_first, bytes } = &mut *self.owed.edit();
        let all = by_continuation.entry(owed.continuation.clone()).or_default();
        oldest_first.extend(all.is_empty().then(|| owed.continuation.clone()));
        if all.len() < MAX_PER_ANSWER && all.iter().all(|known| known.call_id != owed.call_id) {
            *bytes += size(&owed);
            all.push(owed);
        }
        while let Some(oldest) = oldest_first.pop_front_if(|_| *bytes > MAX_BYTES) {
            *bytes = bytes.saturating_sub(by_continuation.remove(&oldest).iter().flatten().map(size).sum());
        }
    }

    pub fn owed_to(&self, continuation: &str) -> Vec<Owed> {
        self.owed.read().by_continuation.get(continuation).cloned().unwrap_or_default()
    }

    /// The vendor has taken these. Until then they stay due, since a request that failed is sent again.
    pub fn accepted(&self, paid: &[Owed]) {
        for paid in paid.iter().filter(|paid| paid.once) {
            let OwedOutputs { by_continuation, oldest_first, bytes } = &mut *self.owed.edit();
            let Some(all) = by_continuation.get_mut(&paid.continuation) else { continue };
            *bytes =
                bytes.saturating_sub(all.extract_if(.., |owed| owed.call_id == paid.call_id).map(|it| size(&it)).sum());
            if all.is_empty() {
                by_continuation.remove(&paid.continuation);
                oldest_first.retain(|known| *known != paid.continuation);
            }
        }
    }
}
