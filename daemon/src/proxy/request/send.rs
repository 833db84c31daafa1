//! Hands a judged request to `egress/`, and waits for an answer's head that can be used.

use super::{Expected, model};
use crate::error::{Failure, Fault};
use crate::gate::{Permit, Protocol};
use crate::http::body::{Body, Received};
use crate::proxy::{exchange::Exchange, headers};
use http::{HeaderValue, Request, Response, StatusCode, header, request::Parts};
use hyper::body::Body as _;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{pin::pin, sync::Arc};
use toolgate_wire::model::Owed;

/// A request that is ready to leave.
pub struct Outgoing {
    pub head: Parts,
    pub body: Body,
    /// Set while an upload keeps moving.
    pub uploading: Option<Arc<AtomicBool>>,
    pub lists_tools: bool,
    pub expected: Option<Box<Expected>>,
    pub counting: Option<super::model::Counting>,
    /// The body was read, since it may be JSON.
    pub is_json: bool,
    /// The outputs of removed calls that were added to it.
    pub paid: Vec<Owed>,
}

impl Outgoing {
    pub fn new(head: Parts, body: Body) -> Self {
        Self {
            head,
            body,
            uploading: None,
            lists_tools: false,
            expected: None,
            counting: None,
            is_json: false,
            paid: Vec::new(),
        }
    }
}

pub async fn send(exchange: &Exchange, permit: &mut Permit, outgoing: Outgoing) -> Result<Response<Received>, Failure> {
    let Outgoing { mut head, body, uploading, .. } = outgoing;
    // Left to itself, hyper sends no body of unknown length with a GET, and no trailers after one of known length.
    let has_trailers = head.headers.contains_key(header::TRAILER);
    if !body.is_end_stream()
        && !head.headers.contains_key(header::CONTENT_LENGTH)
        && (has_trailers || body.size_hint().exact().is_none())
    {
        head.headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    let expected_api = match permit.protocol() {
        Protocol::Model(api) if headers::may_be_api_client(&head) => Some(api),
        _ => None,
    };
    let patience = exchange.config.timeouts.upstream_headers;
    let routes = exchange.proxy.egress.routes();
    let mut sending = pin!(routes.proxied.send(permit, Request::from_parts(head, body)));
    let response = loop {
        match tokio::time::timeout(patience, &mut sending).await {
            Ok(response) => break response?,
            Err(_) if uploading.as_ref().is_some_and(|moved| moved.swap(false, Relaxed)) => {}
            Err(_) => {
                let what =
                    format!("{} did not answer within {}", exchange.target.host, humantime::format_duration(patience));
                return Err(Failure::past_limit(Fault::Timeout, what, "timeouts.upstream_headers"));
            }
        }
    };
    let problem = if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        "a demand for proxy credentials; see [egress] upstream_proxy in Toolgate's config"
    } else if !headers::is_plainly_framed(response.headers()) {
        "a Transfer-Encoding other than chunked"
    } else if expected_api.is_some_and(|api| model::redirects_out_of_sight(exchange, api, &response)) {
        "a redirect to a path whose answer Toolgate would not check for tool calls"
    } else {
        return Ok(response);
    };
    Err(Failure::upstream(format!("{} answered with {problem}", exchange.target.host)))
}
