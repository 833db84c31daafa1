//! A permitted call on its way out: every request that it makes passes the host rules and `[dial_out]`.

use super::{Context, bad_request};
use crate::gate::Permit;
use crate::{body, budget::Holding, daemon::Settings, egress, refusal::Refusal};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri, header};
use hyper::body::Incoming;
use std::{sync::Arc, time::Duration};
use tokio::time::timeout;
use toolgate_api::ErrorType;
use toolgate_policy::HostPort;
use url::{Position, Url};

pub const MAX_REDIRECTS: usize = 5;
const USER_AGENT: &str = concat!("toolgate/", env!("CARGO_PKG_VERSION"));

pub struct Outbound<'a> {
    pub cx: &'a Context,
    pub permit: Permit,
    pub settings: Arc<Settings>,
    pub held: Holding,
    /// What is left of `[timeouts] tool`. A wait for an admin does not use it up.
    time_left: Duration,
}

impl<'a> Outbound<'a> {
    pub fn new(cx: &'a Context, permit: Permit) -> Self {
        let settings = cx.daemon.settings();
        Self { cx, permit, held: cx.daemon.budget.holding(), time_left: settings.config.timeouts.tool, settings }
    }

    /// Runs `work` in what is left of the call's time.
    pub async fn timed<T>(&mut self, work: impl AsyncFnOnce(&mut Self) -> Result<T, Refusal>) -> Result<T, Refusal> {
        let started = tokio::time::Instant::now();
        let ended = timeout(self.time_left, work(self)).await;
        self.time_left = self.time_left.saturating_sub(started.elapsed());
        ended.unwrap_or_else(|_| {
            let limit = humantime::format_duration(self.settings.config.timeouts.tool);
            Err(Refusal::past_limit(ErrorType::Timeout, format!("the call took longer than {limit}"), "timeouts.tool"))
        })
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
