//! Joins the pieces of one choice's streamed calls.
//!
//! Servers omit, reuse and repeat indexes, ids and names, and clients join them in different ways. However the
//! pieces are joined here, the client gets only the joined call that was judged.

use serde_json::json;

use crate::json::tree;
use crate::model::call::{self, Node};
use crate::model::{Result, check_open, unreadable};

#[derive(Default)]
pub struct Fragments {
    calls: Vec<Call>,
    legacy: Option<Call>,
    /// A second `function_call` would be appended to the first by the client.
    legacy_sent: bool,
    held: usize,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: Option<String>,
    custom: bool,
    name: String,
    arguments: String,
    /// Fields that we do not know, such as a signature.
    others: Vec<tree::Member<'static>>,
}

impl Fragments {
    pub fn held(&self) -> usize {
        self.held
    }

    pub fn take_from(&mut self, delta: &mut Node) -> Result<()> {
        if let Some(mut function) = delta.remove("function_call")?.filter(|call| call.json() != "null") {
            if self.legacy_sent {
                return unreadable("a function_call goes on after its finish reason");
            }
            let piece = Call::read_function(&mut function, false)?;
            self.held += piece.size(self.legacy.is_none());
            self.legacy.get_or_insert_default().append(piece)?;
        }
        let Some(mut entries) = delta.remove("tool_calls")? else { return Ok(()) };
        for entry in entries.items()?.into_iter().flatten() {
            let piece = Call::read(entry)?;
            let target = self.continued_by(&piece)?;
            self.held += piece.size(target.is_none());
            match target {
                Some(target) => self.calls[target].append(piece)?,
                None => {
                    check_open(self.calls.len())?;
                    self.calls.push(piece);
                }
            }
        }
        Ok(())
    }

    /// Whether the last call shows, by its closing brace, that nothing is missing.
    pub fn are_whole(&self) -> bool {
        let last = self.calls.last().or(self.legacy.as_ref());
        last.is_none_or(|call| !call.custom && tree::Node::parse(call.arguments.as_bytes()).is_ok())
    }

    /// Gives up the calls, as the message of a whole answer would have them.
    pub fn join(&mut self) -> Result<Node> {
        let mut message = Node::from(json!({}));
        if let Some(call) = self.legacy.take() {
            self.legacy_sent = true;
            message.set("function_call", json!({"name": call.name, "arguments": call.arguments}))?;
        }
        let calls = self.calls.drain(..).filter(|call| !call.name.is_empty() || !call.arguments.is_empty());
        message.set("tool_calls", calls.map(Call::into_node).collect::<Result<Vec<_>>>()?)?;
        self.held = 0;
        Ok(message)
    }

    fn continued_by(&self, piece: &Call) -> Result<Option<usize>> {
        let same_index = |call: &Call| piece.index.is_none() || call.index == piece.index;
        if piece.id.is_some()
            && let Some(known) = self.calls.iter().rposition(|call| call.id == piece.id && same_index(call))
        {
            return Ok(Some(known).filter(|&known| !self.calls[known].is_followed_by(piece)));
        }
        let Some(last) = self.calls.iter().rposition(same_index) else { return Ok(None) };
        let call = &self.calls[last];
        if piece.name.is_empty() {
            if piece.index.is_none() && self.calls.iter().any(|other| other.index != call.index) {
                return unreadable("a piece of a call has no index, while several calls are open");
            }
            return Ok(Some(last));
        }
        let new_id = piece.id.is_some() && call.id.is_some();
        Ok(Some(last).filter(|_| !new_id && !call.is_followed_by(piece)))
    }
}

impl Call {
    fn read(entry: &mut Node) -> Result<Self> {
        let (index, id) = (call::index(entry, "index")?, call::text(entry, &["id"])?);
        let mut piece = Self::default();
        for (key, custom) in [("function", false), ("custom", true)] {
            if let Some(mut function) = entry.remove(key)? {
                piece.append(Self::read_function(&mut function, custom)?)?;
            }
        }
        for key in ["index", "id", "type"] {
            entry.remove(key)?;
        }
        let mut others = entry.members()?.map(std::mem::take).unwrap_or_default();
        others.retain(|(_, value)| value.json() != "null");
        Ok(Self { index, id, others, ..piece })
    }

    fn read_function(function: &mut Node, custom: bool) -> Result<Self> {
        let name = function.string_at(&["name"])?.unwrap_or_default();
        let arguments = match function.at(&[if custom { "input" } else { "arguments" }])? {
            Some(arguments) => arguments.string_at(&[])?.unwrap_or_else(|| arguments.to_string()),
            None => String::new(),
        };
        Ok(Self { custom, name, arguments, ..Self::default() })
    }

    /// Whether a piece in this call's place starts another call.
    fn is_followed_by(&self, piece: &Self) -> bool {
        let starts_again = self.arguments.ends_with('}') && piece.arguments.starts_with('{');
        !piece.name.is_empty() && !self.arguments.is_empty() && (piece.name != self.name || starts_again)
    }

    fn append(&mut self, piece: Self) -> Result<()> {
        if !piece.name.is_empty() || !piece.arguments.is_empty() {
            if self.custom != piece.custom && !self.name.is_empty() {
                return unreadable("a call is both a function and a custom tool");
            }
            self.custom = piece.custom;
        }
        self.id = self.id.take().or(piece.id);
        if self.name != piece.name {
            self.name += &piece.name;
        }
        self.arguments += &piece.arguments;
        for member in piece.others {
            self.others.retain(|known| known.0 != member.0);
            self.others.push(member);
            if self.others.len() > MAX_OTHERS {
                return unreadable("a call has too many fields");
            }
        }
        Ok(())
    }

    fn size(&self, is_new: bool) -> usize {
        let others = self.others.iter().map(|(key, value)| key.len() + value.json().len()).sum::<usize>();
        let id = self.id.as_ref().map_or(0, String::len);
        usize::from(is_new) * size_of::<Self>() + id + self.name.len() + self.arguments.len() + others
    }

    fn into_node(self) -> Result<Node> {
        let (kind, input) = if self.custom { ("custom", "input") } else { ("function", "arguments") };
        let function = json!({"name": self.name, input: self.arguments});
        let mut node = Node::from(json!({"index": 0, "id": self.id, "type": kind, kind: function}));
        if self.id.is_none() {
            node.remove("id")?;
        }
        node.members()?.into_iter().for_each(|members| members.extend(self.others.iter().cloned()));
        Ok(node)
    }
}

const MAX_OTHERS: usize = 64;
