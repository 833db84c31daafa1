//! A permitted call on its way out: every request that it makes needs a permit of its own, and passes `[dial_out]`.

use super::Context;
use crate::error::{Failure, Fault};
use crate::gate::{HttpTarget, Permit};
use crate::http::body::Received;
use crate::{config::Config, http::body, limits::Reservation};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, header};
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};
use url::Url;

pub const MAX_REDIRECTS: usize = 5;
const LAST_WORD: Duration = Duration::from_secs(5);
const USER_AGENT: &str = concat!("toolgate/", env!("CARGO_PKG_VERSION"));

pub struct Outbound<'a> {
    pub cx: &'a Context,
    pub permit: Permit,
    pub config: Arc<Config>,
    pub held: Reservation,
    pub deadline: Deadline,
}

impl<'a> Outbound<'a> {
    pub fn new(cx: &'a Context, permit: Permit) -> Self {
        let config = cx.api.config.get();
        Self { cx, permit, held: cx.caller.share.reserve(), deadline: Deadline::after(config.timeouts.tool), config }
    }

    pub fn permit_for(&mut self, method: Method, url: &Url) -> Result<Permit, Failure> {
        self.permit.onward(HttpTarget::of(method, url)?)
    }

    /// A body is JSON.
    pub async fn send(
        &mut self,
        hop: &mut Permit,
        headers: HeaderMap,
        json: Option<Bytes>,
    ) -> Result<Response<Received>, Failure> {
        let request = request(hop, headers, json);
        let response = self.cx.api.egress.routes().dial_out.send(hop, request).await;
        self.permit.note_secrets(Some(hop));
        let response = response?;
        self.permit.note_http_status(response.status());
        Ok(response)
    }

    /// For a last word that outlives the call. Its answer is not read.
    pub fn send_and_leave(&self, mut hop: Permit, headers: HeaderMap, json: Bytes) {
        let (routes, request) = (self.cx.api.egress.routes(), request(&hop, headers, Some(json)));
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { drop(timeout(LAST_WORD, routes.dial_out.send(&mut hop, request)).await) });
        }
    }

    /// Writes the call's record.
    pub fn end<T>(self, ended: Result<T, Failure>) -> Result<T, Failure> {
        self.permit.end(&ended);
        ended
    }
}

fn request(hop: &Permit, mut headers: HeaderMap, json: Option<Bytes>) -> Request<body::Body> {
    headers.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
    if json.is_some() {
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    } else if hop.destination().url().is_some_and(|url| !url.method.is_safe()) {
        headers.insert(header::CONTENT_LENGTH, 0.into());
    }
    let mut request = Request::new(json.map(body::full).unwrap_or_default());
    *request.headers_mut() = headers;
    request
}

/// The end of a call's `[timeouts] tool`.
#[derive(Clone, Copy)]
pub struct Deadline {
    limit: Duration,
    start: Instant,
}

impl Deadline {
    fn after(limit: Duration) -> Self {
        Self { limit, start: Instant::now() }
    }

    pub async fn run<T>(self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        timeout(self.limit.saturating_sub(self.start.elapsed()), work).await.unwrap_or_else(|_| {
            let what = format!("the call took longer than {}", humantime::format_duration(self.limit));
            Err(Failure::past_limit(Fault::Timeout, what, "timeouts.tool"))
        })
    }

    /// For a wait on an admin, which does not use up the call's time.
    pub async fn paused<T>(&mut self, wait: impl Future<Output = T>) -> T {
        let paused_at = Instant::now();
        let ended = wait.await;
        self.start += paused_at.elapsed();
        ended
    }
}

/// Where a response redirects to, if it does.
pub fn redirect(from: &Url, response: &Response<Received>) -> Option<Result<Url, url::ParseError>> {
    let location = response.headers().get(header::LOCATION)?;
    matches!(response.status().as_u16(), 301..=303 | 307 | 308)
        .then(|| from.join(&String::from_utf8_lossy(location.as_bytes())))
}
