//! A call's arguments. Most calls are judged by their compact text alone, so the tree is built only when it is asked for.

use std::sync::OnceLock;

use serde_json::{Number, Value};

use super::parse_unique;
use super::valid::{Valid, string_end, value_end};

/// Past these, the text goes through the parser.
const MAX_QUICK_DEPTH: usize = 32;
const MAX_QUICK_KEYS: usize = 32;
/// A number with no more digits than this is the same after parsing.
const EXACT_DIGITS: usize = 15;

/// JSON that [`parse_unique`] accepts.
#[derive(Clone, Debug, Default)]
pub struct Checked {
    value: OnceLock<Value>,
    compact: OnceLock<String>,
    /// Kept only if the tree may have rounded a number.
    written: Option<Box<str>>,
}

impl Checked {
    /// The caller has refused a text with too many values. The walk here does not count them.
    pub(crate) fn of(json: Valid) -> serde_json::Result<Self> {
        match compact(json.text()) {
            Some(compact) => Ok(Self { value: OnceLock::new(), compact: compact.into(), written: None }),
            None => {
                let value = parse_unique(json.text().as_bytes())?;
                Ok(Self { written: if_rounded(&value, json.text()), ..value.into() })
            }
        }
    }

    pub fn written_as(self, written: Option<Box<str>>) -> Self {
        Self { written, ..self }
    }

    /// False if each number in the tree is the one that was written.
    pub fn may_be_rounded(&self) -> bool {
        self.written.is_some()
    }

    pub fn written(&self) -> Option<&str> {
        self.written.as_deref()
    }

    pub fn value(&self) -> &Value {
        self.value.get_or_init(|| self.compact.get().and_then(|text| parse_unique(text.as_bytes()).ok()).into())
    }

    pub fn into_value(self) -> Value {
        self.value();
        self.value.into_inner().unwrap_or_default()
    }

    /// As serde_json writes the value.
    pub fn compact(&self) -> &str {
        self.compact.get_or_init(|| serde_json::to_string(self.value()).unwrap_or_default())
    }

    /// About the length of the compact text, without making it.
    pub fn rough_size(&self) -> usize {
        self.compact.get().map_or_else(|| rough_size(self.value()), String::len)
    }
}

impl From<Value> for Checked {
    fn from(value: Value) -> Self {
        Self { value: value.into(), compact: OnceLock::new(), written: None }
    }
}

impl PartialEq for Checked {
    fn eq(&self, other: &Self) -> bool {
        self.value() == other.value()
    }
}

/// The text, if the value that was read from it may hold another number than was written.
pub(crate) fn if_rounded(value: &Value, text: &str) -> Option<Box<str>> {
    fn has_float(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(has_float),
            Value::Object(members) => members.values().any(has_float),
            value => value.is_f64(),
        }
    }
    let mut runs = text.as_bytes().split(|byte| !byte.is_ascii_digit() && *byte != b'.');
    (has_float(value) && runs.any(|digits| digits.len() > EXACT_DIGITS)).then(|| text.into())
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

/// What parsing and writing this valid JSON would give. `None` where only the parser can tell.
fn compact(json: &str) -> Option<String> {
    let bytes = json.as_bytes();
    // Only these two escapes give a string a second spelling.
    if memchr::memchr_iter(b'\\', bytes).any(|at| matches!(bytes.get(at + 1), Some(b'u' | b'/'))) {
        return None;
    }
    let mut out = String::with_capacity(json.len());
    // The keys of the objects that are open, and where each open container's keys start.
    let (mut keys, mut open) = (Vec::with_capacity(MAX_QUICK_KEYS), Vec::with_capacity(MAX_QUICK_DEPTH));
    // Text is copied in runs, up to the next part that must be left out or written anew.
    let (mut at, mut copied, mut last_string) = (0, 0, "");
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => {
                at = string_end(bytes, at);
                last_string = json.get(start..at)?;
            }
            b':' => {
                let siblings = keys.get(*open.last()?..)?;
                (siblings.len() < MAX_QUICK_KEYS && !siblings.contains(&last_string))
                    .then(|| keys.push(last_string))?;
            }
            b'{' | b'[' => (open.len() < MAX_QUICK_DEPTH).then(|| open.push(keys.len()))?,
            b'}' | b']' => keys.truncate(open.pop()?),
            b' ' | b'\t' | b'\n' | b'\r' => {
                out.push_str(json.get(copied..start)?);
                copied = at;
            }
            b'-' | b'0'..=b'9' => {
                at = value_end(bytes, start);
                let number = json.get(start..at)?;
                if number.len() > 18 || !number.bytes().all(|byte| byte.is_ascii_digit()) {
                    let written = serde_json::to_string(&number.parse::<Number>().ok()?).ok()?;
                    (number.len() <= EXACT_DIGITS || written == number).then_some(())?;
                    out.push_str(json.get(copied..start)?);
                    out.push_str(&written);
                    copied = at;
                }
            }
            _ => {}
        }
    }
    out.push_str(json.get(copied..)?);
    Some(out)
}
