//! Gemini's generateContent, bare or in Code Assist's `response` wrapper. A call is a part, and has no index.

mod partial;

use std::collections::BTreeMap;

use serde_json::json;

use self::partial::Partial;
use super::call::{self, CUT_SHORT, Found, Node};
use super::framing::Message;
use super::judge::{Judge, Review, Tally};
use super::{Dialect, Result, check_open};

const ROOTS: [&[&str]; 2] = [&["candidates"], &["response", "candidates"]];
const PARTS: &[&str] = &["content", "parts"];
const SIGNATURE: &str = "thoughtSignature";

#[derive(Default)]
pub struct Gemini {
    current: Option<Message>,
    /// By candidate: a call whose arguments are still coming.
    partial: BTreeMap<u64, Partial>,
    /// By candidate: the signature of a removed call. Only the first call has one, and a replay needs it.
    signatures: BTreeMap<u64, Node>,
    /// Calls that the client had begun, whole at last, each with its candidate and the pieces that the client lacks.
    begun: Vec<(u64, Node, Vec<Node>)>,
    held: usize,
    wrapped: bool,
    spoke: bool,
}

impl Dialect for Gemini {
    fn accept(&mut self, mut message: Message) -> Result<()> {
        self.wrapped |= message.body.at(ROOTS[1])?.is_some();
        for root in ROOTS {
            for candidate in call::list(&mut message.body, root)?.into_iter().flatten() {
                message.edited |= self.join_partial_calls(candidate)?;
            }
        }
        self.current = Some(message);
        Ok(())
    }

    fn release(&mut self, judge: &mut Judge, out: &mut Vec<Message>) -> Result<()> {
        let Some(message) = &mut self.current else { return Ok(()) };
        let sift = |review: &mut Review| {
            for (_, part, _) in &mut self.begun {
                let Some(mut found) = function_call(part)? else { continue };
                found.begun = true;
                review.rule(part, found)?;
            }
            Ok((sift(review, &mut message.body, self.spoke)?, review.changed))
        };
        let Some((tallies, changed)) = judge.review(sift)? else { return Ok(()) };
        let Some(mut message) = self.current.take() else { return Ok(()) };
        message.edited |= changed;
        let mut tallies = tallies.into_iter();
        for root in ROOTS {
            for (candidate, tally) in call::list(&mut message.body, root)?.into_iter().flatten().zip(&mut tallies) {
                message.edited |= self.mend(candidate, tally, message.edited)?;
            }
        }
        out.push(message);
        Ok(())
    }

    fn hand_over(&mut self) {
        self.signatures.clear();
        self.partial.values_mut().for_each(|partial| partial.unsent = Some(Vec::new()));
    }

    fn is_idle(&self) -> bool {
        self.spoke && self.partial.is_empty()
    }

    fn held(&self) -> usize {
        self.held
    }

    fn keep_alive(&self) -> Option<Message> {
        let chunk = json!({"candidates": [{"content": {"role": "model", "parts": [{"text": ""}]}, "index": 0}]});
        Some(Message::new(None, if self.wrapped { json!({"response": chunk}) } else { chunk }))
    }
}

impl Gemini {
    /// Takes the pieces of streamed calls out of a candidate, and puts each call back when it is whole.
    fn join_partial_calls(&mut self, candidate: &mut Node) -> Result<bool> {
        let (mut parts, mut changed) = (Vec::new(), false);
        for mut part in call::list(candidate, PARTS)?.map(std::mem::take).into_iter().flatten() {
            let Some(function) = part.at(&["functionCall"])? else {
                parts.push(part);
                continue;
            };
            let (index, goes_on) =
                (call::index(candidate, "index")?.unwrap_or(0), call::is_true(function, "willContinue")?);
            let is_piece = goes_on || function.at(&["partialArgs"])?.is_some();
            let named = call::text(function, &["name"])?;
            let mut open = self.take_partial(index);
            changed |= is_piece || open.is_some();
            if let Some(abandoned) = open.take_if(|open| named.is_some_and(|name| name != open.name || !is_piece)) {
                parts.extend(self.finish(index, abandoned, false)?);
            }
            if open.is_none() && !is_piece {
                parts.push(part);
                continue;
            }
            let partial = Partial::extend(open, part)?;
            if goes_on {
                check_open(self.partial.len())?;
                self.held += partial.size;
                self.partial.insert(index, partial);
            } else {
                parts.extend(self.finish(index, partial, true)?);
            }
        }
        if !self.partial.is_empty() && candidate.at(&["finishReason"])?.is_some() {
            let index = call::index(candidate, "index")?.unwrap_or(0);
            if let Some(open) = self.take_partial(index) {
                changed = true;
                parts.extend(self.finish(index, open, false)?);
            }
        }
        match call::list(candidate, PARTS)? {
            Some(list) => *list = parts,
            None if parts.is_empty() => {}
            None => {
                candidate.set("content", json!({"role": "model", "parts": []}))?;
                call::list(candidate, PARTS)?.into_iter().for_each(|list| list.append(&mut parts));
            }
        }
        Ok(changed)
    }

    /// The call as one part, unless the client has begun it.
    fn finish(&mut self, index: u64, mut partial: Partial, whole: bool) -> Result<Option<Node>> {
        let Some(unsent) = partial.unsent.take() else { return partial.into_part(whole).map(Some) };
        self.begun.push((index, partial.into_part(whole)?, unsent));
        Ok(None)
    }

    fn take_partial(&mut self, index: u64) -> Option<Partial> {
        self.partial.remove(&index).inspect(|partial| self.held -= partial.size)
    }

    /// Hands a removed call's signature to the next survivor, and leaves no edited candidate without parts.
    fn mend(&mut self, candidate: &mut Node, tally: Tally, edited: bool) -> Result<bool> {
        let has_calls = tally.kept > 0 || !tally.removed.is_empty() || !self.begun.is_empty();
        let index = if has_calls { call::index(candidate, "index")?.unwrap_or(0) } else { 0 };
        for (mut part, _) in tally.removed {
            if let Some(signature) = part.remove(SIGNATURE)? {
                check_open(self.signatures.len())?;
                self.signatures.entry(index).or_insert(signature);
            }
        }
        let Some(parts) = call::list(candidate, PARTS)? else { return Ok(false) };
        let mut changed = false;
        for part in parts.iter_mut() {
            self.spoke |= call::has_text(part, &["text"])?;
            if part.at(&["functionCall"])?.is_some()
                && let Some(signature) = self.signatures.remove(&index)
                && part.at(&[SIGNATURE])?.is_none()
            {
                part.set(SIGNATURE, signature)?;
                changed = true;
            }
        }
        parts.splice(..0, self.begun.extract_if(.., |begun| begun.0 == index).flat_map(|begun| begun.2));
        // The SDK's chat drops the whole exchange from its history if a chunk has no parts.
        if edited && parts.is_empty() {
            parts.push(json!({"text": ""}).into());
        }
        Ok(changed)
    }
}

/// Rules on every call. Returns a tally for each candidate.
fn sift(review: &mut Review, body: &mut Node, spoke: bool) -> Result<Vec<Tally>> {
    let mut tallies = Vec::new();
    for root in ROOTS {
        for candidate in call::list(body, root)?.into_iter().flatten() {
            let mut tally = Tally::default();
            if let Some(parts) = call::list(candidate, PARTS)? {
                // Clients join text parts with nothing between them.
                let mut gap = spoke || parts.first_mut().map_or(Ok(false), |part| call::has_text(part, &["text"]))?;
                review.sift(parts, &mut tally, function_call, |_, reason| {
                    let gap = if std::mem::replace(&mut gap, true) { "\n\n" } else { "" };
                    Ok(Some(json!({"text": format!("{gap}{reason}")})))
                })?;
            }
            tallies.push(tally);
        }
    }
    Ok(tallies)
}

fn function_call(part: &mut Node) -> Result<Option<Found>> {
    let Some(function) = part.at(&["functionCall"])? else { return Ok(None) };
    let (id, name) = (function.string_at(&["id"])?, function.string_at(&["name"])?);
    let cut_short = call::is_true(function, "willContinue")?;
    let mut found = Found::new(part, id, name, &["functionCall", "args"])?;
    found.flaw = found.flaw.or(cut_short.then_some(CUT_SHORT));
    Ok(Some(found))
}
