//! Who a request on the console's port comes from: an admin token or a session, never the fact that it is local.

use super::assets;
use crate::control::{Control, error_reply, logins::Grant};
use crate::state::token::TokenHash;
use axum::extract::{Query, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use serde::Deserialize;
use std::sync::Arc;

/// Carries a session's key. No page of another origin can read the key, or send this header.
const KEY_HEADER: &str = "x-toolgate-session";
const COOKIE_ATTRIBUTES: &str = "Path=/; HttpOnly; SameSite=Strict";

/// Sets the `Admin` that the admin API authorizes by.
pub async fn authenticate(State(daemon): State<Arc<Control>>, mut request: Request, next: Next) -> Response {
    let Some(grant) = grant_of(&daemon, request.headers()) else {
        let advice = "this needs an admin token as Bearer (toolgatectl token add) or a login (toolgatectl console)";
        return ([(WWW_AUTHENTICATE, "Bearer")], error_reply(StatusCode::UNAUTHORIZED, advice)).into_response();
    };
    request.extensions_mut().insert(grant.admin.clone());
    request.extensions_mut().insert(grant);
    next.run(request).await
}

fn grant_of(daemon: &Control, headers: &HeaderMap) -> Option<Grant> {
    let now = Timestamp::now();
    if let Some(authorization) = headers.get(AUTHORIZATION) {
        let (scheme, token) = authorization.to_str().ok()?.split_once(' ')?;
        let hash = scheme.eq_ignore_ascii_case("bearer").then(|| TokenHash::of(token.trim()))?;
        return Some(Grant::new(daemon.state.snapshot().admin_by_token(&hash)?, Some(hash), now));
    }
    let grant = session_halves(daemon, headers).find_map(|(cookie, key)| daemon.logins.session(cookie, key, now));
    grant.filter(|grant| token_stands(daemon, grant))
}

fn token_stands(daemon: &Control, grant: &Grant) -> bool {
    grant.token.is_none_or(|hash| daemon.state.snapshot().admin_by_token(&hash).is_some())
}

/// The key with each cookie of our name: a page on another port can add one, and that must not hide ours.
fn session_halves<'a>(daemon: &Control, headers: &'a HeaderMap) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    let prefix = cookie_prefix(daemon);
    let key = headers.get(KEY_HEADER).and_then(|key| key.to_str().ok());
    let cookies = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    cookies.filter_map(move |cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(&prefix).zip(key))
}

/// With the port, so that two daemons on one host do not sign each other out.
fn cookie_prefix(daemon: &Control) -> String {
    format!("toolgate_{}=", daemon.addresses.console.port())
}

#[derive(Deserialize)]
pub struct Link {
    #[serde(default)]
    code: String,
}

/// Answers with the console itself. The key is in the page, so it never enters the browser's history.
pub async fn login(State(daemon): State<Arc<Control>>, Query(link): Query<Link>, headers: HeaderMap) -> Response {
    // A browser fetches a pasted address ahead of time, and may throw the answer away.
    if headers.contains_key("sec-purpose") {
        return error_reply(StatusCode::SERVICE_UNAVAILABLE, "a login link cannot be prefetched");
    }
    let now = Timestamp::now();
    let Some(grant) = daemon.logins.redeem(&link.code, now).filter(|grant| token_stands(&daemon, grant)) else {
        return (StatusCode::UNAUTHORIZED, assets::LINK_REFUSED).into_response();
    };
    log::info!(actor = grant.admin.actor.as_str(); "{} signed in to the console", grant.admin.actor);
    let secrets = daemon.logins.open_session(grant, now);
    let cookie = format!("{}{}; {COOKIE_ATTRIBUTES}", cookie_prefix(&daemon), secrets.cookie);
    ([(SET_COOKIE, cookie)], assets::page(&secrets.key)).into_response()
}

/// Stands in for the admin API's own route, so that the link ends with the token or session that asked for it.
pub async fn login_link(State(daemon): State<Arc<Control>>, Extension(grant): Extension<Grant>) -> Response {
    (StatusCode::CREATED, Json(daemon.logins.link_for(grant, daemon.addresses.console, Timestamp::now())))
        .into_response()
}

pub async fn logout(State(daemon): State<Arc<Control>>, headers: HeaderMap) -> Response {
    for (cookie, key) in session_halves(&daemon, &headers) {
        daemon.logins.end_session(cookie, key);
    }
    let expired = format!("{}; Max-Age=0; {COOKIE_ATTRIBUTES}", cookie_prefix(&daemon));
    (StatusCode::NO_CONTENT, [(SET_COOKIE, expired)]).into_response()
}
