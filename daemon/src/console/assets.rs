//! The console's files, built into the daemon.

use crate::control::error_reply;
use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use include_dir::{Dir, include_dir};

pub const LINK_REFUSED: Html<&str> = Html(include_str!("assets/refused.html"));

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/console/assets");

/// The console's one page. `session_key` is empty except in the answer to a login link.
pub fn page(session_key: &str) -> Html<String> {
    Html(include_str!("assets/index.html").replace("{session-key}", session_key))
}

/// The pages are left out: each has its own route.
pub fn file(path: &str) -> Response {
    let content_type = match path.rsplit('.').next() {
        Some("css") => Some("text/css; charset=utf-8"),
        Some("js") => Some("text/javascript; charset=utf-8"),
        Some("svg") => Some("image/svg+xml"),
        _ => None,
    };
    match content_type.zip(FILES.get_file(path)) {
        Some((content_type, file)) => ([(CONTENT_TYPE, content_type)], file.contents()).into_response(),
        None => error_reply(StatusCode::NOT_FOUND, "the console has no such file"),
    }
}
