//! A call's arguments in the forms that the guard and the audit trail need. Large ones are worked on off the runtime.

use crate::limits;
use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value;
use toolgate_api::Event;
use toolgate_wire::json::Checked;

/// Larger arguments are recorded by size and digest even with `[audit] arguments = true`.
const MAX_RECORDED: usize = 64 << 10;

#[derive(Default)]
pub struct Arguments(Checked);

impl Arguments {
    pub fn new(json: impl Into<Checked>) -> Self {
        Self(json.into())
    }

    pub fn compact(&self) -> &str {
        limits::scan(self.0.rough_size(), || self.0.compact())
    }

    pub fn value(&self) -> &Value {
        limits::scan(self.0.rough_size(), || self.0.value())
    }

    pub fn into_value(self) -> Value {
        limits::scan(self.0.rough_size(), || self.0.into_value())
    }

    pub fn describe(&self, event: &mut Event, in_full: bool) {
        let compact = self.compact().as_bytes();
        event.arguments_bytes = Some(compact.len() as u64);
        event.arguments_sha256 = Some(limits::scan(compact.len(), || hex::encode(digest(&SHA256, compact))));
        event.arguments = (in_full && compact.len() <= MAX_RECORDED).then(|| self.value().clone());
    }

    /// The same for the same arguments, in whatever order an agent wrote their keys.
    pub fn fingerprint(&self) -> Vec<u8> {
        limits::scan(self.0.rough_size(), || {
            let mut sorted = if self.0.value().is_null() { serde_json::json!({}) } else { self.0.value().clone() };
            sorted.sort_all_objects();
            digest(&SHA256, sorted.to_string().as_bytes()).as_ref().to_vec()
        })
    }
}
