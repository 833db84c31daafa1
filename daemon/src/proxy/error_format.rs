//! Each client shows only an error of its own shape.

use crate::error::Failure;
use crate::http::{body::Body, errors, headers};
use http::{HeaderMap, Response, StatusCode, header};
use hyper::ext::ReasonPhrase;
use serde_json::json;
use toolgate_api::ErrorType;
use toolgate_wire::model::Api;

#[derive(Clone, Copy)]
pub enum ErrorFormat {
    Git,
    Npm,
    Other,
}

impl ErrorFormat {
    pub fn of(request: &HeaderMap) -> Self {
        match headers::text(request, header::USER_AGENT).unwrap_or_default() {
            agent if agent.starts_with("git/") => Self::Git,
            agent if agent.starts_with("npm/") => Self::Npm,
            _ => Self::Other,
        }
    }

    /// A model API's `path` gets that API's shape.
    pub fn response(self, path: &str, failure: &Failure) -> Response<Body> {
        let (kind, message) = (failure.kind(), failure.message());
        let status = match kind {
            // For a proxied request, the refused address is no fault of the request's form.
            ErrorType::SsrfBlocked => StatusCode::FORBIDDEN,
            ErrorType::Authentication => StatusCode::PROXY_AUTHENTICATION_REQUIRED,
            _ => errors::status(failure),
        };
        let (content_type, content) = match (Api::of_path(path), self) {
            (Some(api), _) => ("application/json", api.error_body(status.as_u16(), kind.as_str(), message)),
            (None, Self::Git) => ("text/plain; charset=utf-8", format!("{message}\n").into()),
            (None, Self::Npm) => ("application/json", json!({"error": message}).to_string().into()),
            (None, Self::Other) => ("application/json", errors::json(failure).into()),
        };
        let mut response = errors::response_with(failure, status, content_type, content);
        // pip and some others show nothing but the reason phrase.
        let phrase = failure.rule().map(|rule| format!("Refused by Toolgate rule {rule}"));
        if let Some(Ok(phrase)) = phrase.map(ReasonPhrase::try_from) {
            response.extensions_mut().insert(phrase);
        }
        response
    }
}
