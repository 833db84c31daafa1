//! Makes the turn after a removed call one that the vendor accepts.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::hosted::retain;
use crate::json::tree::Node;
use crate::model::slots::NOTICE_ID;
use crate::model::{Api, Owed, Result};

/// Puts the owed outputs first in the input, where they follow their calls. Returns whether any was due.
pub fn pay(api: Api, body: &mut Node, owed: &[&Owed]) -> Result<bool> {
    if api == Api::Anthropic {
        return pay_in_a_thread(body, owed);
    }
    let key = if api == Api::Mistral { "inputs" } else { "input" };
    let text = |text| {
        if api == Api::Interactions {
            json!({"type": "text", "text": text})
        } else {
            json!({"role": "user", "content": text})
        }
    };
    let mut input = as_list(body.at(&[key])?, text)?;
    let mut outputs = unanswered(&mut input, owed)?;
    if outputs.is_empty() {
        return Ok(false);
    }
    if api == Api::Interactions {
        input = as_steps(input)?;
    }
    outputs.append(&mut input);
    body.set(key, outputs)?;
    Ok(true)
}

/// Results lead the user's message.
fn pay_in_a_thread(body: &mut Node, owed: &[&Owed]) -> Result<bool> {
    let Some(messages) = body.items_at(&["messages"])? else { return Ok(false) };
    let role = messages.first_mut().map(|first| first.string_at(&["role"])).transpose()?.flatten();
    if role.as_deref() != Some("user") {
        messages.insert(0, json!({"role": "user"}).into());
    }
    let mut content = as_list(messages[0].at(&["content"])?, |text| json!({"type": "text", "text": text}))?;
    let mut results = unanswered(&mut content, owed)?;
    if results.is_empty() {
        return Ok(false);
    }
    results.append(&mut content);
    messages[0].set("content", results)?;
    Ok(true)
}

fn as_list<'a>(input: Option<&mut Node<'a>>, from_text: impl Fn(String) -> serde_json::Value) -> Result<Vec<Node<'a>>> {
    let Some(input) = input else { return Ok(Vec::new()) };
    Ok(match (input.string_at(&[])?, input.items()?) {
        (Some(text), _) => vec![from_text(text).into()],
        (None, Some(items)) => items.clone(),
        (None, None) => vec![input.clone()],
    })
}

fn unanswered<'a>(input: &mut [Node], owed: &[&Owed]) -> Result<Vec<Node<'a>>> {
    let mut answered = HashSet::new();
    for item in input {
        for key in ["call_id", "approval_request_id", "tool_use_id", "tool_call_id"] {
            answered.extend(item.string_at(&[key])?);
        }
    }
    Ok(owed
        .iter()
        .filter(|owed| answered.insert(owed.call_id.clone()))
        .map(|owed| owed.output.clone().into())
        .collect())
}

/// An interaction's input is content or steps, never both, and a result is a step.
fn as_steps(mut input: Vec<Node>) -> Result<Vec<Node>> {
    let kind = input.first_mut().map(|first| first.string_at(&["type"])).transpose()?.flatten();
    if !matches!(kind.as_deref(), Some("text" | "image" | "audio" | "video" | "document")) {
        return Ok(input);
    }
    let mut step = Node::from(json!({"type": "user_input"}));
    step.set("content", input)?;
    Ok(vec![step])
}

pub fn notice_id(item: &mut Node) -> Result<Option<String>> {
    Ok(item.string_at(&["id"])?.filter(|id| id.starts_with(NOTICE_ID)))
}

/// Responses: the vendor knows no notice's id, and takes a `reasoning` item only with the item that followed it.
///
/// Where either matters, the removed call and its refusal take the notice's place. If those are forgotten, the notice
/// goes as a plain message, without the reasoning. `stored` are the calls that the vendor has in this turn already.
pub fn replace_notices(body: &mut Node, stand_ins: &[&Owed], stored: &[&Owed]) -> Result<()> {
    let Some(input) = body.items_at(&["input"])? else { return Ok(()) };
    let mut stand_ins: HashMap<_, _> = stand_ins.iter().map(|known| (&known.continuation, known)).collect();
    for mut item in std::mem::take(input) {
        let Some(id) = notice_id(&mut item)? else {
            input.push(item);
            continue;
        };
        let is_reference = item.at(&["content"])?.is_none();
        let follows_reasoning = input.last_mut().map_or(Ok(false), is_reasoning)?;
        match stand_ins.remove(&id) {
            Some(known) if stored.iter().any(|owed| owed.call_id == known.call_id) => {}
            Some(known) if is_reference || follows_reasoning => {
                let (call, output) = (&known.output[0], &known.output[1]);
                let by_reference = is_reference && call["id"].is_string();
                input.push(
                    if by_reference { json!({"type": "item_reference", "id": call["id"]}) } else { call.clone() }
                        .into(),
                );
                input.push(output.clone().into());
            }
            _ => {
                while input.last_mut().map_or(Ok(false), is_reasoning)? {
                    input.pop();
                }
                let text = item
                    .items_at(&["content"])?
                    .and_then(|parts| parts.first_mut())
                    .map(|part| part.string_at(&["text"]));
                let text = text.transpose()?.flatten().or(item.string_at(&["content"])?);
                let text = text.unwrap_or_else(|| "Toolgate removed a tool call here.".into());
                input.push(json!({"role": "assistant", "content": text}).into());
            }
        }
    }
    Ok(())
}

fn is_reasoning(item: &mut Node) -> Result<bool> {
    Ok(item.string_at(&["type"])?.as_deref() == Some("reasoning")
        || item.string_at(&["id"])?.is_some_and(|id| id.starts_with("rs_")))
}

/// Anthropic: the vendor finishes one of its own tools only once the client's calls of that turn have their results.
/// If those were all removed it never does, and refuses the conversation. Returns the ids of such blocks.
pub fn orphans(body: &mut Node) -> Result<HashSet<String>> {
    let (mut waiting, mut orphans, mut is_over) = (HashSet::new(), HashSet::new(), false);
    for message in body.items_at(&["messages"])?.into_iter().flatten() {
        match message.string_at(&["role"])?.as_deref() {
            Some("assistant") => is_over = true,
            Some("user") if is_over => orphans.extend(waiting.drain()),
            _ => {}
        }
        for block in message.items_at(&["content"])?.into_iter().flatten() {
            match block.string_at(&["type"])?.as_deref() {
                Some("tool_use") => is_over = false,
                Some("server_tool_use" | "mcp_tool_use") => waiting.extend(block.string_at(&["id"])?),
                _ => {
                    if let Some(id) = block.string_at(&["tool_use_id"])? {
                        waiting.remove(&id);
                        orphans.remove(&id);
                    }
                }
            }
        }
    }
    Ok(orphans)
}

pub fn drop_orphans(body: &mut Node, orphans: &HashSet<String>) -> Result<()> {
    let Some(messages) = body.items_at(&["messages"])? else { return Ok(()) };
    retain(messages, |message| {
        let Some(blocks) = message.items_at(&["content"])?.filter(|blocks| !blocks.is_empty()) else { return Ok(true) };
        retain(blocks, |block| {
            if block.string_at(&["caller", "tool_id"])?.is_some_and(|id| orphans.contains(&id)) {
                block.remove("caller")?;
            }
            Ok(block.string_at(&["id"])?.is_none_or(|id| !orphans.contains(&id)))
        })?;
        Ok(!blocks.is_empty())
    })
}
