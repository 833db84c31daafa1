//! The console's files, built into the daemon.

use crate::control::error_reply;
use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;

pub const LINK_REFUSED: Html<&str> = Html(include_str!("assets/refused.html"));

macro_rules! embed {
    ($($path:literal,)+) => { &[$(($path, include_str!(concat!("assets/", $path)))),+] };
}

const FILES: &[(&str, &str)] = embed![
    "api.js",
    "app.js",
    "css/content.css",
    "css/controls.css",
    "css/layout.css",
    "css/pages.css",
    "css/theme.css",
    "icon.svg",
    "json.js",
    "main.js",
    "pages/activity.js",
    "pages/agents.js",
    "pages/approvals.js",
    "pages/blocking-rule.js",
    "pages/blocking-test.js",
    "pages/blocking.js",
    "pages/explain.js",
    "pages/overview.js",
    "pages/policy.js",
    "pages/presets.js",
    "pages/record.js",
    "pages/registries.js",
    "pages/rule-dialogs.js",
    "session.js",
    "shell.js",
    "sign-in.js",
    "theme.js",
    "ui/chart.js",
    "ui/dialog.js",
    "ui/dom.js",
    "ui/form.js",
    "ui/format.js",
    "ui/icons.js",
    "ui/parts.js",
    "ui/poll.js",
    "ui/table.js",
];

/// The console's one page. `session_key` is empty except in the answer to a login link.
pub fn page(session_key: &str) -> Html<String> {
    Html(include_str!("assets/index.html").replace("{session-key}", session_key))
}

pub fn file(path: &str) -> Response {
    let Some((_, content)) = FILES.iter().find(|(name, _)| *name == path) else {
        return error_reply(StatusCode::NOT_FOUND, "the console has no such file");
    };
    let content_type = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([(CONTENT_TYPE, content_type)], *content).into_response()
}
