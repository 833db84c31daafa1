//! What each API adds: how its events make a turn, and how a turn is appended to a request.

mod anthropic;
mod chat;
mod gemini;
mod interactions;
mod ollama;
mod responses;

use serde_json::{Value, json};

use super::turn::Turn;
use super::usage::Counts;
use crate::json::tree;
use crate::model::call::{Node, Path};
use crate::model::framing::Message;
use crate::model::slots::layout::{Held, Layout};
use crate::model::{Api, Result};

pub fn of(api: Api) -> Option<&'static dyn Joinable> {
    match api {
        Api::Anthropic => Some(&anthropic::Anthropic),
        Api::Chat => Some(&chat::Chat),
        Api::Gemini => Some(&gemini::Gemini),
        Api::Interactions => Some(&interactions::Interactions),
        Api::Ollama => Some(&ollama::Ollama),
        Api::Responses => Some(&responses::Responses),
        _ => None,
    }
}

/// An event's part in its round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A client takes it only once.
    Opening,
    Content,
    /// It tells the client that the turn is over.
    Ending,
    /// An ending after which nothing more comes.
    Last,
    Failure,
}

#[derive(Debug, PartialEq)]
pub enum Part {
    Text(String),
    /// A client may leave it out of its history.
    Reasoning,
    /// With what every client keeps of it.
    Call(String),
    /// The id of an item that the vendor has stored.
    Reference(String),
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    Model,
    User,
    Other,
}

/// A joined answer, in a later round.
pub struct SoFar<'a> {
    /// All that the client has been sent.
    pub shown: &'a Turn,
    /// The parts of the rounds before.
    pub earlier: &'a [Value],
    pub round: &'a Turn,
}

pub struct Fields {
    /// The last segment of the path that asks for an answer, if other paths of the API take such a body too.
    pub last_segment: Option<&'static str>,
    /// A key that the whole request may stand under.
    pub wrapper: Path,
    pub history: &'static str,
    /// Where a request names the stored answer that it goes on from.
    pub previous: Option<Path>,
    pub has_references: bool,
    /// Where a request says what form the answer's text must have.
    pub format: &'static [Path],
    /// The key of a slot's number. Without slots, an answer is a row of chunks.
    pub index: Option<&'static str>,
    pub usage: Counts,
}

impl Fields {
    const PLAIN: Self = Self {
        last_segment: None,
        wrapper: &[],
        history: "messages",
        previous: None,
        has_references: false,
        format: &[],
        index: None,
        usage: Counts { at: &[], output: &[], details: &[], total: None },
    };
}

/// A turn is a list of parts. A request's history is a list of entries, of which a turn makes one or several.
pub trait Joinable: Send + Sync {
    fn fields(&self) -> &'static Fields;

    // The answer.

    /// Of a document, only whether it is a failure counts.
    fn role(&self, event: &Value) -> Role;

    fn gather(&self, turn: &mut Turn, event: &Value);

    fn gather_document(&self, turn: &mut Turn, document: &Value) {
        self.gather(turn, document);
    }

    /// Makes a later round's event fit the answer that the client has had so far.
    fn adapt(&self, _event: &mut Node, _so_far: SoFar) -> Result<()> {
        Ok(())
    }

    /// What [`Self::adapt`] makes of a whole part.
    fn adapt_part(&self, _part: &mut Value, _earlier: &[Value]) {}

    /// The content of a later round's opening, as events of its own.
    fn unpack_opening(&self, _opening: &Value) -> Vec<Message> {
        Vec::new()
    }

    /// Moves an ending's content, if it has any, to an event of its own.
    fn take_content(&self, _ending: &mut Node) -> Result<Option<Node>> {
        Ok(None)
    }

    /// The list of parts in a document or an ending.
    fn parts_in<'n>(&self, _ending: &'n mut Node) -> Result<Option<&'n mut Vec<Node>>> {
        Ok(None)
    }

    /// Adds parts around a whole answer's own. False if this is no answer.
    fn surround(&self, ending: &mut Node, before: &[Value], after: &[Value]) -> Result<bool> {
        let Some(list) = self.parts_in(ending)? else { return Ok(false) };
        list.splice(..0, before.iter().cloned().map(Node::from));
        list.extend(after.iter().cloned().map(Node::from));
        Ok(true)
    }

    /// A text as the next part of the answer, and as its events.
    fn say(&self, shown: &Turn, text: &str) -> Result<(Value, Vec<Message>)>;

    /// The event that closes a slot that the vendor left open.
    fn stop(&self, _shown: &Turn, _index: u64, _part: &Value) -> Option<Message> {
        None
    }

    fn keep_alive(&self, shown: &Turn) -> Option<Message> {
        self.say(shown, "").ok()?.1.pop()
    }

    // The request.

    fn describe(&self, part: &Value) -> Part;

    /// Whether a part is a call that the client would execute.
    fn is_answerable(&self, part: &Value) -> bool {
        matches!(self.describe(part), Part::Call(_))
    }

    /// A text that a request can carry as the model's.
    fn text_part(&self, text: &str) -> Value;

    /// The failed result of a call.
    fn result(&self, call: &Value, why: &str) -> Option<Value>;

    /// The entries of the model's turn. None for a turn with nothing in it, which vendors refuse.
    fn entries(&self, parts: Vec<Value>) -> Vec<Value> {
        parts
    }

    fn result_entries(&self, results: Vec<Value>) -> Vec<Value> {
        results
    }

    fn read_entry(&self, entry: Value) -> (Author, Vec<Value>);

    /// Writes out a history that was given in a short form.
    fn spell_out<'a>(&self, entries: Vec<tree::Node<'a>>) -> Result<Vec<tree::Node<'a>>> {
        Ok(entries)
    }

    /// Whether the vendor can make sense of this reasoning in a request.
    fn takes_back(&self, _reasoning: &Value, _is_stored: bool) -> bool {
        true
    }

    /// Frees a part from reasoning that is left out.
    fn detach(&self, _part: &mut Value) {}

    /// Makes a request go on from the stored turn `id`, if its client relies on stored turns.
    fn chain(&self, _request: &mut tree::Node, _id: &str, _is_stored: bool, _socket: bool) -> Result<bool> {
        Ok(false)
    }

    /// Whatever else changes in the request after `turn`. A forced choice of tool has had its call, and would leave
    /// the model no way to take no for an answer.
    fn follow(&self, _request: &mut tree::Node, _turn: &Turn) -> Result<()> {
        Ok(())
    }
}

/// A text in the next slot, written as the filter writes a notice. `frame` has the fields that each event repeats.
fn say_in_slot<L: Layout>(layout: &L, shown: &Turn, frame: Value, text: &str) -> Result<(Value, Vec<Message>)> {
    let mut item = Node::from(json!({"id": format!("{}n{}", shown.next_index, shown.id.as_deref().unwrap_or(""))}));
    let mut held = Held { index: Some(shown.next_index), start: Some(Message::new(None, frame)), ..Held::default() };
    Ok((layout.notice(&mut item, text)?, layout.notice_events(&mut held, &mut item, text)?))
}

fn is_error(event: &Value) -> bool {
    !event["error"].is_null()
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// A call by its name and arguments, in whatever order a client writes them. For APIs whose clients drop or invent ids.
fn unnumbered_call(name: &Value, arguments: &Value) -> Part {
    let mut arguments = if arguments.is_null() { json!({}) } else { arguments.clone() };
    arguments.sort_all_objects();
    Part::Call(format!("{name}{arguments}"))
}

/// OpenAI's `tool_choice`. A list of allowed tools stays.
fn free_tool_choice(request: &mut tree::Node) -> Result<()> {
    let Some(choice) = request.at(&["tool_choice"])? else { return Ok(()) };
    if choice.string_at(&["type"])?.as_deref() == Some("allowed_tools") {
        let nested = choice.at(&["allowed_tools"])?.is_some();
        let path: Path = if nested { &["allowed_tools"] } else { &[] };
        choice.at(path)?.map(|list| list.set("mode", "auto")).transpose()?;
    } else if choice.string_at(&[])?.as_deref() != Some("none") {
        *choice = "auto".into();
    }
    Ok(())
}
