//! An editable JSON tree that opens only what is looked at. All else keeps its bytes: big numbers, escapes, key order.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use serde_json::Value;
use serde_json::value::RawValue;
use toolgate_spelling::same_key;

use super::Valid;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("invalid JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    /// Parsers disagree on which of the two counts.
    #[error("the key {0:?} appears twice in one object")]
    Duplicate(String),
    #[error("an array or object has more than {MAX_ITEMS} items")]
    TooMany,
}

pub type Member<'a> = (Cow<'a, str>, Node<'a>);

/// A JSON value. `to_string` writes it. Reading takes `&mut self`, because it opens the containers on the way.
///
/// Keys are found as the most lenient client would find them: see [`same_key`].
#[derive(Clone, Debug)]
pub struct Node<'a>(Form<'a>);

#[derive(Clone, Debug)]
enum Form<'a> {
    /// Valid JSON with no space around it.
    Text(Cow<'a, str>),
    Object(Vec<Member<'a>>),
    Array(Vec<Node<'a>>),
}

impl<'a> Node<'a> {
    /// Checks the syntax of all of `bytes`, in linear time and without recursion.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        Ok(Valid::from(serde_json::from_slice::<&RawValue>(bytes)?).into())
    }

    /// The members, if this is an object.
    pub fn members(&mut self) -> Result<Option<&mut Vec<Member<'a>>>, Error> {
        self.open('{')?;
        Ok(if let Form::Object(members) = &mut self.0 { Some(members) } else { None })
    }

    /// The items, if this is an array.
    pub fn items(&mut self) -> Result<Option<&mut Vec<Self>>, Error> {
        self.open('[')?;
        Ok(if let Form::Array(items) = &mut self.0 { Some(items) } else { None })
    }

    /// The value under a path of keys. `null` counts as absent.
    pub fn at(&mut self, path: &[&str]) -> Result<Option<&mut Self>, Error> {
        let mut node = self;
        for key in path {
            let Some(members) = node.members()? else { return Ok(None) };
            let Some(index) = position(members, key)? else { return Ok(None) };
            node = &mut members[index].1;
        }
        Ok(Some(node).filter(|node| !matches!(&node.0, Form::Text(text) if text == "null")))
    }

    /// The array under a path of keys.
    pub fn items_at(&mut self, path: &[&str]) -> Result<Option<&mut Vec<Self>>, Error> {
        self.at(path)?.map_or(Ok(None), Self::items)
    }

    /// The string under a path of keys.
    pub fn string_at(&mut self, path: &[&str]) -> Result<Option<String>, Error> {
        match self.at(path)? {
            Some(Self(Form::Text(text))) if text.starts_with('"') => Ok(Some(serde_json::from_str(text)?)),
            _ => Ok(None),
        }
    }

    /// Replaces or adds a member. Does nothing unless this is an object.
    pub fn set(&mut self, key: &str, value: impl Into<Self>) -> Result<(), Error> {
        let Some(members) = self.members()? else { return Ok(()) };
        match position(members, key)? {
            Some(index) => members[index].1 = value.into(),
            None => members.push((key.to_owned().into(), value.into())),
        }
        Ok(())
    }

    pub fn remove(&mut self, key: &str) -> Result<Option<Self>, Error> {
        let Some(members) = self.members()? else { return Ok(None) };
        Ok(position(members, key)?.map(|index| members.remove(index).1))
    }

    /// This value's JSON, borrowed if it was never opened.
    pub fn json(&self) -> Cow<'_, str> {
        match &self.0 {
            Form::Text(text) => Cow::Borrowed(text),
            _ => Cow::Owned(self.to_string()),
        }
    }

    /// The whole value, parsed. A duplicate key at any depth is an error.
    pub fn to_value(&self) -> Result<Value, Error> {
        Ok(super::parse_unique(self.json().as_bytes())?)
    }

    pub fn into_owned(self) -> Node<'static> {
        Node(match self.0 {
            Form::Text(text) => Form::Text(text.into_owned().into()),
            Form::Array(items) => Form::Array(items.into_iter().map(Self::into_owned).collect()),
            Form::Object(members) => Form::Object(
                members.into_iter().map(|(key, value)| (key.into_owned().into(), value.into_owned())).collect(),
            ),
        })
    }

    fn open(&mut self, bracket: char) -> Result<(), Error> {
        match &self.0 {
            Form::Text(Cow::Borrowed(text)) if text.starts_with(bracket) => *self = Self::split(text)?,
            Form::Text(Cow::Owned(text)) if text.starts_with(bracket) => *self = Node::split(text)?.into_owned(),
            _ => {}
        }
        Ok(())
    }

    fn split(text: &'a str) -> Result<Self, Error> {
        if text.starts_with('[') {
            return bounded(Valid(text).parts().map(|item| Ok(item.into()))).map(|items| Self(Form::Array(items)));
        }
        let members = bounded(Valid(text).members().map(|(key, value)| {
            let escaped = || serde_json::from_str::<String>(key.text()).map(Cow::Owned);
            Ok((key.plain_string().map_or_else(escaped, |key| Ok(key.into()))?, value.into()))
        }))?;
        match repeated_key(&members) {
            Some(key) => Err(Error::Duplicate(key.chars().take(64).collect())),
            None => Ok(Self(Form::Object(members))),
        }
    }
}

fn repeated_key<'m>(members: &'m [Member]) -> Option<&'m str> {
    let mut keys = members.iter().map(|(key, _)| key.as_ref());
    // Comparing a few keys costs less than hashing them.
    if members.len() <= 16 {
        return keys.enumerate().find(|&(at, key)| members[..at].iter().any(|seen| seen.0 == key)).map(|(_, key)| key);
    }
    let mut seen = HashSet::with_capacity(members.len());
    keys.find(|&key| !seen.insert(key))
}

fn position(members: &[Member], key: &str) -> Result<Option<usize>, Error> {
    let mut found = members.iter().enumerate().filter(|(_, member)| same_key(&member.0, key));
    match (found.next(), found.next()) {
        (first, None) => Ok(first.map(|(index, _)| index)),
        _ => Err(Error::Duplicate(key.to_owned())),
    }
}

/// An opened item takes some fifty bytes, and can be two in the input.
const MAX_ITEMS: usize = 1 << 20;

fn bounded<T>(items: impl Iterator<Item = Result<T, Error>>) -> Result<Vec<T>, Error> {
    items.enumerate().map(|(at, item)| if at < MAX_ITEMS { item } else { Err(Error::TooMany) }).collect()
}

impl<'a> From<Valid<'a>> for Node<'a> {
    fn from(json: Valid<'a>) -> Self {
        Self(Form::Text(json.text().into()))
    }
}

impl From<Value> for Node<'_> {
    fn from(value: Value) -> Self {
        Self(Form::Text(value.to_string().into()))
    }
}

impl From<&str> for Node<'_> {
    fn from(text: &str) -> Self {
        Value::from(text).into()
    }
}

impl From<Vec<Self>> for Node<'_> {
    fn from(items: Vec<Self>) -> Self {
        Self(Form::Array(items))
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let comma = |index| if index == 0 { "" } else { "," };
        match &self.0 {
            Form::Text(text) => out.write_str(text),
            Form::Array(items) => {
                out.write_str("[")?;
                for (index, item) in items.iter().enumerate() {
                    write!(out, "{}{item}", comma(index))?;
                }
                out.write_str("]")
            }
            Form::Object(members) => {
                out.write_str("{")?;
                for (index, (key, value)) in members.iter().enumerate() {
                    write!(out, "{}{}:{value}", comma(index), Value::from(key.as_ref()))?;
                }
                out.write_str("}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_leaves_the_rest_as_it_was() {
        let text = br#" {"z":123456789012345678901234567890, "a":{"list":[1.0, {"x": "\u00e9"}, 3]}} "#;
        let mut tree = Node::parse(text).unwrap();
        tree.items_at(&["a", "list"]).unwrap().unwrap().pop();
        tree.set("new", "\"").unwrap();
        let expected = r#"{"z":123456789012345678901234567890,"a":{"list":[1.0,{"x": "\u00e9"}]},"new":"\""}"#;
        assert_eq!(tree.into_owned().to_string(), expected);
    }

    #[test]
    fn keys_are_found_in_any_spelling_but_only_once() {
        for key in ["tool_calls", "toolCalls", "TOOL_CALL\u{17f}", r"tool_c\u0061lls", r"tool_calls\u0000x"] {
            let one = format!(r#"{{"{key}":"x"}}"#);
            assert_eq!(Node::parse(one.as_bytes()).unwrap().string_at(&["tool_calls"]).unwrap().unwrap(), "x");
            let two = format!(r#"{{"{key}":"x","tool_calls":"y"}}"#);
            let found = Node::parse(two.as_bytes()).unwrap().string_at(&["tool_calls"]);
            assert!(matches!(found, Err(Error::Duplicate(_))), "{key}");
        }
        assert_eq!(Node::parse(br#"{"_meta":"x"}"#).unwrap().string_at(&["meta"]).unwrap(), None);
    }

    #[test]
    fn a_repeated_key_is_found_among_few_or_many() {
        for others in [0, 14, 15, 100] {
            let others: String = (0..others).map(|key| format!(r#""{key}":0,"#)).collect();
            let opens =
                |last| Node::parse(format!(r#"{{"a":0,{others}"{last}":0}}"#).as_bytes()).unwrap().members().is_ok();
            assert_eq!(["b", "a", r"\u0061"].map(opens), [true, false, false]);
        }
    }

    #[test]
    fn too_many_items_are_refused() {
        let text = format!("[{}0]", "0,".repeat(MAX_ITEMS));
        assert!(matches!(Node::parse(text.as_bytes()).unwrap().items(), Err(Error::TooMany)));
    }

    #[test]
    fn deep_nesting_needs_no_stack() {
        let text = "[".repeat(200_000) + &"]".repeat(200_000);
        assert_eq!(Node::parse(text.as_bytes()).unwrap().items().unwrap().unwrap().len(), 1);
    }
}
