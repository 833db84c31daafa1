//! Builds a call's arguments from `partialArgs`: values, or pieces of strings, each at a JSON path.

use serde_json::{Map, Value};

use crate::model::call::{self, Node};
use crate::model::{Result, unreadable};

const MAX_DEPTH: usize = 64;

pub struct Partial {
    /// The part that opened the call. It has the name, the id and the signature.
    part: Node,
    pub name: String,
    arguments: Value,
    pub size: usize,
    /// If the client has the first pieces: the later ones.
    pub unsent: Option<Vec<Node>>,
}

impl Partial {
    /// Adds a part to the open call, or opens one with it.
    pub fn extend(open: Option<Self>, mut part: Node) -> Result<Self> {
        let mut partial = match open {
            Some(open) => open,
            None => Self {
                name: part.string_at(&["functionCall", "name"])?.unwrap_or_default(),
                size: part.json().len(),
                part: part.clone(),
                arguments: Map::new().into(),
                unsent: None,
            },
        };
        if let Some(unsent) = &mut partial.unsent {
            partial.size += part.json().len();
            unsent.push(part.clone());
        }
        if let (Some(id), Some(function)) =
            (call::text(&mut part, &["functionCall", "id"])?, partial.part.at(&["functionCall"])?)
        {
            function.set("id", id.as_str())?;
        }
        if let Some(signature) = part.remove(super::SIGNATURE)? {
            partial.part.set(super::SIGNATURE, signature)?;
        }
        if let Some(arguments) = part.at(&["functionCall", "args"])?.filter(|arguments| arguments.json() != "{}") {
            partial.size += arguments.json().len();
            partial.arguments = arguments.to_value()?;
        }
        for piece in call::list(&mut part, &["functionCall", "partialArgs"])?.into_iter().flatten() {
            partial.size += piece.json().len();
            let path = piece.string_at(&["jsonPath"])?.unwrap_or_default();
            let Some(place) = locate(&mut partial.arguments, &path) else {
                return unreadable("a partial argument's jsonPath leads nowhere");
            };
            let value = call::copy(piece, &["stringValue", "numberValue", "boolValue"])?.into_values().next();
            match (place, value) {
                (Value::String(text), Some(Value::String(more))) => *text += &more,
                (place, Some(value)) => *place = value,
                (_, None) => {}
            }
        }
        Ok(partial)
    }

    /// The call as one part. One that is not `whole` keeps its `willContinue`.
    pub fn into_part(mut self, whole: bool) -> Result<Node> {
        if let Some(function) = self.part.at(&["functionCall"])? {
            function.remove("partialArgs")?;
            function.set("args", self.arguments)?;
            if whole {
                function.remove("willContinue")?;
            }
        }
        Ok(self.part)
    }
}

/// Follows a path such as `$.a['b'][0]`, making what is missing.
fn locate<'v>(mut value: &'v mut Value, path: &str) -> Option<&'v mut Value> {
    let mut rest = path.strip_prefix('$')?;
    for _ in 0..MAX_DEPTH {
        let key;
        (key, rest) = match rest.split_at_checked(1) {
            None => return rest.is_empty().then_some(value),
            Some((".", after)) => after.split_at(after.find(['.', '[']).unwrap_or(after.len())),
            Some(("[", after)) if after.starts_with('\'') => after[1..].split_once("']")?,
            Some(("[", after)) if after.starts_with('"') => after[1..].split_once("\"]")?,
            Some(("[", after)) => {
                let (index, after) = after.split_once(']')?;
                (value, rest) = (item(value, index.parse().ok()?)?, after);
                continue;
            }
            Some(_) => return None,
        };
        if value.is_null() {
            *value = Map::new().into();
        }
        value = value.as_object_mut()?.entry(key).or_insert(Value::Null);
    }
    None
}

fn item(value: &mut Value, index: usize) -> Option<&mut Value> {
    if value.is_null() {
        *value = Value::Array(Vec::new());
    }
    let items = value.as_array_mut()?;
    if index == items.len() {
        items.push(Value::Null);
    }
    items.get_mut(index)
}
