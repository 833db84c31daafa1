//! The one way out. A name is resolved once, its addresses are checked, and only a checked address is dialled.

mod connector;
mod dial;
mod resolve;
mod trust;

pub use dial::Stream;
pub use resolve::is_loopback;
pub use trust::system_roots;

use crate::config::{Config, LiveConfig};
use crate::error::{self, Failure};
use crate::gate::{Destination, HttpTarget, Permit};
use crate::http::{MAX_HEADERS, body, body::Body};
use arc_swap::ArcSwap;
use connector::{Connector, Offer};
use dial::Dialer;
use http::{Request, Response, Uri, Version, header, uri::Scheme};
use hyper::body::{Body as _, Incoming};
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use resolve::AddressRules;
use rustls::{RootCertStore, pki_types::CertificateDer};
use std::net::{IpAddr, SocketAddr};
use std::{io, sync::Arc, time::Duration};
use toolgate_policy::{Host, HostPort};
use url::Url;

const MAX_IDLE_PER_HOST: usize = 256;
const POOL_IDLE: Duration = Duration::from_secs(55);

/// The routes in force. A reload replaces them, so no pooled connection outlives its exception.
pub struct Egress {
    routes: ArcSwap<Routes>,
    config: LiveConfig,
}

impl Egress {
    pub fn new(routes: Routes, config: LiveConfig) -> Self {
        Self { routes: ArcSwap::from_pointee(routes), config }
    }

    pub fn routes(&self) -> Arc<Routes> {
        self.routes.load_full()
    }

    /// Comes before the config is replaced, which is what [`Self::withdrawn`] wakes on.
    pub fn replace(&self, routes: Routes) {
        self.routes.store(Arc::new(routes));
    }

    /// Resolves when a reload ends the exception that a proxied connection was opened under.
    pub async fn withdrawn(&self, permit: &Permit) -> Failure {
        let mut reloads = self.config.reloads();
        while let (Ok(()), Some(host)) = (reloads.changed().await, permit.destination().host()) {
            if let Err(failure @ Failure::Refused(_)) =
                Box::pin(self.routes().proxied.dialer.rules.addresses(host)).await
            {
                return failure;
            }
        }
        std::future::pending().await
    }
}

/// Each route has its own pools, so a connection opened under one's exceptions never serves another.
pub struct Routes {
    /// What agents send through the proxy, under `[egress]`.
    pub proxied: Route,
    /// What the built-in tools and the registries send, under `[dial_out]`.
    pub dial_out: Route,
    /// The webhook, whose address the operator chose.
    operator: Route,
    webhook: Option<Url>,
}

impl Routes {
    /// Reads `extra_ca_files`, so it blocks. `listeners` are the daemon's own, which no route reaches.
    pub fn new(
        config: &Config,
        roots: impl IntoIterator<Item = CertificateDer<'static>>,
        listeners: &[SocketAddr],
    ) -> anyhow::Result<Self> {
        let roots = Arc::new(trust::root_store(roots, &config.egress.extra_ca_files)?);
        let route = |rules| Route::new(Dialer::new(config, rules), &roots);
        Ok(Self {
            proxied: route(AddressRules::proxied(config, listeners))?,
            dial_out: route(AddressRules::dial_out(config, listeners))?,
            operator: route(AddressRules::operator(listeners))?,
            webhook: config.approvals.webhook.clone(),
        })
    }

    /// The one request that needs no permit. It can go only where the config says.
    pub async fn post_webhook(&self, json: String) -> anyhow::Result<()> {
        let Some(url) = &self.webhook else { return Ok(()) };
        let request = Request::post(url.as_str()).header(header::CONTENT_TYPE, "application/json");
        let status = self.operator.exchange(request.body(body::full(json))?).await?.status();
        anyhow::ensure!(status.is_success(), "it answered {status}");
        Ok(())
    }
}

pub struct Route {
    dialer: Arc<Dialer>,
    http1: Client<Connector, Body>,
    negotiated: Client<Connector, Body>,
    cleartext_h2: Client<Connector, Body>,
}

impl Route {
    fn new(dialer: Dialer, roots: &Arc<RootCertStore>) -> anyhow::Result<Self> {
        let dialer = Arc::new(dialer);
        let client = |offer: Offer| -> anyhow::Result<_> {
            Ok(Client::builder(TokioExecutor::new())
                .timer(TokioTimer::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(POOL_IDLE)
                .pool_max_idle_per_host(MAX_IDLE_PER_HOST)
                .http1_preserve_header_case(true)
                .http1_max_headers(MAX_HEADERS)
                .http2_max_header_list_size(256 << 10)
                // The pool shares one connection among agents: a few stalled readers must not use up its window.
                .http2_initial_stream_window_size(1 << 20)
                .http2_initial_connection_window_size(1 << 30)
                .http2_only(offer == Offer::CleartextH2)
                .build(Connector::new(dialer.clone(), roots.clone(), offer)?))
        };
        let (http1, negotiated) = (client(Offer::Http1)?, client(Offer::Both)?);
        Ok(Self { http1, negotiated, cleartext_h2: client(Offer::CleartextH2)?, dialer })
    }

    /// The method and the URL are the permit's, whatever the request says. One marked HTTP/2 may use h2.
    pub async fn send(&self, permit: &Permit, mut request: Request<Body>) -> Result<Response<Incoming>, Failure> {
        let Destination::Http(target) = permit.destination() else { return Err(not_permitted()) };
        (*request.method_mut(), *request.uri_mut()) = (target.method.clone(), uri_of(target)?);
        self.exchange(request).await
    }

    /// A bare connection, for a `--tunnel` host.
    pub async fn open(&self, permit: &Permit) -> Result<Stream, Failure> {
        let (Destination::Tunnel(host), true) = (permit.destination(), permit.is_tunnel()) else {
            return Err(not_permitted());
        };
        self.dialer.within_deadline(host, self.dialer.tunnel(host)).await
    }

    /// A name's addresses, without those that this route may not reach.
    pub async fn lookup(&self, permit: &Permit) -> Result<Vec<IpAddr>, Failure> {
        let Destination::Lookup(HostPort { host, .. }) = permit.destination() else { return Err(not_permitted()) };
        self.dialer.within_deadline(host, self.dialer.rules.lookup(host)).await
    }

    async fn exchange(&self, mut request: Request<Body>) -> Result<Response<Incoming>, Failure> {
        let secure = request.uri().scheme() == Some(&Scheme::HTTPS);
        let client = match request.version() {
            Version::HTTP_2 if secure => &self.negotiated,
            Version::HTTP_2 => &self.cleartext_h2,
            _ => {
                if !secure && let Some(login) = self.dialer.proxy_login(&target_of(request.uri())?) {
                    request.headers_mut().insert(header::PROXY_AUTHORIZATION, login.clone());
                }
                &self.http1
            }
        };
        // The connection decides the version.
        *request.version_mut() = Version::HTTP_11;

        let uri = request.uri().clone();
        let again = (request.method().is_safe() && request.body().is_end_stream()).then(|| bodiless_copy(&request));
        let sent = match (client.request(request).await, again) {
            (Err(error), Some(again)) if went_stale(&error) => client.request(again).await,
            (sent, _) => sent,
        };
        sent.map_err(|error| explain(&uri, &error))
    }
}

fn not_permitted() -> Failure {
    Failure::new(error::Fault::Unavailable, "The rules changed while Toolgate was connecting, so try again.")
}

/// The pool dials what the URI says, and makes a missing Host header from it.
fn uri_of(HttpTarget { secure, host: target, path, .. }: &HttpTarget) -> Result<Uri, Failure> {
    let (scheme, default_port) = if *secure { (Scheme::HTTPS, 443) } else { (Scheme::HTTP, 80) };
    let authority = match &target.host {
        _ if target.port != default_port => target.to_string(),
        Host::Ip(IpAddr::V6(ip)) => format!("[{ip}]"),
        host => host.to_string(),
    };
    let uri = Uri::builder().scheme(scheme).authority(authority).path_and_query(path.clone()).build();
    uri.map_err(|error| Failure::bad_request(format!("The URL is not valid: {error}")))
}

fn bodiless_copy(request: &Request<Body>) -> Request<Body> {
    let mut copy = Request::new(Body::default());
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    copy
}

/// The server closed a pooled connection just as it was used. A client would have tried again by itself.
fn went_stale(error: &legacy::Error) -> bool {
    let closed = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref().is_some_and(hyper::Error::is_incomplete_message)
            || cause.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::ConnectionReset)
    };
    !error.is_connect() && error::causes(error).any(closed)
}

fn explain(uri: &Uri, error: &legacy::Error) -> Failure {
    error::causes(error).find_map(|cause| cause.downcast_ref::<Failure>()).cloned().unwrap_or_else(|| {
        let (host, cause) = (uri.host().unwrap_or_default(), error::root_cause(error));
        Failure::upstream(format!("{host} gave no usable answer: {cause}"))
    })
}

/// The host and port that an absolute `http` or `https` URI leads to.
pub fn target_of(uri: &Uri) -> Result<HostPort, Failure> {
    let default_port = match uri.scheme_str() {
        Some("http") => 80,
        Some("https") => 443,
        _ => return Err(Failure::bad_request("Toolgate proxies only http and https URLs")),
    };
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    let without_user = authority.rsplit('@').next().unwrap_or_default();
    HostPort::parse(without_user, Some(default_port)).map_err(|invalid| Failure::bad_request(invalid.to_string()))
}
