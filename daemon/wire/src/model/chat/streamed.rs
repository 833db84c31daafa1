//! One streamed call, and the entries that it is put together from.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::json;
use toolgate_spelling::same_key;

use crate::json::{parse_unique, tree};
use crate::model::call::{self, Node};
use crate::model::pieces::{Joined, Piece};
use crate::model::{LATE_PIECE, Result, unreadable};

const MAX_OTHERS: usize = 64;

type Members = Vec<tree::Member<'static>>;

/// One entry of a delta.
#[derive(Default)]
pub struct Entry {
    pub index: Option<i64>,
    pub id: Option<String>,
    kind: Option<String>,
    pub custom: bool,
    pub name: String,
    pub arguments: Piece,
    /// Fields that we do not know, such as a signature: the entry's, and its function's.
    others: [Members; 2],
}

#[derive(Default)]
pub struct Call {
    /// All but the arguments.
    pub head: Entry,
    pub arguments: Joined,
    /// A digest of the arguments, once the call has left.
    pub left_as: Option<u64>,
    pub begun: Option<Begun>,
    /// It has the index and the name of the call before it. Without arguments, it is only that call's labels again.
    pub echoes: bool,
}

/// How much of a call the client had before calls were held.
#[derive(Clone, Copy)]
pub struct Begun {
    pub index: Option<i64>,
    pub name: usize,
    pub arguments: usize,
}

impl Entry {
    pub fn read(entry: &mut Node) -> Result<Self> {
        let (index, id) = (call::number(entry, "index")?, call::text(entry, &["id"])?);
        let (kind, mut read) = (call::text(entry, &["type"])?, Self::default());
        for (key, custom) in [("function", false), ("custom", true)] {
            let Some(mut function) = entry.remove(key)? else { continue };
            match Self::read_function(&mut function, custom)? {
                function if !read.says_anything() && (function.says_anything() || !custom) => read = function,
                function if function.says_anything() => return unreadable(BOTH_KINDS),
                _ => {}
            }
        }
        read.others[0] = others(entry, &["index", "id", "type"])?;
        Ok(Self { index, id, kind, ..read })
    }

    pub fn read_function(function: &mut Node, custom: bool) -> Result<Self> {
        let key = if custom { "input" } else { "arguments" };
        let (name, arguments) = (function.string_at(&["name"])?.unwrap_or_default(), Piece::at(function, &[key])?);
        let others = [Vec::new(), others(function, &["name", key])?];
        Ok(Self { custom, name, arguments, others, ..Self::default() })
    }

    fn says_anything(&self) -> bool {
        !self.name.is_empty() || !self.arguments.is_empty()
    }

    pub fn size(&self) -> usize {
        let others = self.others.iter().flatten().map(|(key, value)| key.len() + value.json().len()).sum::<usize>();
        let labels = self.id.iter().chain(&self.kind).map(String::len).sum::<usize>();
        labels + self.name.len() + self.arguments.len() + others
    }
}

const BOTH_KINDS: &str = "a call is both a function and a custom tool";

fn others(object: &mut Node, known: &[&str]) -> Result<Members> {
    let mut others = object.members()?.map(std::mem::take).unwrap_or_default();
    others.retain(|(key, value)| !known.iter().any(|known| same_key(known, key)) && value.json() != "null");
    Ok(others)
}

impl Call {
    pub fn at(index: Option<i64>, echoes: bool) -> Self {
        Self { head: Entry { index, ..Entry::default() }, echoes, ..Self::default() }
    }

    /// Whether an entry in this call's place starts another call.
    pub fn is_followed_by(&self, entry: &Entry) -> bool {
        let new_id = entry.id.is_some() && self.head.id.is_some() && entry.id != self.head.id;
        let is_named = !entry.name.is_empty() && !self.head.name.is_empty();
        let new_name = is_named && entry.name != self.head.name;
        if self.head.custom {
            return (new_id && is_named) || (new_name && !self.arguments.is_blank());
        }
        if self.left_as.is_some() || self.arguments.is_closed() {
            return new_name || (new_id && is_named) || ((is_named || new_id) && entry.arguments.opens_an_object());
        }
        // Some servers make up an id for each piece.
        new_id && (new_name || (is_named && entry.index.is_none() && self.arguments.is_blank()))
    }

    /// Returns the bytes that this holds.
    pub fn append(&mut self, entry: Entry) -> Result<usize> {
        let head = &mut self.head;
        if self.left_as.is_some() {
            let adds = !entry.arguments.is_blank() || !(entry.name.is_empty() || entry.name == head.name);
            return if adds { unreadable(LATE_PIECE) } else { Ok(0) };
        }
        if entry.says_anything() {
            if head.custom != entry.custom && !head.name.is_empty() {
                return unreadable(BOTH_KINDS);
            }
            head.custom = entry.custom;
        }
        let before = head.size();
        self.arguments.push(&entry.arguments)?;
        // A name is repeated, or grows, or comes in pieces.
        head.name =
            if entry.name.starts_with(&head.name) { entry.name } else { std::mem::take(&mut head.name) + &entry.name };
        head.id = entry.id.filter(|_| self.begun.is_none()).or(head.id.take());
        head.kind = entry.kind.or(head.kind.take());
        for (known, new) in head.others.iter_mut().zip(entry.others) {
            for member in new {
                known.retain(|known| known.0 != member.0);
                known.push(member);
                if known.len() > MAX_OTHERS {
                    return unreadable("a call has too many fields");
                }
            }
        }
        Ok(head.size().saturating_sub(before) + entry.arguments.len())
    }

    /// Some servers put an empty entry in every chunk.
    pub fn is_padding(&self) -> bool {
        let Entry { id, name, others, .. } = &self.head;
        self.arguments.is_blank()
            && (self.echoes || (name.is_empty() && id.is_none() && others.iter().all(Vec::is_empty)))
    }

    pub fn is(&self, entry: &Entry) -> bool {
        let mut arguments = Joined::default();
        if entry.name != self.head.name || arguments.push(&entry.arguments).is_err() {
            return false;
        }
        let value = |arguments| parse_unique(text_of(arguments).as_bytes()).ok();
        match self.left_as {
            Some(left_as) => digest(&arguments) == left_as,
            None => {
                text_of(&arguments) == text_of(&self.arguments)
                    || value(&arguments).is_some_and(|own| Some(own) == value(&self.arguments))
            }
        }
    }

    /// The function, with all its arguments.
    pub fn leave(&mut self) -> Result<Node> {
        self.left_as = Some(digest(&self.arguments));
        let (arguments, key) =
            (std::mem::take(&mut self.arguments), if self.head.custom { "input" } else { "arguments" });
        let mut function = Node::from(json!({"name": self.head.name}));
        function.set(key, arguments.text())?;
        function.members()?.into_iter().for_each(|members| members.append(&mut self.head.others[1]));
        Ok(function)
    }

    pub fn leave_as_tool_call(&mut self) -> Result<Node> {
        let key = if self.head.custom { "custom" } else { "function" };
        let kind = self.head.kind.take().filter(|kind| !["custom", "function"].contains(&kind.as_str()));
        let mut node = Node::from(json!({"index": 0, "id": self.head.id, "type": kind.as_deref().unwrap_or(key)}));
        node.set(key, self.leave()?)?;
        if self.head.id.is_none() {
            node.remove("id")?;
        }
        node.members()?.into_iter().for_each(|members| members.append(&mut self.head.others[0]));
        Ok(node)
    }
}

fn text_of(arguments: &Joined) -> &str {
    if arguments.is_blank() { "{}" } else { arguments.text().trim() }
}

/// Only tells a repeat, which is dropped, from a contradiction, which is refused.
fn digest(arguments: &Joined) -> u64 {
    let mut hasher = DefaultHasher::new();
    text_of(arguments).hash(&mut hasher);
    hasher.finish()
}
