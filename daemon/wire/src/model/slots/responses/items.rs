//! The Responses items that a client executes: their names, and what answers them.

use serde_json::{Value, json};

use crate::model::Result;
use crate::model::call::{self, CUT_SHORT, Found, Node};

/// Calls that only the vendor makes.
const HOSTED: [&str; 7] =
    ["web_search", "file_search", "code_interpreter", "image_generation", "clock", "mcp", "multi_agent"];

/// How the id of a notice starts.
pub const NOTICE_ID: &str = "msg_toolgate";

/// A computer call can be answered only with a screenshot. This one is a single pixel.
const BLANK_SCREEN: &str = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==";

pub fn call(item: &mut Node) -> Result<Option<Found>> {
    let Some(kind) = item.string_at(&["type"])? else { return Ok(None) };
    let (id, name) = (call_id(item)?, item.string_at(&["name"])?);
    let named = |name: &str| Some(name.to_owned());
    let mut found = match kind.as_str() {
        "function_call" | "response.function_call_arguments.done" => Found::new(item, id, name, &["arguments"])?,
        "custom_tool_call" => Found::free_form(item, id, name, &["input"])?,
        "mcp_approval_request" => Found::new(item, id, name, &["arguments"])?,
        "shell_call" if in_container(item)? => return Ok(None),
        "shell_call" | "local_shell_call" => Found::new(item, id, named("shell"), &["action"])?,
        "apply_patch_call" => Found::new(item, id, named("apply_patch"), &["operation"])?,
        "computer_call" => match (item.at(&["action"])?.is_some(), item.at(&["actions"])?.is_some()) {
            (true, true) => Found::new(item, id, named("computer"), &[])?,
            (false, true) => Found::new(item, id, named("computer"), &["actions"])?,
            (_, false) => Found::new(item, id, named("computer"), &["action"])?,
        },
        kind => {
            let Some(tool) = kind.strip_suffix("_call").filter(|tool| !HOSTED.contains(tool)) else { return Ok(None) };
            match item.string_at(&["execution"])?.as_deref() {
                Some("server") => return Ok(None),
                None if item.at(&["call_id"])?.is_none() => return Ok(None),
                _ if item.at(&["arguments"])?.is_some() => Found::new(item, id, named(tool), &["arguments"])?,
                _ => Found::new(item, id, named(tool), &[])?,
            }
        }
    };
    if kind == "mcp_approval_request" {
        found.set_namespace(item, "server_label")?;
        found.call.namespace = found.call.namespace.map(|label| format!("mcp__{label}"));
    } else {
        found.set_namespace(item, "namespace")?;
    }
    if item.string_at(&["status"])?.as_deref() == Some("incomplete") {
        found.flaw = found.flaw.or(Some(CUT_SHORT));
    }
    Ok(Some(found))
}

fn call_id(item: &mut Node) -> Result<Option<String>> {
    Ok(call::text(item, &["call_id"])?.or(call::text(item, &["id"])?))
}

fn in_container(item: &mut Node) -> Result<bool> {
    Ok(item.string_at(&["environment", "type"])?.is_some_and(|kind| kind.starts_with("container")))
}

/// The field that this item's deltas fill.
pub fn streamed_key(item: &mut Node) -> Result<Option<&'static str>> {
    Ok(match item.string_at(&["type"])?.as_deref() {
        Some("function_call") => Some("arguments"),
        Some("custom_tool_call") => Some("input"),
        _ => None,
    })
}

/// The same, if it is empty or missing.
pub fn unfilled_key(item: &mut Node) -> Result<Option<&'static str>> {
    let Some(key) = streamed_key(item)? else { return Ok(None) };
    Ok((!call::has_text(item, &[key])?).then_some(key))
}

/// It follows from the call's id, so it is the same wherever the call appears.
pub fn notice_id(removed: &mut Node) -> Result<String> {
    let call_id = call_id(removed)?.unwrap_or_default();
    Ok(NOTICE_ID.chars().chain(call_id.chars().filter(char::is_ascii_alphanumeric).take(48)).collect())
}

/// The message in a removed call's place.
pub fn notice(removed: &mut Node, text: &str, realtime: bool) -> Result<Value> {
    let (id, content) = (notice_id(removed)?, json!([{"type": "output_text", "text": text, "annotations": []}]));
    let mut item = json!({"id": id, "type": "message", "status": "completed", "role": "assistant", "content": content});
    call::copy(removed, &["agent"])?.into_iter().for_each(|(key, agent)| item[key] = agent);
    if realtime {
        // The server has an item under the call's own id, and later items point back to it.
        item["id"] = call::text(removed, &["id"])?.unwrap_or(id).into();
        item["object"] = "realtime.item".into();
    }
    Ok(item)
}

pub fn refusal(removed: &mut Node, text: &str) -> Result<Option<(String, Value)>> {
    let (Some(kind), Some(id)) = (removed.string_at(&["type"])?, call_id(removed)?) else { return Ok(None) };
    let mut output = match kind.as_str() {
        "mcp_approval_request" => {
            let output =
                json!({"type": "mcp_approval_response", "approval_request_id": id, "approve": false, "reason": text});
            return Ok(Some((id, output)));
        }
        "response.function_call_arguments.done" => json!({"type": "function_call_output", "output": text}),
        "tool_search_call" => json!({"type": "tool_search_output", "execution": "client", "tools": []}),
        "shell_call" => {
            json!({"output": [{"stdout": "", "stderr": text, "outcome": {"type": "exit", "exit_code": 1}}]})
        }
        "video_read_call" => json!({"execution": "client", "status": "completed", "output": text}),
        "apply_patch_call" => json!({"status": "failed", "output": text}),
        "computer_call" => json!({"output": {"type": "computer_screenshot", "image_url": BLANK_SCREEN}}),
        _ => json!({"output": text}),
    };
    if output.get("type").is_none() {
        output["type"] = format!("{kind}_output").into();
    }
    output["call_id"] = id.as_str().into();
    Ok(Some((id, output)))
}
