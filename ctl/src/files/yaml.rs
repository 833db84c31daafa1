//! Writing YAML that reads back to the same text, and is safe to show on a terminal.

use crate::terminal::output::{escape, is_hidden};
use anyhow::Result;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::{DoubleQuoted, FlowSeq, ser_options};

pub fn to_yaml(value: &Value) -> Result<String> {
    let options = ser_options! { prefer_block_scalars: false, compact_list_indent: false };
    let yaml = serde_saphyr::to_string_with_options(&Styled(value), options)?;
    // Such characters stand only in double quotes, where an escape means the same.
    Ok(escape(&yaml, |c| c != '\n' && is_hidden(c), |c| format!("\\U{:08x}", u32::from(c))))
}

struct Styled<'a>(&'a Value);

impl Serialize for Styled<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) if text.contains(is_hidden) => DoubleQuoted(text).serialize(serializer),
            Value::Array(items) if items.iter().any(Value::is_string) => {
                FlowSeq(items.iter().map(Styled).collect::<Vec<_>>()).serialize(serializer)
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Styled)),
            Value::Object(entries) => serializer.collect_map(entries.iter().map(|(key, value)| (key, Styled(value)))),
            scalar => scalar.serialize(serializer),
        }
    }
}
