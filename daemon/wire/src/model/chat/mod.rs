//! OpenAI Chat Completions. Only a choice's finish reason ends its calls, so all of them are held until then.

mod fragments;

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Map, Value, json};

use self::fragments::Fragments;
use super::call::{self, CUT_SHORT, Found, Node};
use super::framing::Message;
use super::judge::{Judge, Review, Tally};
use super::{Dialect, FilterError, Result, check_open, unreadable};

const CALL_KEYS: [&str; 2] = ["tool_calls", "function_call"];

#[derive(Default)]
pub struct Chat {
    /// The choices that have had a call.
    choices: BTreeMap<u64, Choice>,
    finished: VecDeque<Finished>,
    /// The chunk that was accepted last, less its fragments.
    current: Option<Message>,
    /// The fields that every chunk repeats.
    header: Map<String, Value>,
    held: usize,
    spoke: bool,
    removed_any: bool,
}

#[derive(Default)]
struct Choice {
    fragments: Fragments,
    kept: usize,
    removed: bool,
    /// Whole calls came in a `message`. Node's SDK would merge deltas into them.
    has_message: bool,
    has_deltas: bool,
}

/// A choice's calls, put together as a message, waiting for their verdicts.
struct Finished {
    index: u64,
    message: Node,
    cut_short: bool,
}

impl Dialect for Chat {
    fn accept(&mut self, mut message: Message) -> Result<()> {
        let (mut took, mut says_more) = (false, false);
        for choice in call::list(&mut message.body, &["choices"])?.into_iter().flatten() {
            took |= self.take_fragments(choice)?;
            says_more |= self.take_finish(choice)?;
        }
        if took {
            self.header = call::copy(&mut message.body, &["id", "object", "created", "model", "system_fingerprint"])?;
            message.edited = true;
        }
        says_more |= message.body.at(&["usage"])?.is_some() || message.body.at(&["error"])?.is_some();
        self.current = Some(message).filter(|_| says_more || !took);
        Ok(())
    }

    fn release(&mut self, judge: &mut Judge, out: &mut Vec<Message>) -> Result<()> {
        while let Some(finished) = self.finished.front_mut() {
            let sift = |review: &mut Review| sift_calls(review, &mut finished.message, finished.cut_short, self.spoke);
            let Some(tally) = judge.review(sift)? else { return Ok(()) };
            if let Some(finished) = self.finished.pop_front() {
                self.send_calls(finished, &tally, out)?;
            }
        }
        let Some(message) = &mut self.current else { return Ok(()) };
        let Some(changed) = judge.review(|review| rewrite(review, &mut message.body))? else { return Ok(()) };
        message.edited |= changed;
        for choice in call::list(&mut message.body, &["choices"])?.into_iter().flatten().filter(|_| self.removed_any) {
            let state = self.choices.get(&call::index(choice, "index")?.unwrap_or(0));
            if state.is_some_and(|state| state.removed && state.kept == 0) {
                message.edited |= end_without_calls(choice)?;
            }
        }
        out.extend(self.current.take());
        Ok(())
    }

    /// Some servers send no finish reason. Their calls count if they are plainly whole.
    fn close(&mut self) -> Result<()> {
        for (&index, choice) in self.choices.iter_mut().filter(|(_, choice)| choice.fragments.held() > 0) {
            if !choice.fragments.are_whole() {
                return Err(FilterError::Cut);
            }
            self.finished.push_back(Finished { index, message: choice.fragments.join()?, cut_short: false });
        }
        self.held = 0;
        Ok(())
    }

    fn is_idle(&self) -> bool {
        self.spoke && self.held == 0 && !self.removed_any
    }

    fn held(&self) -> usize {
        self.held
    }

    fn keep_alive(&self) -> Option<Message> {
        let index = self.choices.keys().next().filter(|_| !self.header.is_empty())?;
        self.chunk(*index, json!({}).into()).ok()
    }
}

impl Chat {
    /// Moves pieces of calls out of a choice. Returns whether it had any.
    fn take_fragments(&mut self, choice: &mut Node) -> Result<bool> {
        let (in_delta, in_message) = (has_calls(choice, "delta")?, has_calls(choice, "message")?);
        if !in_delta && !in_message {
            return Ok(false);
        }
        check_open(self.choices.len())?;
        let state = self.choices.entry(call::index(choice, "index")?.unwrap_or(0)).or_default();
        state.has_deltas |= in_delta;
        state.has_message |= in_message;
        if state.has_deltas && state.has_message {
            return unreadable("a choice has calls both as deltas and as a message");
        }
        if let Some(delta) = choice.at(&["delta"])?.filter(|_| in_delta) {
            let before = state.fragments.held();
            state.fragments.take_from(delta)?;
            self.held += state.fragments.held() - before;
        }
        Ok(in_delta)
    }

    /// Queues a choice's calls if it has ended. Returns whether what is left of the choice says anything.
    fn take_finish(&mut self, choice: &mut Node) -> Result<bool> {
        let mut says_more = choice.at(&["message"])?.is_some();
        if let Some(delta) = choice.at(&["delta"])? {
            for (key, value) in delta.members()?.into_iter().flatten() {
                let empty = matches!(&*value.json(), "null" | "\"\"" | "[]");
                says_more |= !empty;
                self.spoke |= !empty && key != "role";
            }
        }
        let Some(reason) = call::text(choice, &["finish_reason"])? else { return Ok(says_more) };
        if self.held > 0
            && let index = call::index(choice, "index")?.unwrap_or(0)
            && let Some(state) = self.choices.get_mut(&index).filter(|state| state.fragments.held() > 0)
        {
            self.held -= state.fragments.held();
            let cut_short = matches!(&*reason, "length" | "content_filter" | "error") && !state.fragments.are_whole();
            self.finished.push_back(Finished { index, message: state.fragments.join()?, cut_short });
        }
        Ok(true)
    }

    /// Sends the last chunk's own text, then the notices, then each call whole in a chunk of its own.
    fn send_calls(&mut self, finished: Finished, tally: &Tally, out: &mut Vec<Message>) -> Result<()> {
        let Finished { index, mut message, .. } = finished;
        let mut deltas = Vec::from_iter(self.take_last_delta(index)?);
        for key in ["content", "function_call"] {
            deltas.extend(message.remove(key)?.map(|value| object(key, value)).transpose()?);
        }
        let state = self.choices.entry(index).or_default();
        for (mut call, number) in
            message.items_at(&["tool_calls"])?.map(std::mem::take).into_iter().flatten().zip(state.kept..)
        {
            call.set("index", json!(number))?;
            deltas.push(object("tool_calls", vec![call].into())?);
        }
        state.kept += tally.kept;
        state.removed |= !tally.removed.is_empty();
        self.removed_any |= state.removed;
        for delta in deltas {
            out.push(self.chunk(index, delta)?);
        }
        Ok(())
    }

    fn take_last_delta(&mut self, index: u64) -> Result<Option<Node>> {
        let Some(message) = &mut self.current else { return Ok(None) };
        for choice in call::list(&mut message.body, &["choices"])?.into_iter().flatten() {
            if call::index(choice, "index")?.unwrap_or(0) == index
                && let Some(delta) = choice.at(&["delta"])?
                && delta.members()?.is_some_and(|members| !members.is_empty())
            {
                message.edited = true;
                return Ok(Some(std::mem::replace(delta, json!({}).into())));
            }
        }
        Ok(None)
    }

    fn chunk(&self, index: u64, delta: Node) -> Result<Message> {
        let mut choice = Node::from(json!({"index": index, "delta": null, "finish_reason": null}));
        choice.set("delta", delta)?;
        let mut chunk = Message::new(None, self.header.clone().into());
        chunk.body.set("choices", vec![choice])?;
        Ok(chunk)
    }
}

fn object(key: &str, value: Node) -> Result<Node> {
    let mut object = Node::from(json!({}));
    object.set(key, value)?;
    Ok(object)
}

fn has_calls(choice: &mut Node, key: &str) -> Result<bool> {
    let Some(holder) = choice.at(&[key])? else { return Ok(false) };
    let legacy = holder.at(&["function_call"])?.is_some_and(|call| call.json() != "{}");
    Ok(legacy || tool_calls(holder)?.is_some_and(|calls| !calls.is_empty()))
}

fn tool_calls(holder: &mut Node) -> Result<Option<&mut Vec<Node>>> {
    let Some(calls) = holder.at(&["tool_calls"])? else { return Ok(None) };
    if calls.members()?.is_some_and(|members| !members.is_empty()) {
        return unreadable("tool_calls is not a list");
    }
    Ok(calls.items()?)
}

/// Rules on the whole calls in a completion, in a list of stored completions, or in a list of their messages.
fn rewrite(review: &mut Review, body: &mut Node) -> Result<bool> {
    rewrite_choices(review, body)?;
    for stored in call::list(body, &["data"])?.into_iter().flatten() {
        rewrite_choices(review, stored)?;
        sift_message(review, stored, false)?;
    }
    Ok(review.changed)
}

fn rewrite_choices(review: &mut Review, completion: &mut Node) -> Result<()> {
    for choice in call::list(completion, &["choices"])?.into_iter().flatten() {
        if let Some(message) = choice.at(&["message"])?
            && sift_message(review, message, false)?.left_none()
        {
            end_without_calls(choice)?;
        }
    }
    Ok(())
}

fn end_without_calls(choice: &mut Node) -> Result<bool> {
    call::replace(choice, &["finish_reason"], &CALL_KEYS, "stop")
}

/// Rules on an assistant message's calls, and adds the notices to its text.
pub fn sift_message(review: &mut Review, message: &mut Node, spoke: bool) -> Result<Tally> {
    sift_calls(review, message, false, spoke)
}

fn sift_calls(review: &mut Review, message: &mut Node, cut_short: bool, spoke: bool) -> Result<Tally> {
    let mut tally = Tally::default();
    if let Some(calls) = tool_calls(message)? {
        let mut left = calls.len();
        let find = |item: &mut Node| {
            left -= 1;
            let mut found = tool_call(item)?;
            found.flaw = found.flaw.or((cut_short && left == 0).then_some(CUT_SHORT));
            Ok(Some(found))
        };
        review.sift(calls, &mut tally, find, |_, _| Ok(None))?;
        close_up(calls, &mut tally)?;
        if tally.left_none() {
            message.remove("tool_calls")?;
        }
    }
    if let Some(call) = message.at(&["function_call"])?.filter(|call| call.json() != "{}") {
        let name = call.string_at(&["name"])?;
        let mut found = Found::new(call, None, name, &["arguments"])?;
        found.flaw = found.flaw.or(cut_short.then_some(CUT_SHORT));
        match review.rule(call, found)? {
            Some(reason) => tally.removed.extend(message.remove("function_call")?.map(|call| (call, reason))),
            None => tally.kept += 1,
        }
    }
    call::append_notices(message, &review.notices(&tally), spoke)?;
    // A message with neither text nor calls is refused when the client sends it back.
    if tally.left_none() && message.at(&["content"])?.is_none() {
        message.set("content", "")?;
    }
    Ok(tally)
}

fn tool_call(item: &mut Node) -> Result<Found> {
    let id = item.string_at(&["id"])?;
    match (call::text(item, &["function", "name"])?, call::text(item, &["custom", "name"])?) {
        (Some(_), Some(_)) => unreadable("a call is both a function and a custom tool"),
        (None, name @ Some(_)) => Found::free_form(item, id, name, &["custom", "input"]),
        (name, None) => Found::new(item, id, name, &["function", "arguments"]),
    }
}

/// Renumbers the survivors, and hands Gemini's signature, which only the first call has, to the first of them.
fn close_up(calls: &mut [Node], tally: &mut Tally) -> Result<()> {
    let Some((removed, _)) = tally.removed.first_mut() else { return Ok(()) };
    if let (Some(signature), Some(first)) = (removed.remove("extra_content")?, calls.first_mut())
        && first.at(&["extra_content"])?.is_none()
    {
        first.set("extra_content", signature)?;
    }
    for (number, call) in calls.iter_mut().enumerate() {
        if let Some(index) = call.at(&["index"])? {
            *index = json!(number).into();
        }
    }
    Ok(())
}
