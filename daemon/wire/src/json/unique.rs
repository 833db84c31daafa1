//! JSON that has one meaning, for the guard to read.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Parses `text`, refusing a key that appears twice in one object, nesting past 128 levels, and too many values.
/// Half a surrogate pair, which JavaScript writes for a string cut inside an emoji, becomes U+FFFD.
pub fn parse_unique(text: &[u8]) -> serde_json::Result<Value> {
    if super::has_too_many_values(text) {
        return Err(Error::custom(format_args!("it has more than {} values", super::MAX_VALUES)));
    }
    let parse = |text| serde_json::from_slice(text).map(|Unique(value)| value);
    parse(text).or_else(|_| serde_json::from_slice(&without_lone_surrogates(text)).map(|Unique(value)| value))
}

fn without_lone_surrogates(text: &[u8]) -> Vec<u8> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (text.to_vec(), 0);
    while let Some(offset) = text.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        match (unit(at), unit(at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => at += 6,
            (Some(0xD800..=0xDFFF), _) => mended[at..at + 6].copy_from_slice(b"\\ufffd"),
            _ => {}
        }
        at += 2;
    }
    mended
}

struct Unique(Value);

impl<'de> Deserialize<'de> for Unique {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder).map(Self)
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut sequence: S) -> Result<Value, S::Error> {
        let mut items = Vec::new();
        while let Some(Unique(item)) = sequence.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Value, M::Error> {
        let mut members = Map::new();
        while let Some((key, Unique(value))) = map.next_entry::<String, _>()? {
            match members.entry(key) {
                serde_json::map::Entry::Vacant(entry) => entry.insert(value),
                serde_json::map::Entry::Occupied(entry) => {
                    let key: String = entry.key().chars().take(64).collect();
                    return Err(M::Error::custom(format_args!("the key {key:?} appears twice in one object")));
                }
            };
        }
        Ok(members.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let value = parse_unique(br#"["\ud83d\ude00", "a\ud83d", "\ude00\ud83d\n", "\\ud83d"]"#).unwrap();
        assert_eq!(value, json!(["😀", "a\u{fffd}", "\u{fffd}\u{fffd}\n", "\\ud83d"]));
    }

    #[test]
    fn a_repeated_key_is_refused_at_any_depth() {
        let error = parse_unique(br#"[{"a":{"url":1,"\u0075rl":2}}]"#).unwrap_err();
        assert!(error.to_string().contains(r#""url" appears twice"#), "{error}");
    }
}
