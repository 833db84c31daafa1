//! Calls that do not end with their first answer: tasks, rounds of input, and cancellations.

use super::RequestId;
use crate::json::tree::{Error, Node};
use crate::sse::BOM;

const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

/// An answer that does not end its call.
#[derive(Clone, Debug, PartialEq)]
pub enum Later {
    /// The client will send the call again, with this `requestState`. It is empty if the server gave none.
    InputRequired { state: String },
    /// The call runs on as the task with this id.
    Task(String),
}

/// What a message says of a task.
pub(super) enum TaskNews {
    Running(String),
    Ended { task: String, failed: bool },
}

pub(super) fn input_required(result: &mut Node) -> Result<Option<Later>, Error> {
    if result.string_at(&["resultType"])?.as_deref() != Some("input_required") {
        return Ok(None);
    }
    Ok(Some(Later::InputRequired { state: result.string_at(&["requestState"])?.unwrap_or_default() }))
}

/// `holder` is a result, or a notification's params. 2025-11-25 nests a new task, and the later extension does not.
pub(super) fn task_news(holder: &mut Node) -> Result<Option<TaskNews>, Error> {
    let is_error =
        |node: &mut Node, path: &[&str]| Ok::<_, Error>(node.at(path)?.is_some_and(|it| it.json() == "true"));
    for [id, status] in [[&["taskId"][..], &["status"]], [&["task", "taskId"], &["task", "status"]]] {
        let Some(task) = holder.string_at(id)? else { continue };
        return Ok(match holder.string_at(status)?.as_deref() {
            Some("completed") => Some(TaskNews::Ended { task, failed: is_error(holder, &["result", "isError"])? }),
            Some("failed" | "cancelled") => Some(TaskNews::Ended { task, failed: true }),
            Some(_) => Some(TaskNews::Running(task)),
            // An A2A event, whose status is an object.
            None => None,
        });
    }
    // The answer to `tasks/result`.
    match holder.string_at(&["_meta", RELATED_TASK, "taskId"])? {
        Some(task) if holder.at(&["content"])?.is_some() => {
            Ok(Some(TaskNews::Ended { task, failed: is_error(holder, &["isError"])? }))
        }
        _ => Ok(None),
    }
}

/// The requests that a client's message or batch cancels.
pub fn cancelled(message: &[u8]) -> Vec<RequestId> {
    let one = |message: &mut Node| {
        message.string_at(&["method"]).ok()?.filter(|method| method == "notifications/cancelled")?;
        RequestId::parse(&message.at(&["params", "requestId"]).ok()??.json())
    };
    let Ok(mut root) = Node::parse(message.strip_prefix(BOM).unwrap_or(message)) else { return Vec::new() };
    match root.items() {
        Ok(Some(batch)) => batch.iter_mut().filter_map(one).collect(),
        _ => one(&mut root).into_iter().collect(),
    }
}
