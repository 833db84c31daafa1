//! A turn, put together from its events as a client would.

use std::collections::BTreeMap;

use serde_json::Value;

use super::apis::Joinable;

#[derive(Default)]
pub struct Turn {
    pub id: Option<String>,
    /// What the events have said about the turn as a whole. Each API keeps here what it needs again.
    pub head: Value,
    /// Its blocks, items or steps, in the form in which a request takes them back.
    pub parts: Vec<Value>,
    /// No client has a slot at this index or above, whether it goes by index or by position.
    pub next_index: u64,
    /// The position of each slot that has not stopped, by index.
    pub open: BTreeMap<u64, usize>,
}

impl Turn {
    pub fn gather(&mut self, api: &dyn Joinable, event: &Value, is_document: bool) {
        if is_document { api.gather_document(self, event) } else { api.gather(self, event) }
    }

    pub fn set_id(&mut self, id: &Value) {
        self.id = id.as_str().filter(|id| !id.is_empty()).map(str::to_owned).or(self.id.take());
    }

    pub fn start(&mut self, index: &Value, part: Value) {
        let index = count(index).unwrap_or(self.next_index);
        self.next_index = self.next_index.max(index) + 1;
        self.open.insert(index, self.parts.len());
        self.parts.push(part);
    }

    pub fn slot(&mut self, index: &Value) -> Option<&mut Value> {
        self.parts.get_mut(*self.open.get(&count(index)?)?)
    }

    pub fn stop(&mut self, index: &Value) -> Option<&mut Value> {
        self.parts.get_mut(self.open.remove(&count(index)?)?)
    }

    /// Takes a list of all the parts, unless the vendor left it empty.
    pub fn replace_parts(&mut self, list: &Value) {
        if let Some(parts) = list.as_array().filter(|parts| !parts.is_empty()) {
            self.parts = parts.clone();
            self.open.clear();
        }
    }
}

fn count(index: &Value) -> Option<u64> {
    index.as_u64().filter(|&index| index <= u32::MAX.into())
}

/// Sets a member. Unlike indexing, it leaves alone what is no object.
pub fn set(object: &mut Value, key: &str, value: impl Into<Value>) {
    if let Some(members) = object.as_object_mut() {
        members.insert(key.to_owned(), value.into());
    }
}

pub fn remove(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.shift_remove(key)
}

/// Adds a piece to a member: text to text, items to a list. Anything else replaces it.
pub fn append(object: &mut Value, key: &str, piece: &Value) {
    match (object.get_mut(key), piece) {
        (_, Value::Null) => {}
        (Some(Value::String(text)), Value::String(more)) => *text += more,
        (Some(Value::Array(items)), Value::Array(more)) => items.extend_from_slice(more),
        _ => set(object, key, piece.clone()),
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a `content`, which is a string or a list of parts.
pub fn text_of(content: &Value) -> String {
    content
        .as_str()
        .map_or_else(|| items(content).iter().filter_map(|part| part["text"].as_str()).collect(), Into::into)
}

/// Those of `keys` that `object` has.
pub fn pick(object: &Value, keys: &[&str]) -> Value {
    Value::Object(keys.iter().filter_map(|&key| Some((key.to_owned(), object.get(key)?.clone()))).collect())
}
