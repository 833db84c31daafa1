//! A2A 0.3 and 1.0: what a send looks like in each binding, and how each binding's clients can read a refusal.

use serde_json::{Value, json};
use toolgate_spelling::with_segments;

use crate::Refusal;
use crate::mcp::{REFUSAL_KEY, REFUSED_CODE};

/// In the order 1.0, 0.3, 0.1.
pub(crate) const SEND_METHODS: [&str; 3] = ["SendMessage", "message/send", "tasks/send"];
pub(crate) const STREAM_METHODS: [&str; 3] = ["SendStreamingMessage", "message/stream", "tasks/sendSubscribe"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    V0_3,
    V1,
}

impl Version {
    pub fn of_rest_body(body: &Value) -> Self {
        let message = body.get("message").or(body.get("request"));
        if message.is_some_and(|message| message.get("content").is_some()) { Self::V0_3 } else { Self::V1 }
    }
}

/// Whether a gRPC request to `path` is a send. Its protobuf body is not read, so only name rules apply.
pub fn is_grpc_send(path: &str) -> bool {
    with_segments(
        path,
        |segments| matches!(segments, [.., service, "sendmessage" | "sendstreamingmessage"] if service.ends_with(".a2aservice")),
    )
}

/// If `path` is a REST send, whether it streams.
pub(crate) fn rest_send(path: &str) -> Option<bool> {
    if !path.contains([':', '%']) {
        return None;
    }
    with_segments(path, |segments| match segments {
        [.., "message:send"] => Some(false),
        [.., "message:stream"] => Some(true),
        _ => None,
    })
}

/// The JSON-RPC error for a refused send.
pub(crate) fn refusal_error(refusal: &Refusal) -> Value {
    let info = json!({
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": refusal.kind.to_ascii_uppercase(),
        "domain": "toolgate",
        "metadata": {"type": refusal.kind, "rule": refusal.rule.as_deref().unwrap_or_default()},
    });
    json!({"code": REFUSED_CODE, "message": refusal.message, "data": [info]})
}

/// The REST answer to a refused send. The SDKs drop the text of an HTTP error, but show a rejected task's message.
pub(crate) fn rejected_task(version: Version, send: &Value, refusal: &Refusal) -> Value {
    let sent = |key: &str| send["message"][key].as_str().filter(|text| !text.is_empty());
    let id = format!("refused-{}", sent("messageId").unwrap_or("message"));
    let parts = if version == Version::V0_3 { "content" } else { "parts" };
    let message = json!({"messageId": id, "role": "ROLE_AGENT", parts: [{"text": refusal.message}]});
    json!({"task": {
        "id": id,
        "contextId": sent("contextId").unwrap_or(&id),
        "status": {"state": "TASK_STATE_REJECTED", "message": message},
        "metadata": {REFUSAL_KEY: {"type": refusal.kind, "rule": refusal.rule}},
    }})
}

/// What a task's state says of the send: whether it failed, or `None` while the task is still running.
pub fn has_failed(state: &str) -> Option<bool> {
    match state.trim_start_matches("TASK_STATE_").to_ascii_lowercase().as_str() {
        "submitted" | "working" => None,
        state => Some(matches!(state, "failed" | "rejected")),
    }
}
