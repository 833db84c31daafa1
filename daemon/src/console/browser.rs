//! What keeps other web pages away from the console, those on other ports of this host included.

use crate::control::error_reply;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, StatusCode};
use std::net::IpAddr;

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         worker-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // Under `no-referrer`, a browser may send `Origin: null` with the console's own changes.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub async fn protect(State(listener): State<IpAddr>, request: Request, next: Next) -> Response {
    let mut response = match check(listener, request.uri().path(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(why) => error_reply(StatusCode::FORBIDDEN, why),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn check(listener: IpAddr, path: &str, headers: &HeaderMap) -> Result<(), &'static str> {
    let host = headers.get(HOST).and_then(|host| host.to_str().ok()).filter(|host| is_own_host(listener, host));
    let host = host.ok_or("the console answers only as localhost or at its IP address; check the Host header")?;
    let own_origin = format!("http://{host}");
    let other_origin =
        headers.get_all(ORIGIN).iter().any(|origin| !origin.as_bytes().eq_ignore_ascii_case(own_origin.as_bytes()));
    // Another port of this host is `same-site`. Any page may link to the console, and nothing more.
    let other_site = headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
    let follows_link =
        matches!(path, "/" | "/login") && headers.get("sec-fetch-dest").is_some_and(|dest| dest == "document");
    if other_origin || (other_site && !follows_link) {
        return Err("the console takes no requests from other web pages");
    }
    Ok(())
}

/// Any other name could be one that someone pointed at this host. The port is free, for `ssh -L`.
fn is_own_host(listener: IpAddr, host: &str) -> bool {
    let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else { return false };
    match authority.host().trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.is_loopback() || address == listener || listener.is_unspecified(),
        Err(_) => authority.host().eq_ignore_ascii_case("localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_localhost_and_the_listeners_addresses_are_own_hosts() {
        for (listener, host, own) in [
            ("127.0.0.1", "127.0.0.1:8878", true),
            ("127.0.0.1", "LocalHost:9000", true),
            ("127.0.0.1", "[::1]:8878", true),
            ("192.0.2.1", "192.0.2.1:8878", true),
            ("0.0.0.0", "192.0.2.1:8878", true),
            ("127.0.0.1", "192.0.2.1:8878", false),
            ("0.0.0.0", "rebound.example:8878", false),
            ("127.0.0.1", "localhost.example", false),
            ("127.0.0.1", "127.0.0.1.example", false),
            ("127.0.0.1", "example@localhost", false),
            ("127.0.0.1", "", false),
        ] {
            assert_eq!(is_own_host(listener.parse().unwrap(), host), own, "{host} on {listener}");
        }
    }

    #[test]
    fn other_pages_may_only_link_to_the_console() {
        let passes = |path, extra: &[(&'static str, &'static str)]| {
            let pairs = [("host", "127.0.0.1:8878")].iter().chain(extra);
            let headers = pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            check([127, 0, 0, 1].into(), path, &headers).is_ok()
        };
        let link = [("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")];
        assert!(passes("/api/me", &[]));
        assert!(passes("/api/me", &[("origin", "http://127.0.0.1:8878"), ("sec-fetch-site", "same-origin")]));
        assert!(passes("/login", &link));
        assert!(!passes("/api/me", &link));
        assert!(!passes("/login", &[("sec-fetch-site", "same-site"), ("sec-fetch-dest", "iframe")]));
        assert!(!passes("/api/me", &[("origin", "http://127.0.0.1:3000")]));
        assert!(!passes("/api/me", &[("origin", "null")]));
    }
}
