//! One A2A send. The params are the caller's own, so their shape says which version they are written in.

use super::link::{Link, Reply};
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
    if !matches!(link.last.status(), StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) {
        return match reply {
            Reply::Rejected(_) => reply.into_result(link.remote).map(Reply::Result),
            reply => Ok(reply),
        };
    }

    // No JSON-RPC there, so the URL may be the base of the REST binding.
    link.url.set_path(&format!("{}/{rest_path}", link.remote.url.path().trim_end_matches('/')));
    let response = link.post(&params).await?;
    let status = response.status();
    match link.document(response).await? {
        Some(result) if status.is_success() => Ok(Reply::Result(result)),
        Some(error) if status == StatusCode::BAD_REQUEST => {
            let message = error["error"]["message"].as_str().or(error["message"].as_str()).unwrap_or_default();
            Ok(Reply::Error { code: status.as_u16().into(), message: message.into() })
        }
        _ => Err(link.broken(&format!("takes no A2A {version} send at its URL: it answered {status}"))),
    }
}

pub fn has_failed(result: &Value) -> bool {
    let task = result.get("task").unwrap_or(result);
    task["status"]["state"].as_str().and_then(a2a::has_failed) == Some(true)
}
