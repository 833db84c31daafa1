//! Joins the pieces of one choice's streamed calls.
//!
//! Servers omit, reuse and repeat indexes, ids and names, and clients join them in different ways. However the
//! pieces are joined here, the client gets only the joined call that was judged.

use serde_json::json;

use super::streamed::{Begun, Call, Entry};
use crate::model::call::Node;
use crate::model::{Result, check_open, unreadable};

/// The most bytes of id and name by which a call is still known after it has left.
const MAX_REMEMBERED: usize = 256;

#[derive(Default)]
pub struct Fragments {
    /// Those that have left come first.
    calls: Vec<Call>,
    left: usize,
    legacy: Option<Call>,
    held: usize,
}

/// A choice's calls, as the message of a whole answer would have them.
pub struct Joint {
    pub message: Node,
    /// For each of `tool_calls`, and then for `function_call`.
    pub begun: Vec<Option<Begun>>,
}

impl Fragments {
    pub fn held(&self) -> usize {
        self.held
    }

    pub fn take_from(&mut self, delta: &mut Node) -> Result<()> {
        if let Some(mut function) = delta.remove("function_call")?.filter(|call| call.json() != "null") {
            let (entry, is_new) = (Entry::read_function(&mut function, false)?, self.legacy.is_none());
            self.held += self.legacy.get_or_insert_default().append(entry)? + usize::from(is_new) * size_of::<Call>();
        }
        let Some(mut entries) = delta.remove("tool_calls")? else { return Ok(()) };
        for entry in entries.items()?.into_iter().flatten() {
            let entry = Entry::read(entry)?;
            let target = match self.continued_by(&entry)? {
                Some(target) => target,
                None => {
                    check_open(self.calls.len())?;
                    let before =
                        self.calls.iter().rfind(|call| entry.index.is_some() && call.head.index == entry.index);
                    let echoes = before.is_some_and(|call| call.head.name == entry.name);
                    self.calls.push(Call::at(entry.index, echoes));
                    self.held += size_of::<Call>();
                    self.calls.len() - 1
                }
            };
            self.held += self.calls[target].append(entry)?;
        }
        Ok(())
    }

    /// Whether no further piece can belong to any of the calls, and none is missing before them.
    pub fn are_closed(&self) -> bool {
        let is_in_turn = |call: &Call| call.head.index.is_none_or(|index| index < self.calls.len() as i64);
        self.open().all(|call| {
            !call.head.custom && !call.head.name.is_empty() && call.arguments.is_closed() && is_in_turn(call)
        })
    }

    /// Whether every call shows, by its JSON, that nothing is missing.
    pub fn are_whole(&self) -> bool {
        self.open().all(|call| !call.head.custom && call.arguments.is_json())
    }

    /// Whether no call shows that something is missing.
    pub fn may_be_whole(&self) -> bool {
        self.open().all(|call| call.head.custom || call.arguments.is_blank() || call.arguments.is_json())
    }

    /// Whether a `message` beside the deltas has only the calls that they had.
    pub fn are_repeated_by(&self, message: &mut Node) -> Result<bool> {
        let mut repeated = true;
        if let Some(function) = message.at(&["function_call"])? {
            let entry = Entry::read_function(function, false)?;
            repeated &= self.legacy.as_ref().is_some_and(|call| call.is(&entry));
        }
        for (count, entry) in message.items_at(&["tool_calls"])?.into_iter().flatten().enumerate() {
            check_open(count)?;
            let entry = Entry::read(entry)?;
            let by_index = self.calls.iter().find(|call| call.head.index == i64::try_from(count).ok());
            repeated = repeated && self.calls.get(count).into_iter().chain(by_index).any(|call| call.is(&entry));
        }
        Ok(repeated)
    }

    /// The client has every piece so far.
    pub fn hand_over(&mut self) {
        for call in self.calls[self.left..].iter_mut().chain(&mut self.legacy) {
            let (name, arguments) = (call.head.name.len(), call.arguments.text().len());
            call.begun = Some(Begun { index: call.head.index, name, arguments });
        }
    }

    /// Gives up the calls, in the order of their indexes if those say anything.
    pub fn join(&mut self) -> Result<Joint> {
        let open = &mut self.calls[self.left..];
        let mut indexes: Vec<_> = open.iter().filter_map(|call| call.head.index.filter(|&index| index >= 0)).collect();
        indexes.sort_unstable();
        indexes.dedup();
        if indexes.len() == open.len() && open.iter().all(|call| call.begun.is_none()) {
            open.sort_by_key(|call| call.head.index);
        }
        let (mut message, mut calls, mut begun) = (Node::from(json!({})), Vec::new(), Vec::new());
        for call in open.iter_mut().filter(|call| !call.is_padding()) {
            begun.push(call.begun);
            calls.push(call.leave_as_tool_call()?);
        }
        if let Some(call) = self.legacy.as_mut().filter(|call| call.left_as.is_none()) {
            begun.push(call.begun);
            message.set("function_call", call.leave()?)?;
        }
        message.set("tool_calls", calls)?;
        self.calls.retain(|call| call.left_as.is_some() && call.head.size() <= MAX_REMEMBERED);
        (self.left, self.held) = (self.calls.len(), 0);
        Ok(Joint { message, begun })
    }

    fn open(&self) -> impl Iterator<Item = &Call> {
        self.calls[self.left..]
            .iter()
            .filter(|call| !call.is_padding())
            .chain(self.legacy.iter().filter(|call| call.left_as.is_none()))
    }

    fn continued_by(&self, entry: &Entry) -> Result<Option<usize>> {
        let same_index = |call: &Call| entry.index.is_none() || call.head.index == entry.index;
        let same_id = |call: &Call| entry.id.is_some() && call.head.id == entry.id && same_index(call);
        let known = entry.id.as_ref().and_then(|_| self.calls.iter().rposition(same_id));
        let Some(found) = known.or_else(|| self.calls.iter().rposition(same_index)) else {
            return Ok(self.at_position(entry));
        };
        let call = &self.calls[found];
        let is_bare = known.is_none() && entry.index.is_none() && entry.name.is_empty() && !entry.arguments.is_empty();
        if is_bare && self.calls.iter().any(|other| other.head.index != call.head.index) {
            return unreadable("a piece of a call has no index, while several calls are open");
        }
        Ok(Some(found).filter(|_| !call.is_followed_by(entry)))
    }

    /// Python's SDK takes an index as a place in its list, where -1 is the last.
    fn at_position(&self, entry: &Entry) -> Option<usize> {
        let index = entry.index.filter(|_| entry.name.is_empty() && entry.id.is_none())?;
        let position = usize::try_from(if index < 0 { index + self.calls.len() as i64 } else { index }).ok()?;
        let call = self.calls.get(position)?;
        (index < 0 || call.head.index.is_none_or(|own| own < 0)).then_some(position)
    }
}
