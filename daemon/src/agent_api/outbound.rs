//! A permitted call on its way out: every request that it makes passes the host rules and `[dial_out]`.

use super::{Context, bad_request};
use crate::{daemon::Settings, egress, error::Refusal, gate::Permit, http::body, limits::Reservation};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri, header};
use hyper::body::Incoming;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};
use toolgate_api::ErrorType;
use toolgate_policy::HostPort;
use url::{Position, Url};

pub const MAX_REDIRECTS: usize = 5;
const USER_AGENT: &str = concat!("toolgate/", env!("CARGO_PKG_VERSION"));

pub struct Outbound<'a> {
    pub cx: &'a Context,
    pub permit: Permit,
    pub settings: Arc<Settings>,
    pub held: Reservation,
    pub deadline: Deadline,
}

impl<'a> Outbound<'a> {
    pub fn new(cx: &'a Context, permit: Permit) -> Self {
        let settings = cx.daemon.settings();
        Self {
            cx,
            permit,
            held: cx.daemon.budget.reserve(),
            deadline: Deadline::after(settings.config.timeouts.tool),
            settings,
        }
    }

    pub fn check_host(&mut self, target: &HostPort) -> Result<(), Refusal> {
        self.cx.daemon.gate.check_host(&mut self.permit, &self.cx.caller, target)
    }

    /// A body is JSON.
    pub async fn send(
        &mut self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        json: Option<Bytes>,
    ) -> Result<Response<Incoming>, Refusal> {
        let uri = uri_of(url)?;
        self.check_host(&egress::target_of(&uri)?)?;
        headers.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        if json.is_some() {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        } else if !method.is_safe() {
            headers.insert(header::CONTENT_LENGTH, 0.into());
        }
        let mut request = Request::new(json.map(body::full).unwrap_or_default());
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, uri, headers);
        let response = self.settings.egress.dial_out.send(&self.permit, request).await?;
        self.permit.note_http_status(response.status());
        Ok(response)
    }

    /// Writes the call's record.
    pub fn end<T>(self, ended: Result<T, Refusal>) -> Result<T, Refusal> {
        match &ended {
            Ok(_) => self.permit.complete(),
            Err(refusal) => self.permit.refuse(refusal),
        }
        ended
    }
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

    pub async fn run<T>(self, work: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
        timeout(self.limit.saturating_sub(self.start.elapsed()), work).await.unwrap_or_else(|_| {
            let what = format!("the call took longer than {}", humantime::format_duration(self.limit));
            Err(Refusal::past_limit(ErrorType::Timeout, what, "timeouts.tool"))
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

pub fn target_of(url: &Url) -> Result<HostPort, Refusal> {
    egress::target_of(&uri_of(url)?)
}

fn uri_of(url: &Url) -> Result<Uri, Refusal> {
    url[..Position::AfterQuery].parse().map_err(|error| bad_request(format!("url: {error}")))
}

/// Where a response redirects to, if it does.
pub fn redirect(from: &Url, response: &Response<Incoming>) -> Option<Result<Url, url::ParseError>> {
    let location = response.headers().get(header::LOCATION)?;
    matches!(response.status().as_u16(), 301..=303 | 307 | 308)
        .then(|| from.join(&String::from_utf8_lossy(location.as_bytes())))
}
