//! Rules on the whole calls in an assistant's message.

use serde_json::json;

use super::streamed::Begun;
use crate::model::call::{self, CUT_SHORT, Found, Node};
use crate::model::judge::{Review, Tally};
use crate::model::{Result, unreadable};

const CALL_KEYS: [&str; 2] = ["tool_calls", "function_call"];

pub fn tool_calls(holder: &mut Node) -> Result<Option<&mut Vec<Node>>> {
    let Some(calls) = holder.at(&["tool_calls"])? else { return Ok(None) };
    if calls.members()?.is_some_and(|members| !members.is_empty()) {
        return unreadable("tool_calls is not a list");
    }
    Ok(calls.items()?)
}

/// Rules on the whole calls in a completion, in a list of stored completions, or in a list of their messages.
pub fn rewrite(review: &mut Review, body: &mut Node) -> Result<bool> {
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

pub fn end_without_calls(choice: &mut Node) -> Result<bool> {
    call::replace(choice, &["finish_reason"], &CALL_KEYS, "stop")
}

/// Rules on an assistant message's calls, and adds the notices to its text.
pub fn sift_message(review: &mut Review, message: &mut Node, spoke: bool) -> Result<Tally> {
    sift_calls(review, message, false, &[], spoke)
}

pub fn sift_calls(
    review: &mut Review,
    message: &mut Node,
    cut_short: bool,
    begun: &[Option<Begun>],
    spoke: bool,
) -> Result<Tally> {
    let (mut tally, mut begun) = (Tally::default(), begun.iter().map(Option::is_some));
    if let Some(calls) = tool_calls(message)? {
        let mut left = calls.len();
        let find = |item: &mut Node| {
            left -= 1;
            let mut found = tool_call(item)?;
            found.flaw = found.flaw.or((cut_short && left == 0).then_some(CUT_SHORT));
            found.begun = begun.next() == Some(true);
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
        found.begun = begun.next() == Some(true);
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
