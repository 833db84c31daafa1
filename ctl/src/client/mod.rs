//! The admin API's client: HTTP on the control socket, one connection for each request.

mod context;

pub use context::Context;

use anyhow::{Context as _, Result, anyhow};
use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::{
    fmt, io,
    path::{Path, PathBuf},
    time::Duration,
};
use tokio::net::UnixStream;
use toolgate_api::{AdminError, paths};

/// Long enough to read a whole audit trail.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(300);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// A path in the admin API, with every name in it escaped.
#[derive(Clone)]
pub struct Route(String);

impl Route {
    pub fn api(path: &'static str) -> Self {
        Self("/api".into()).join_fixed(path)
    }

    pub fn join_fixed(&self, path: &'static str) -> Self {
        Self(format!("{}/{path}", self.0))
    }

    /// Adds one segment, whatever characters it holds.
    pub fn join(&self, name: &str) -> Self {
        Self(format!("{}/{}", self.0, utf8_percent_encode(name, RESERVED)))
    }

    /// Adds the fields that are not null as the query.
    pub fn query(&self, fields: &impl Serialize) -> Result<Self> {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        for (key, value) in serde_json::to_value(fields)?.as_object().into_iter().flatten() {
            match value {
                Value::Null => continue,
                Value::String(text) => query.append_pair(key, text),
                other => query.append_pair(key, &other.to_string()),
            };
        }
        Ok(Self(format!("{}?{}", self.0, query.finish())))
    }
}

/// The daemon answered with an error. Find it with `anyhow::Error::downcast_ref`.
#[derive(Debug)]
pub struct Refused {
    pub status: StatusCode,
    pub message: String,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refused {}

#[derive(Clone)]
pub struct Client {
    socket: PathBuf,
}

impl Client {
    /// With no socket named: the user's own daemon if there is one, or else the packaged one.
    pub fn new(socket: Option<PathBuf>) -> Self {
        let own = || Some(paths::default_socket()).filter(|path| path.exists());
        Self { socket: socket.or_else(own).unwrap_or_else(|| paths::SYSTEM_SOCKET.into()) }
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &Route) -> Result<T> {
        read_json(self.send(Method::GET, route, HeaderMap::new(), &()).await?).await
    }

    /// `&()` sends no body.
    pub async fn post<T: DeserializeOwned>(&self, route: &Route, body: &impl Serialize) -> Result<T> {
        read_json(self.send(Method::POST, route, HeaderMap::new(), body).await?).await
    }

    pub async fn put<T: DeserializeOwned>(&self, route: &Route, body: &impl Serialize) -> Result<T> {
        read_json(self.send(Method::PUT, route, HeaderMap::new(), body).await?).await
    }

    pub async fn patch<T: DeserializeOwned>(&self, route: &Route, body: &impl Serialize) -> Result<T> {
        read_json(self.send(Method::PATCH, route, HeaderMap::new(), body).await?).await
    }

    pub async fn delete(&self, route: &Route) -> Result<()> {
        self.send(Method::DELETE, route, HeaderMap::new(), &()).await.map(drop)
    }

    /// Returns once the head of a successful answer is in. The connection lasts until its body ends or is dropped.
    pub async fn send(
        &self,
        method: Method,
        route: &Route,
        headers: HeaderMap,
        body: &impl Serialize,
    ) -> Result<Response<Incoming>> {
        let body = Some(serde_json::to_vec(body)?).filter(|json| json != b"null");
        let mut request = Request::builder().method(method).uri(&route.0).header(header::HOST, "localhost");
        if body.is_some() {
            request = request.header(header::CONTENT_TYPE, "application/json");
        }
        let mut request = request.body(Full::new(Bytes::from(body.unwrap_or_default())))?;
        request.headers_mut().extend(headers);

        let response = tokio::time::timeout(ANSWER_TIMEOUT, self.exchange(request)).await;
        let response = response.map_err(|_| self.no_answer(humantime::format_duration(ANSWER_TIMEOUT)))??;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let message = match read_json::<AdminError>(response).await {
            Ok(answer) => answer.error,
            Err(_) => format!("the daemon answered {status} to {}", route.0),
        };
        Err(Refused { status, message }.into())
    }

    async fn exchange(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>> {
        let stream = UnixStream::connect(&self.socket).await.map_err(|error| self.unreachable(&error))?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        sender.send_request(request).await.map_err(|error| self.no_answer(error))
    }

    fn unreachable(&self, error: &io::Error) -> anyhow::Error {
        let advice = match error.kind() {
            io::ErrorKind::PermissionDenied => {
                "Use sudo, or join the group toolgate-admin (toolgate-read to look only) and log in again."
            }
            _ => {
                "Start it with `toolgated` or `systemctl start toolgated`, \
                 or name its socket with --socket or TOOLGATE_SOCKET."
            }
        };
        anyhow!("cannot reach the daemon at {}: {error}\n{advice}", self.socket.display())
    }

    fn no_answer(&self, cause: impl fmt::Display) -> anyhow::Error {
        anyhow!(
            "no answer from the daemon at {} ({cause})\nIts log may say why: `journalctl -u toolgated`.",
            self.socket.display()
        )
    }
}

pub async fn read_json<T: DeserializeOwned>(response: Response<Incoming>) -> Result<T> {
    let body = response.into_body().collect().await.context("the daemon's answer was cut short")?;
    serde_json::from_slice(&body.to_bytes())
        .context("cannot read the daemon's answer; are toolgated and toolgatectl the same version?")
}
