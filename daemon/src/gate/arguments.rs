//! A call's arguments in the forms that the guard and the audit trail need.

use crate::budget;
use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value;
use toolgate_api::Event;

/// Larger arguments are recorded by size and digest even with `[audit] arguments = true`.
const MAX_RECORDED: usize = 64 << 10;

pub struct Arguments {
    pub value: Value,
    pub compact: String,
}

impl Arguments {
    pub fn new(value: Value) -> Self {
        let compact = budget::scan(rough_size(&value), || serde_json::to_string(&value).unwrap_or_default());
        Self { value, compact }
    }

    pub fn describe(&self, event: &mut Event, in_full: bool) {
        let size = self.compact.len();
        event.arguments_bytes = Some(size as u64);
        event.arguments_sha256 = Some(budget::scan(size, || hex::encode(digest(&SHA256, self.compact.as_bytes()))));
        event.arguments = (in_full && size <= MAX_RECORDED).then(|| self.value.clone());
    }

    /// The same for the same arguments, in whatever order an agent wrote their keys.
    pub fn fingerprint(&self) -> Vec<u8> {
        budget::scan(self.compact.len(), || {
            let mut sorted = if self.value.is_null() { serde_json::json!({}) } else { self.value.clone() };
            sorted.sort_all_objects();
            digest(&SHA256, sorted.to_string().as_bytes()).as_ref().to_vec()
        })
    }
}

/// The parser has bounded the depth.
fn rough_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(|item| 8 + rough_size(item)).sum(),
        Value::Object(members) => members.iter().map(|(key, item)| 8 + key.len() + rough_size(item)).sum(),
        _ => 0,
    }
}
