//! Reading one whole call out of a message.

use serde_json::{Map, Value};

use super::{ModelCall, Result, unreadable};
use crate::json::{if_rounded, tree};

pub type Node = tree::Node<'static>;
pub type Path = &'static [&'static str];

pub const CUT_SHORT: &str = "it was cut short";
pub const NOT_JSON: &str = "its arguments are not valid JSON";

/// A call, and what is needed to rewrite the item that holds it.
pub struct Found {
    pub call: ModelCall,
    /// Why it cannot be released whatever the verdict: clients would not agree on what it says.
    pub flaw: Option<&'static str>,
    /// The client has a part of it already, so it can only be let through as it is.
    pub begun: bool,
    arguments_at: Path,
    as_text: bool,
}

impl Found {
    /// A call whose arguments are a JSON value, or a string of JSON.
    pub fn new(item: &mut Node, id: Option<String>, name: Option<String>, arguments_at: Path) -> Result<Self> {
        let mut found = Self::free_form(item, id, name, arguments_at)?;
        if let Value::String(text) = &found.call.arguments {
            match tree::Node::parse(text.as_bytes()).and_then(|node| node.to_value()) {
                Ok(arguments) => (found.call.written, found.call.arguments) = (if_rounded(&arguments, text), arguments),
                Err(_) if text.trim().is_empty() => found.call.arguments = Map::new().into(),
                // Some clients repair broken JSON, into something that no rule has seen.
                Err(_) if text.contains(['{', '[']) => found.flaw = Some(NOT_JSON),
                Err(_) => {}
            }
        }
        Ok(found)
    }

    /// A call whose input is taken as it is.
    pub fn free_form(item: &mut Node, id: Option<String>, name: Option<String>, arguments_at: Path) -> Result<Self> {
        let arguments = item.at(arguments_at)?.map_or(Ok(Map::new().into()), |node| node.to_value())?;
        let written = item.at(arguments_at)?.and_then(|node| if_rounded(&arguments, &node.json()));
        let name = name.unwrap_or_default();
        let flaw = name.is_empty().then_some("it has no name");
        let as_text = arguments.is_string();
        Ok(Self {
            call: ModelCall { id, name, namespace: None, arguments, written },
            flaw,
            begun: false,
            arguments_at,
            as_text,
        })
    }

    /// Reads the name of the group that the tool belongs to.
    pub fn set_namespace(&mut self, item: &mut Node, key: &str) -> Result<()> {
        self.call.namespace = text(item, &[key])?;
        if item.at(&[key])?.is_some_and(|value| !value.json().starts_with('"')) {
            self.flaw = Some("its namespace is not a string");
        }
        Ok(())
    }

    /// Puts an admin's arguments in the item, in the form that its own had.
    pub fn edit(&self, item: &mut Node, arguments: Value) -> Result<()> {
        let Some((key, parent)) = self.arguments_at.split_last() else {
            let mut members = arguments.as_object().into_iter().flatten();
            return Ok(members.try_for_each(|(key, value)| item.set(key, value.clone()))?);
        };
        let arguments = if self.as_text && !arguments.is_string() { arguments.to_string().into() } else { arguments };
        Ok(item.at(parent)?.map_or(Ok(()), |parent| parent.set(key, arguments))?)
    }
}

/// The array at `path`. An object that JavaScript would index like one is refused.
pub fn list<'n>(node: &'n mut Node, path: &[&str]) -> Result<Option<&'n mut Vec<Node>>> {
    let Some(node) = node.at(path)? else { return Ok(None) };
    if node.at(&["0"])?.is_some() {
        return unreadable("an object stands in for a list");
    }
    Ok(node.items()?)
}

/// A string that is not empty.
pub fn text(node: &mut Node, path: &[&str]) -> Result<Option<String>> {
    Ok(node.string_at(path)?.filter(|text| !text.is_empty()))
}

/// Whether there is text at `path`. It is not decoded: a piece of text may end in half a surrogate pair.
pub fn has_text(node: &mut Node, path: &[&str]) -> Result<bool> {
    Ok(node.at(path)?.is_some_and(|text| text.json() != "\"\""))
}

pub fn is_true(node: &mut Node, key: &str) -> Result<bool> {
    Ok(node.at(&[key])?.is_some_and(|value| value.json() == "true"))
}

/// A whole number. JavaScript takes `"1"` and `1.0` for 1, and no client takes them for anything else.
pub fn number(node: &mut Node, key: &str) -> Result<Option<i64>> {
    let Some(json) = node.at(&[key])?.map(|value| value.json()) else { return Ok(None) };
    let digits = json.strip_suffix(".0").unwrap_or(json.trim_matches('"'));
    match digits.parse::<i32>() {
        Ok(number) if digits == "0" || !digits.starts_with(['0', '+']) => Ok(Some(number.into())),
        _ => unreadable("an index is not a whole number"),
    }
}

/// Clients read a negative one each in their own way.
pub fn index(node: &mut Node, key: &str) -> Result<Option<u64>> {
    number(node, key)?.map(|index| u64::try_from(index).or_else(|_| unreadable("an index is negative"))).transpose()
}

/// Those of `keys` that `node` has, as an object.
pub fn copy(node: &mut Node, keys: &[&str]) -> Result<Map<String, Value>> {
    let mut copy = Map::new();
    for &key in keys {
        if let Some(value) = node.at(&[key])? {
            copy.insert(key.to_owned(), value.to_value()?);
        }
    }
    Ok(copy)
}

/// Replaces the string at `path` if it is one of `old`.
pub fn replace(node: &mut Node, path: &[&str], old: &[&str], new: &str) -> Result<bool> {
    let found = node.string_at(path)?.is_some_and(|value| old.contains(&value.as_str()));
    if let Some(value) = node.at(path)?.filter(|_| found) {
        *value = new.into();
    }
    Ok(found)
}

/// Adds notices to a message's `content`, as paragraphs of their own. `spoke`: text has gone before it.
pub fn append_notices(message: &mut Node, notices: &[String], spoke: bool) -> Result<()> {
    if notices.is_empty() {
        return Ok(());
    }
    let notices = notices.join("\n\n");
    if let Some(parts) = message.items_at(&["content"])? {
        parts.push(serde_json::json!({"type": "text", "text": notices}).into());
        return Ok(());
    }
    let content = message.string_at(&["content"])?.unwrap_or_default();
    let gap = if spoke || !content.is_empty() { "\n\n" } else { "" };
    Ok(message.set("content", format!("{content}{gap}{notices}").as_str())?)
}
