//! What an endpoint said to a request.

use super::Remote;
use crate::{error::Failure, http::headers};
use http::{Response, StatusCode, header};
use serde_json::Value;

pub enum Reply {
    Result(Value),
    Error {
        code: i64,
        message: String,
    },
    /// A 4xx status and no error in the protocol's form: the request did not run.
    Rejected {
        status: StatusCode,
        retry_after: Option<u32>,
    },
    /// The server wants more than this client gives it. The text goes on from the server's name.
    Unfinished(String),
}

impl Reply {
    /// From a JSON-RPC message.
    pub fn of(mut message: Value) -> Option<Self> {
        if let Some(error) = message.get("error").filter(|error| error.is_object()) {
            let message = error["message"].as_str().unwrap_or_default().into();
            return Some(Self::Error { code: error["code"].as_i64().unwrap_or_default(), message });
        }
        message.get_mut("result").map(|result| Self::Result(result.take()))
    }

    pub fn rejected<B>(response: &Response<B>) -> Self {
        let retry_after = headers::text(response.headers(), header::RETRY_AFTER).and_then(|text| text.parse().ok());
        Self::Rejected { status: response.status(), retry_after }
    }

    /// Whether the registered URL or credential is wrong, so that any agent's call would fare the same.
    pub fn blames_the_entry(&self) -> bool {
        matches!(self, Self::Rejected { status, .. } if matches!(status.as_u16(), 401 | 403..=405 | 410))
    }

    pub fn into_result(self, remote: &Remote) -> Result<Value, Failure> {
        let what = match self {
            Self::Result(result) => return Ok(result),
            Self::Error { code, .. } => format!("answered error {code}"),
            Self::Rejected { status: status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN), .. } => {
                format!("answered {status}; an admin should check its credential")
            }
            Self::Rejected { status, retry_after: Some(wait) } => format!("answered {status}; try again in {wait} s"),
            Self::Rejected { status, retry_after: None } => format!("answered {status}"),
            Self::Unfinished(what) => what,
        };
        Err(Failure::upstream(format!("'{}' {what}", remote.name())))
    }
}
