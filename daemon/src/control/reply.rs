//! Answers and errors.

use crate::state::Error;
use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use serde::Serialize;
use toolgate_api::AdminError;

pub type Result<T = Response, E = Error> = std::result::Result<T, E>;

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        error(status, self.to_string())
    }
}

pub fn error(status: StatusCode, text: impl Into<String>) -> Response {
    (status, Json(AdminError { error: text.into() })).into_response()
}

pub fn ok(body: impl Serialize) -> Result {
    Ok(Json(body).into_response())
}

pub fn created(body: impl Serialize) -> Result {
    Ok((StatusCode::CREATED, Json(body)).into_response())
}

pub fn no_content() -> Result {
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// For work that blocks or grows with the rules, such as serializing all of them. Agents share the runtime.
pub async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::unavailable)?
}
