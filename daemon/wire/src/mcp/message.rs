//! One message from a server: hides denied tools from a list, and reports how a call ended.

use serde_json::Value;

use super::RequestId;
use super::later::{self, Later, TaskNews};
use crate::json::tree::{Error, Node};
use crate::{a2a, sse};

/// How long a client may keep a filtered list, so that a change of rules soon shows in it.
const MAX_TTL_MS: u64 = 5000;

/// Is told what a server's messages say.
pub trait Observer {
    /// Returns whether the client may see the tool.
    fn lists(&mut self, tool: &ListedTool) -> bool;
    /// The tools so far were the last of their list.
    fn list_ended(&mut self) {}

    /// Returns whether the client may see a server's instructions, which are empty if it gives none.
    fn instructs(&mut self, _instructions: &str) -> bool {
        true
    }

    /// `failed` is a JSON-RPC error, `isError`, or an A2A task that failed or was rejected.
    fn answered(&mut self, id: &RequestId, failed: bool);
    /// A legacy SSE stream has named the URL for its messages.
    fn endpoint(&mut self, url: &str);
    /// False if every client is shown every tool, so that a list may be cached as its server says.
    fn may_hide(&self) -> bool {
        true
    }
    fn deferred(&mut self, _: &RequestId, _: Later) {}
    fn task_ended(&mut self, _task: &str, _failed: bool) {}
    /// A stream whose events had ids has ended, so its client may ask for the rest on another.
    fn suspended(&mut self) {}
}

/// A tool in a list, with the hints that its server gave.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListedTool {
    pub name: String,
    pub read_only: Option<bool>,
    pub destructive: Option<bool>,
    pub open_world: Option<bool>,
    /// All of it, in JSON.
    pub definition: String,
}

impl ListedTool {
    pub fn of(tool: &Value) -> Option<Self> {
        listed_tool(&mut Node::parse(tool.to_string().as_bytes()).ok()?).ok()?
    }
}

/// Filters one message or batch. `None` means that it is unchanged.
///
/// A message that cannot be read passes: hiding a tool is a courtesy, and a call to it is judged all the same.
pub fn filter_message(message: &[u8], observer: &mut impl Observer) -> Option<Vec<u8>> {
    filter(message, true, observer)
}

/// Unless this is the `last` answer, a running A2A task has not answered yet.
pub(super) fn filter(message: &[u8], last: bool, observer: &mut impl Observer) -> Option<Vec<u8>> {
    let mut root = Node::parse(message.strip_prefix(sse::BOM).unwrap_or(message)).ok()?;
    let mut one = |message: &mut Node| filter_response(message, last, observer).unwrap_or(false);
    let changed = match root.items().ok()? {
        Some(batch) => batch.iter_mut().map(one).filter(|&changed| changed).count() > 0,
        None => one(&mut root),
    };
    changed.then(|| root.to_string().into_bytes())
}

/// A response names no method, so any result with `tools` is taken for a list.
fn filter_response(message: &mut Node, last: bool, observer: &mut impl Observer) -> Result<bool, Error> {
    if message.at(&["jsonrpc"])?.is_none() {
        return Ok(false);
    }
    let id = message.at(&["id"])?.and_then(|id| RequestId::parse(&id.json()));
    let failed = message.at(&["error"])?.is_some();
    let Some(result) = message.at(&["result"])? else {
        if let (Some(id), true) = (&id, failed) {
            observer.answered(id, true);
        } else if let Some(Some(TaskNews::Ended { task, failed })) =
            message.at(&["params"])?.map(later::task_news).transpose()?
        {
            observer.task_ended(&task, failed);
        }
        return Ok(false);
    };
    let (failed, later) = match later::task_news(result).unwrap_or_default() {
        Some(TaskNews::Running(task)) => (None, Some(Later::Task(task))),
        Some(TaskNews::Ended { task, failed }) => {
            observer.task_ended(&task, failed);
            (Some(failed), None)
        }
        None => (has_failed(result).unwrap_or(Some(false)), later::input_required(result).unwrap_or_default()),
    };
    match (id, later, failed.or(last.then_some(false))) {
        (Some(id), Some(later), _) => observer.deferred(&id, later),
        (Some(id), None, Some(failed)) => observer.answered(&id, failed),
        _ => {}
    }
    Ok(hide_tools(result, observer).unwrap_or(false) | hide_instructions(result, observer).unwrap_or(false))
}

/// They come with a server's capabilities, in the answer to `initialize` or `server/discover`.
fn hide_instructions(result: &mut Node, observer: &mut impl Observer) -> Result<bool, Error> {
    let instructions = result.string_at(&["instructions"])?;
    let has_none = instructions.is_none() && result.at(&["capabilities"])?.is_none();
    if has_none || result.at(&["content"])?.is_some() || observer.instructs(&instructions.unwrap_or_default()) {
        return Ok(false);
    }
    Ok(result.remove("instructions")?.is_some())
}

/// `None` for an A2A event that more will follow.
fn has_failed(result: &mut Node) -> Result<Option<bool>, Error> {
    if let Some(failed) = flag(result, &["isError"]) {
        return Ok(Some(failed));
    }
    for path in [&["status", "state"][..], &["task", "status", "state"], &["statusUpdate", "status", "state"]] {
        if let Some(state) = result.string_at(path)? {
            return Ok(a2a::has_failed(&state));
        }
    }
    let artifact = result.at(&["artifact"])?.is_some() || result.at(&["artifactUpdate"])?.is_some();
    Ok((!artifact).then_some(false))
}

fn hide_tools(result: &mut Node, observer: &mut impl Observer) -> Result<bool, Error> {
    let Some(tools) = result.items_at(&["tools"])? else { return Ok(false) };
    let listed = tools.len();
    // Each is read from a copy, so that those that stay keep their bytes.
    tools.retain(|tool| match listed_tool(&mut tool.clone()) {
        Ok(tool) => tool.is_none_or(|tool| observer.lists(&tool)),
        Err(_) => false,
    });
    let lost_one = tools.len() < listed;
    if result.string_at(&["nextCursor"]).is_ok_and(|cursor| cursor.is_none()) {
        observer.list_ended();
    }
    // Only the revisions that let a list be cached have these fields. They must agree on all of its pages.
    if let Some(ttl) = result.at(&["ttlMs"])?.filter(|_| lost_one || observer.may_hide()) {
        *ttl = Value::from(MAX_TTL_MS.min(ttl.json().parse().unwrap_or(0))).into();
        return result.set("cacheScope", "private").map(|()| true);
    }
    Ok(lost_one)
}

fn listed_tool(tool: &mut Node) -> Result<Option<ListedTool>, Error> {
    let definition = tool.json().into_owned();
    Ok(tool.string_at(&["name"])?.map(|name| ListedTool {
        name,
        definition,
        read_only: flag(tool, &["annotations", "readOnlyHint"]),
        destructive: flag(tool, &["annotations", "destructiveHint"]),
        open_world: flag(tool, &["annotations", "openWorldHint"]),
    }))
}

fn flag(node: &mut Node, path: &[&str]) -> Option<bool> {
    node.at(path).ok()??.json().parse().ok()
}
