//! Finds values in a call's arguments.

use serde_json::Value;
use toolgate_spelling::same_key;

/// Stands for what a script computes. An agent that sends this text itself only makes its own call unknown.
const UNKNOWN: &str = "\0unknown";

pub(crate) fn unknown() -> Value {
    UNKNOWN.into()
}

pub fn is_unknown(value: &Value) -> bool {
    value.as_str() == Some(UNKNOWN)
}

/// The values at a dotted path, under every spelling of each key. A list on the way stands for each of its items, and
/// an unknown value on the way is returned. A list at the end is returned whole.
pub fn values_at<'a>(arguments: &'a Value, path: &str) -> Vec<&'a Value> {
    let mut keys = path.split(['.']);
    let mut first = Vec::new();
    members(arguments, keys.next().unwrap_or_default(), &mut first);
    keys.fold(first, |values, key| {
        let mut found = Vec::new();
        values.into_iter().for_each(|value| members(value, key, &mut found));
        found
    })
}

fn members<'a>(value: &'a Value, key: &str, found: &mut Vec<&'a Value>) {
    match value {
        Value::Object(object) => found.extend(object.iter().filter(|(name, _)| same_key(name, key)).map(|(_, it)| it)),
        Value::Array(items) => items.iter().for_each(|item| members(item, key, found)),
        value if is_unknown(value) => found.push(value),
        _ => {}
    }
}
