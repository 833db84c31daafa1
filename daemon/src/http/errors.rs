//! A failure as an HTTP response.

use super::body::{self, Body};
use crate::error::{Failure, Fault, Ground, Refusal, whole_seconds};
use http::{HeaderValue, Response, StatusCode, header};
use toolgate_api::AgentError;

/// In the agent API's form.
pub fn response(failure: &Failure) -> Response<Body> {
    response_with(failure, status(failure), "application/json", json(failure))
}

pub fn json(failure: &Failure) -> String {
    serde_json::to_string(&AgentError { error: failure.detail() }).unwrap_or_default()
}

/// That of its kind, unless HTTP has a more exact one.
pub fn status(failure: &Failure) -> StatusCode {
    match failure {
        Failure::Refused(Refusal { ground: Ground::Misdirected, .. }) => StatusCode::MISDIRECTED_REQUEST,
        Failure::Fault { fault: Fault::UnknownCoding, .. } => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        Failure::Fault { fault: Fault::UnknownFraming, .. } => StatusCode::NOT_IMPLEMENTED,
        // It makes agents fall back to HTTP at once.
        Failure::Fault { fault: Fault::NeedsHttp, .. } => StatusCode::UPGRADE_REQUIRED,
        Failure::Fault { fault: Fault::TooManyOpen, .. } => StatusCode::TOO_MANY_REQUESTS,
        Failure::Fault { fault: Fault::SlowClient, .. } => StatusCode::REQUEST_TIMEOUT,
        _ => StatusCode::from_u16(failure.kind().http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
    }
}

pub fn response_with(
    failure: &Failure,
    status: StatusCode,
    content_type: &'static str,
    content: impl Into<bytes::Bytes>,
) -> Response<Body> {
    let mut response = body::response(status, content_type, content);
    if let Failure::Refused(Refusal { ground: Ground::Quota { retry_after }, .. })
    | Failure::Fault { fault: Fault::BreakerOpen { retry_after }, .. } = failure
    {
        response.headers_mut().insert(header::RETRY_AFTER, whole_seconds(*retry_after).into());
    }
    let challenge = match status {
        StatusCode::PROXY_AUTHENTICATION_REQUIRED => (header::PROXY_AUTHENTICATE, "Basic realm=\"toolgate\""),
        StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer realm=\"toolgate\""),
        _ => return response,
    };
    response.headers_mut().insert(challenge.0, HeaderValue::from_static(challenge.1));
    response
}
