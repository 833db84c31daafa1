//! MCP in all five revisions: request ids, the refusal, header values, and what servers send back.

mod later;
mod message;
mod reply;

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

pub use self::later::{Later, cancelled};
pub use self::message::{ListedTool, Observer, filter_message};
pub use self::reply::ReplyFilter;
use crate::Refusal;
pub use crate::sse::TooLarge;

/// The key in a result's `_meta` that says why a call was refused.
pub const REFUSAL_KEY: &str = "toolgate/refusal";
/// The JSON-RPC error code of a refusal. MCP and A2A reserve the negative ones.
pub const REFUSED_CODE: i32 = 403;

/// The result that stands in for a refused call. It is no protocol error, because that would end real sessions.
pub fn refusal_result(refusal: &Refusal) -> Value {
    json!({
        "content": [{"type": "text", "text": refusal.message}],
        "isError": true,
        "blocked": true,
        "resultType": "complete",
        "_meta": {REFUSAL_KEY: {"type": refusal.kind, "rule": refusal.rule}},
    })
}

/// The same for a call that asks for a task, whose client takes no plain result.
pub fn refusal_error(refusal: &Refusal) -> Value {
    json!({"code": REFUSED_CODE, "message": refusal.message, "data": refusal_result(refusal)["_meta"]})
}

/// A JSON-RPC id. It is written exactly as it came, and compared by value, since a server may spell it anew.
#[derive(Clone, Debug)]
pub struct RequestId {
    json: Box<str>,
    value: Box<str>,
}

impl RequestId {
    /// Ids are kept until their answer comes.
    const MAX_LEN: usize = 4096;

    /// `None` unless `json` is a string, a number or null.
    pub fn parse(json: &str) -> Option<Self> {
        if json.len() > Self::MAX_LEN {
            return None;
        }
        let value = match crate::json::parse_unique(json.as_bytes()).ok()? {
            Value::Array(_) | Value::Object(_) | Value::Bool(_) => return None,
            Value::Number(number) if number.is_f64() => number.as_f64()?.to_string(),
            value => value.to_string(),
        };
        Some(Self { json: json.into(), value: value.into() })
    }

    pub fn of_text(text: &str) -> Self {
        let json: Box<str> = Value::from(text).to_string().into();
        Self { value: json.clone(), json }
    }

    /// Ids are unique only within a session, so one that is kept beside others says which.
    pub fn within(&self, scope: &str) -> Self {
        Self { json: self.json.clone(), value: format!("in {scope:?}: {}", self.value).into() }
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    /// The response that gives this request a result.
    pub fn result(&self, result: &Value) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, self.json)
    }

    /// The response that gives this request an error.
    pub fn error(&self, error: &Value) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#, self.json)
    }
}

impl PartialEq for RequestId {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl Eq for RequestId {}

impl Hash for RequestId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.value.hash(state);
    }
}

/// The text of an `Mcp-Name` or `Mcp-Param-*` header.
pub fn decode_header(value: &str) -> Option<Cow<'_, str>> {
    match wrapped(value) {
        Some(base64) => String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok().map(Cow::Owned),
        None => Some(value.into()),
    }
}

/// The value of an `Mcp-Name` or `Mcp-Param-*` header that carries `text`.
pub fn encode_header(text: &str) -> String {
    let safe = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text && wrapped(text).is_none();
    if safe { text.into() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }
}

/// An argument as an `Mcp-Param-*` header repeats it, if it can.
pub fn param_text(argument: &Value) -> Option<Cow<'_, str>> {
    match argument {
        Value::String(text) => Some(text.into()),
        Value::Bool(_) | Value::Number(_) => Some(argument.to_string().into()),
        _ => None,
    }
}

fn wrapped(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}
