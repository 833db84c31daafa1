//! Where answers with tool calls have passed unread.

use jiff::Timestamp;
use parking_lot::Mutex;
use std::collections::VecDeque;
use toolgate_api::UnreadApi;

/// Agents choose hosts and paths, so only the latest are kept.
const MAX_KEPT: usize = 64;

#[derive(Default)]
pub struct UnreadApis(Mutex<VecDeque<UnreadApi>>);

impl UnreadApis {
    pub(super) fn note(&self, org: &str, host: String, path: String) {
        let mut all = self.0.lock();
        let known = all.iter().position(|api| api.org == org && api.host == host && api.path == path);
        let answers = known.and_then(|at| all.remove(at)).map_or(0, |api| api.answers) + 1;
        all.push_front(UnreadApi { org: org.into(), host, path, answers, last_seen: Timestamp::now() });
        all.truncate(MAX_KEPT);
    }

    /// The latest first.
    pub fn list(&self) -> Vec<UnreadApi> {
        self.0.lock().iter().cloned().collect()
    }
}
