//! A client sends a joined answer back as one turn. The vendor never gave that turn, and may check that its reasoning
//! comes back unchanged, so the real turns are put in its place.
//!
//! Clients merge texts and drop ids, so an answer is known by its text without white space, and by its calls.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::Value;

use super::apis::{self, Author, Joinable, Part};
use super::plan::{Plan, is, parse, unwrapped};
use super::splice::Ended;
use crate::json::tree::Node;
use crate::model::{Api, Result};

/// How many of an answer's item ids lead to it. A client that sends references has one of the first.
const MAX_REFERENCES: usize = 8;

/// One way to know a joined answer again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u64);

#[derive(Hash)]
enum Clue<'a> {
    /// Enough by itself only if we wrote some of the text: an ordinary answer could have any other.
    Content(u64),
    ContentAfter {
        content: u64,
        context: u64,
    },
    ItemId(&'a str),
    FirstId(&'a str),
}

impl Key {
    /// One API's turns mean nothing in another.
    fn of(api: Api, clue: Clue) -> Self {
        let mut hasher = DefaultHasher::new();
        (api, clue).hash(&mut hasher);
        Self(hasher.finish())
    }
}

type Find<'a> = &'a dyn Fn(Clue) -> Option<Arc<Joined>>;

/// A turn whose calls were all refused.
#[derive(Debug)]
pub struct RefusedTurn {
    pub parts: Vec<Value>,
    pub results: Vec<Value>,
}

/// The real turns behind a joined answer.
#[derive(Debug)]
pub struct Joined {
    keys: Vec<Key>,
    refused: Vec<RefusedTurn>,
    last: Vec<Value>,
    last_id: Option<String>,
    showed_reasoning: bool,
}

impl Joined {
    pub(super) fn new(plan: &Plan, ended: Ended, refused: Vec<RefusedTurn>, has_our_text: bool) -> Option<Self> {
        let api = plan.joinable;
        let (shown, mut keys) = (&ended.shown.parts, Vec::new());
        // If a replay would not be read as one turn, only a piece of it would be replaced.
        if api.entries(shown.clone()).into_iter().all(|entry| api.read_entry(entry).0 == Author::Model) {
            let content = content_of(api, shown);
            keys.extend(plan.context.map(|context| Key::of(plan.api, Clue::ContentAfter { content, context })));
            keys.extend(has_our_text.then(|| Key::of(plan.api, Clue::Content(content))));
            let ids = shown.iter().filter_map(|part| part["id"].as_str()).filter(|_| api.fields().has_references);
            keys.extend(ids.take(MAX_REFERENCES).map(|id| Key::of(plan.api, Clue::ItemId(id))));
        }
        let (first_id, last_id) = ended.ids.filter(|_| api.fields().previous.is_some()).unzip();
        keys.extend(first_id.map(|id| Key::of(plan.api, Clue::FirstId(&id))));
        let showed_reasoning = shown.iter().any(|part| api.describe(part) == Part::Reasoning);
        (!keys.is_empty()).then_some(Self { keys, refused, last: ended.last, last_id, showed_reasoning })
    }

    /// Each of these has to lead to it.
    pub fn keys(&self) -> &[Key] {
        &self.keys
    }

    /// About the memory that it takes.
    pub fn size(&self) -> usize {
        let refused = self.refused.iter().flat_map(|turn| turn.parts.iter().chain(&turn.results));
        size_of::<Self>() + refused.chain(&self.last).map(size_of_value).sum::<usize>()
    }

    /// The entries that take the place of the client's copy, whose parts are `replayed`.
    fn entries(&self, api: &dyn Joinable, replayed: Vec<Value>, is_stored: bool) -> Vec<Value> {
        // A client that leaves reasoning out has a cause, such as a change of model, after which none would verify.
        let has_reasoning = |part| matches!(api.describe(part), Part::Reasoning | Part::Reference(_));
        let keeps_reasoning = !self.showed_reasoning || replayed.iter().any(has_reasoning);
        let keep = |part: &Value| keeps_reasoning && api.takes_back(part, is_stored);
        let mut entries = Vec::new();
        for turn in &self.refused {
            entries.extend(api.entries(prune(api, turn.parts.clone(), keep)));
            entries.extend(api.result_entries(turn.results.clone()));
        }
        // The client's own copy of a call has the id that its result names, and perhaps a cache mark.
        let is_call = |part: &Value| matches!(api.describe(part), Part::Call(_));
        let (mut last, calls) = (self.last.clone(), Vec::from_iter(replayed.into_iter().filter(is_call)));
        if last.iter().filter(|part| is_call(part)).count() == calls.len() {
            last.iter_mut().filter(|part| is_call(part)).zip(calls).for_each(|(ours, theirs)| *ours = theirs);
        }
        entries.extend(api.entries(prune(api, last, keep)));
        entries
    }
}

/// Puts the real turns back in a request, and leads an id of a joined answer to its last round.
/// `None` means that the request is right as it is.
pub fn restore(api: Api, request: &[u8], find: impl Fn(Key) -> Option<Arc<Joined>>) -> Option<Vec<u8>> {
    let find = |clue: Clue| find(Key::of(api, clue));
    let (api, mut whole) = (apis::of(api)?, parse(request).ok()?);
    let body = unwrapped(api, &mut whole).ok()??;
    let changed = follow_id(api, body, &find).ok()? | put_back(api, body, &find).ok()?;
    changed.then(|| whole.to_string().into_bytes())
}

fn follow_id(api: &dyn Joinable, body: &mut Node, find: Find) -> Result<bool> {
    let Some(id) = api.fields().previous.map_or(Ok(None), |path| body.at(path))? else { return Ok(false) };
    let joined = id.string_at(&[])?.and_then(|id| find(Clue::FirstId(&id)));
    Ok(joined.as_ref().and_then(|joined| joined.last_id.as_deref()).map(|last| *id = last.into()).is_some())
}

fn put_back(api: &dyn Joinable, body: &mut Node, find: Find) -> Result<bool> {
    let is_stored = !is(body, "store", "false")?;
    let Some(history) = body.items_at(&[api.fields().history])? else { return Ok(false) };
    let (mut context, mut used) = (Context::default(), Vec::<Arc<Joined>>::new());
    let (mut turn, mut turn_start) = (Vec::new(), 0);
    for entry in std::mem::take(history).into_iter().map(Some).chain([None]) {
        let (author, mut parts) = entry.as_ref().map_or((Author::Other, Vec::new()), |entry| read(api, entry));
        if author == Author::Model {
            turn.append(&mut parts);
            history.extend(entry);
            continue;
        }
        let replayed = std::mem::take(&mut turn);
        // The same turns twice would repeat their ids.
        let found = recognize(api, &replayed, context.hash(), find);
        if let Some(joined) = found.filter(|joined| !used.iter().any(|other| Arc::ptr_eq(joined, other))) {
            history.truncate(turn_start);
            history.extend(joined.entries(api, replayed, is_stored).into_iter().map(Node::from));
            used.push(joined);
        }
        context.add(api, author, &parts);
        history.extend(entry);
        turn_start = history.len();
    }
    Ok(!used.is_empty())
}

fn recognize(api: &dyn Joinable, turn: &[Value], context: u64, find: Find) -> Option<Arc<Joined>> {
    let content = (!turn.is_empty()).then(|| content_of(api, turn))?;
    let by_reference = |part| if let Part::Reference(id) = api.describe(part) { find(Clue::ItemId(&id)) } else { None };
    let by_content = find(Clue::ContentAfter { content, context }).or_else(|| find(Clue::Content(content)));
    by_content.or_else(|| turn.iter().find_map(by_reference))
}

fn read(api: &dyn Joinable, entry: &Node) -> (Author, Vec<Value>) {
    serde_json::from_str(&entry.json()).map_or((Author::Other, Vec::new()), |entry| api.read_entry(entry))
}

fn content_of(api: &dyn Joinable, parts: &[Value]) -> u64 {
    let (mut text, mut calls) = (DefaultHasher::new(), DefaultHasher::new());
    for part in parts {
        match api.describe(part) {
            Part::Text(more) => hash_text(&more, &mut text),
            Part::Call(identity) => identity.hash(&mut calls),
            _ => {}
        }
    }
    text.write_u64(calls.finish());
    text.finish()
}

fn hash_text(text: &str, hasher: &mut DefaultHasher) {
    text.split_ascii_whitespace().for_each(|word| hasher.write(word.as_bytes()));
}

/// What the user has said so far. Turns that we put back do not change it, and neither do shortened tool results.
#[derive(Default)]
struct Context(DefaultHasher);

impl Context {
    fn add(&mut self, api: &dyn Joinable, author: Author, parts: &[Value]) {
        for part in parts.iter().filter(|_| author == Author::User) {
            if let Part::Text(text) = api.describe(part) {
                hash_text(&text, &mut self.0);
            }
        }
    }

    fn hash(&self) -> u64 {
        self.0.finish()
    }
}

pub fn context_of(api: &dyn Joinable, history: &[Node]) -> u64 {
    let mut context = Context::default();
    for (author, parts) in history.iter().map(|entry| read(api, entry)) {
        context.add(api, author, &parts);
    }
    context.hash()
}

/// Leaves out the reasoning that is not to be kept, and what would tie the other parts to it.
pub fn prune(api: &dyn Joinable, mut parts: Vec<Value>, keep: impl Fn(&Value) -> bool) -> Vec<Value> {
    let count = parts.len();
    parts.retain(|part| api.describe(part) != Part::Reasoning || keep(part));
    if parts.len() < count {
        parts.iter_mut().for_each(|part| api.detach(part));
    }
    parts
}

fn size_of_value(value: &Value) -> usize {
    let inner = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size_of_value).sum(),
        Value::Object(members) => members.iter().map(|(key, value)| 48 + key.len() + size_of_value(value)).sum(),
        _ => 0,
    };
    size_of::<Value>() + inner
}
