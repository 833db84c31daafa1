//! A request's body, query and path, with errors in the admin API's form.

use super::reply::{self, Result};
use crate::state::Error;
use axum::{
    RequestPartsExt,
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
    response::{IntoResponse, Response},
};
use http::{StatusCode, request::Parts};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use std::time::Duration;

/// Room for a rules file with as many policies as an org may have.
const MAX_BODY_MIB: usize = 16;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// A JSON object, under any Content-Type, since `curl -d` labels it as a form. No body counts as `{}`.
pub struct Body<T>(pub T);

impl<S: Sync, T: DeserializeOwned + Send + 'static> FromRequest<S> for Body<T> {
    type Rejection = Response;

    async fn from_request(request: Request, _: &S) -> Result<Self, Response> {
        let body = Limited::new(request.into_body(), MAX_BODY_MIB << 20).collect();
        let (status, text) = match tokio::time::timeout(BODY_TIMEOUT, body).await {
            Ok(Ok(body)) => {
                let parsed = reply::off_runtime(move || parse(&body.to_bytes())).await;
                return parsed.map(Self).map_err(IntoResponse::into_response);
            }
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over the limit of {MAX_BODY_MIB} MiB"))
            }
            Ok(Err(error)) => (StatusCode::BAD_REQUEST, format!("cannot read the body: {error}")),
            Err(_) => (StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {BODY_TIMEOUT:?}")),
        };
        Err(reply::error(status, text))
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let body = match body.trim_ascii_start().first() {
        None => b"{}",
        Some(b'{') => body,
        // serde would fill a struct from an array, by position.
        Some(_) => return Err(Error::Invalid("the body must be a JSON object, in UTF-8".into())),
    };
    let mut json = serde_json::Deserializer::from_slice(body);
    let not_json = |error: &serde_json::Error| Error::Invalid(format!("the body is not valid JSON: {error}"));
    let value = serde_path_to_error::deserialize(&mut json).map_err(|error| match error.inner() {
        inner if inner.is_data() => Error::Invalid(error.to_string()),
        inner => not_json(inner),
    })?;
    json.end().map_err(|error| not_json(&error))?;
    Ok(value)
}

pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| Error::Invalid(error.body_text()))
    }
}

/// The last parameter in the route's path.
pub struct Name(pub String);

impl<S: Sync> FromRequestParts<S> for Name {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(Self(path_parameters(parts).await?.iter().last().unwrap_or_default().1.into()))
    }
}

/// The `{agent}` in the route's path.
pub struct AgentId(pub String);

impl<S: Sync> FromRequestParts<S> for AgentId {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        path_parameter(parts, "agent").await.map(Self)
    }
}

pub async fn path_parameter(parts: &mut Parts, name: &str) -> Result<String> {
    Ok(path_parameters(parts).await?.iter().find(|(key, _)| *key == name).unwrap_or_default().1.into())
}

async fn path_parameters(parts: &mut Parts) -> Result<RawPathParams> {
    parts.extract::<RawPathParams>().await.map_err(|error| Error::Invalid(error.body_text()))
}
