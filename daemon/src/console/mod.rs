//! The admin console: its pages, and the admin API behind tokens and sessions.

mod access;
mod assets;
mod browser;

use crate::control::{self, Control};
use axum::Router;
use axum::extract::Path;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use http::StatusCode;
use std::sync::Arc;

pub fn router(daemon: Arc<Control>) -> Router {
    let signed_in = Router::new()
        .route("/api/console/login-link", post(access::login_link))
        .route("/logout", post(access::logout))
        .fallback_service(control::api(daemon.clone()))
        .layer(from_fn_with_state(daemon.clone(), access::authenticate))
        .with_state(daemon.clone());
    Router::new()
        .route("/", get(async || assets::page("")))
        .route("/assets/{*path}", get(async |Path(path): Path<String>| assets::file(&path)))
        // A link checker's HEAD must not use the link up.
        .route("/login", get(access::login).head(async || StatusCode::NO_CONTENT))
        .fallback_service(signed_in)
        .layer(from_fn_with_state(daemon.addresses.console.ip(), browser::protect))
        .with_state(daemon)
}
