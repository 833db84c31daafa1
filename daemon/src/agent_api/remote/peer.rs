//! One A2A send. The params are the caller's own, so their shape says which version they are written in.

use super::{link::Link, reply::Reply};
use crate::error::Failure;
use http::{HeaderValue, StatusCode};
use serde_json::Value;
use toolgate_wire::a2a;

pub async fn send(link: &mut Link<'_, '_>, params: Value) -> Result<Reply, Failure> {
    let message = &params["message"];
    let is_v1 = message["role"].as_str().is_some_and(|role| role.starts_with("ROLE_")) && message["content"].is_null();
    let (version, method, rest_path) =
        if is_v1 { ("1.0", "SendMessage", "message:send") } else { ("0.3", "message/send", "v1/message:send") };
    link.headers.insert("a2a-version", HeaderValue::from_static(version));
    let reply = link.request(method, &params).await?;
    // Some peers give A2A's own errors, such as a task that is not found, the HTTP status that REST would.
    let is_a2a_error = matches!(reply, Reply::Error { code: -32099..=-32001, .. });
    if is_a2a_error || !matches!(link.last.status(), StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) {
        return Ok(reply);
    }

    // No JSON-RPC there, so the URL may be the base of the REST binding.
    link.url.set_path(&format!("{}/{rest_path}", link.remote.url.path().trim_end_matches('/')));
    let response = link.post(&params).await?;
    let (status, rejected) = (response.status(), Reply::rejected(&response));
    let document = link.document(response).await?;
    match (status.as_u16(), document.as_ref().and_then(rest_error), document) {
        (200..300, _, Some(result)) => Ok(Reply::Result(result)),
        (401 | 403 | 429, ..) => Ok(rejected),
        (code @ 400.., Some(message), _) if code != 405 => Ok(Reply::Error { code: code.into(), message }),
        (200..300 | 404 | 405, ..) => {
            Err(link.broken(&format!("takes no A2A {version} send at its URL: it answered {status}")))
        }
        _ => Ok(rejected),
    }
}

/// A `google.rpc.Status` in 1.0, a bare message in 0.3, or problem details. A router's own 404 has only a `detail`.
fn rest_error(body: &Value) -> Option<String> {
    let problem = body.get("type").and(body.get("detail").or(body.get("title")));
    body["error"].get("message").or(body.get("message")).or(problem)?.as_str().map(Into::into)
}

pub fn has_failed(result: &Value) -> bool {
    let task = result.get("task").unwrap_or(result);
    task["status"]["state"].as_str().and_then(a2a::has_failed) == Some(true)
}
