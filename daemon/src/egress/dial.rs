//! Opens TCP connections to checked addresses, directly or through the operator's upstream proxy.

use super::resolve::{self, AddressRules};
use crate::config::{Config, UpstreamProxy};
use crate::error::Fault;
use crate::error::{self, Failure};
use futures_util::{StreamExt, stream::FuturesUnordered};
use http::{HeaderValue, Request, header};
use hyper_util::rt::TokioIo;
use socket2::{SockRef, TcpKeepalive};
use std::{fmt::Display, io, net::SocketAddr, time::Duration};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::{net::TcpStream, time::timeout};
use toolgate_api::ErrorType;
use toolgate_policy::{HostPattern, HostPort};

/// How long one address has before the next is tried beside it (RFC 8305).
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);
/// Keeps a NAT from forgetting a stream that is silent for minutes.
const PROBE_AFTER: Duration = Duration::from_secs(60);

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}
pub type Stream = Box<dyn Io>;

pub struct Dialer {
    pub rules: AddressRules,
    proxy: Option<UpstreamProxy>,
    no_proxy: Vec<HostPattern>,
    pub deadline: Duration,
}

impl Dialer {
    pub fn new(config: &Config, rules: AddressRules) -> Self {
        let (proxy, no_proxy) = (config.egress.upstream_proxy.clone(), config.egress.no_proxy.clone());
        Self { rules, proxy, no_proxy, deadline: config.timeouts.connect }
    }

    pub fn proxy_for(&self, target: &HostPort) -> Option<&UpstreamProxy> {
        self.proxy.as_ref().filter(|_| !self.no_proxy.iter().any(|pattern| pattern.matches(target)))
    }

    pub fn proxy_login(&self, target: &HostPort) -> Option<&HeaderValue> {
        self.proxy_for(target)?.authorization.as_ref()
    }

    pub async fn within_deadline<T>(
        &self,
        target: &impl Display,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        timeout(self.deadline, work).await.unwrap_or_else(|_| {
            let what = format!("{target} could not be reached within {}", humantime::format_duration(self.deadline));
            Err(Failure::past_limit(Fault::Timeout, what, "timeouts.connect"))
        })
    }

    /// A byte stream that ends at the target.
    pub async fn tunnel(&self, target: &HostPort) -> Result<Stream, Failure> {
        let tcp = self.first_hop(target).await?;
        let Some(proxy) = self.proxy_for(target) else { return Ok(Box::new(tcp)) };
        connect_through(tcp, proxy, target).await.map_err(|error| {
            let cause = error::root_cause(&*error);
            let message = format!("the upstream proxy {} did not connect to {target}: {cause}", proxy.address);
            Failure::upstream(message)
        })
    }

    /// A connection to the target, or to the upstream proxy if the target lies behind it.
    pub async fn first_hop(&self, target: &HostPort) -> Result<TcpStream, Failure> {
        let checked = self.rules.addresses(target).await;
        let Some(UpstreamProxy { address: proxy, .. }) = self.proxy_for(target) else {
            return first_to_answer(target, checked?).await.map_err(|error| unreachable(target, &error));
        };
        // The proxy resolves the name again, out of our sight. Behind one, outside names often do not resolve here.
        if let Some(failure) = checked.err().filter(|failure| failure.kind() != ErrorType::Upstream) {
            return Err(failure);
        }
        let addresses = resolve::resolve(&proxy.host).await?.into_iter().map(|ip| SocketAddr::new(ip, proxy.port));
        let dialled = first_to_answer(target, addresses.collect()).await;
        dialled.map_err(|error| unreachable(&format!("the upstream proxy {proxy}"), &error))
    }
}

fn unreachable(target: &impl Display, error: &io::Error) -> Failure {
    Failure::upstream(format!("cannot connect to {target}: {error}"))
}

async fn first_to_answer(target: &HostPort, addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let (mut untried, mut trying) = (addresses.into_iter(), FuturesUnordered::new());
    let mut first_error = None;
    loop {
        trying.extend(untried.next().inspect(|address| log::debug!("dialling {address} for {target}")).map(connect));
        match timeout(NEXT_ADDRESS_AFTER, trying.next()).await {
            Ok(Some(Ok(tcp))) => return Ok(tcp),
            Ok(Some(Err(error))) => first_error = first_error.or(Some(error)),
            Ok(None) => return Err(first_error.unwrap_or_else(|| io::ErrorKind::AddrNotAvailable.into())),
            Err(_still_trying) => {}
        }
    }
}

async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    #[expect(clippy::disallowed_methods, reason = "this is the one dialler")]
    let tcp = TcpStream::connect(address).await?;
    tcp.set_nodelay(true)?;
    SockRef::from(&tcp).set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_AFTER))?;
    Ok(tcp)
}

async fn connect_through(tcp: TcpStream, proxy: &UpstreamProxy, target: &HostPort) -> anyhow::Result<Stream> {
    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .handshake(TokioIo::new(tcp))
        .await?;
    tokio::spawn(connection.with_upgrades());
    let mut request = Request::connect(target.to_string()).header(header::HOST, target.to_string());
    if let Some(login) = &proxy.authorization {
        request = request.header(header::PROXY_AUTHORIZATION, login);
    }
    let response = sender.send_request(request.body(String::new())?).await?;
    anyhow::ensure!(response.status().is_success(), "it answered {}", response.status());
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
}
