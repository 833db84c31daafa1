//! The agent API's client. Each request has its own connection, so a restart of the daemon needs no recovery.

use crate::client::{Client, Route};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde::{Serialize, de::DeserializeOwned};
use std::{env, time::Duration};
use tokio::net::TcpStream;
use toolgate_api::{AgentError, AgentErrorDetail, ErrorType, Status, TASK_HEADER};
use toolgate_wire::Refusal;
use url::{Position, Url};

const DEFAULT_ADDRESS: &str = "127.0.0.1:8877";
/// For all but a call, which may wait for an admin.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Daemon {
    address: Option<String>,
    control: Client,
    headers: HeaderMap,
}

impl Daemon {
    pub fn from_env(control: Client) -> Result<Self> {
        let variable =
            |name| env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let address = variable("TOOLGATE_URL").map(|url| address_of(&url)).transpose();
        let address = address.context("TOOLGATE_URL must look like http://127.0.0.1:8877")?;
        let mut headers = HeaderMap::new();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
        if let Some(token) = variable("TOOLGATE_TOKEN") {
            let value = format!("Bearer {token}").parse().context("TOOLGATE_TOKEN must be one line")?;
            headers.insert(header::AUTHORIZATION, value);
        }
        if let Some(task) = variable("TOOLGATE_TASK") {
            headers.insert(TASK_HEADER, task.parse().context("TOOLGATE_TASK must be one line")?);
        }
        Ok(Self { address, control, headers })
    }

    /// Any failure is a refusal: no call runs unless the daemon has allowed it.
    pub async fn ask<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, Refusal> {
        let response = self.post(path, HeaderMap::new(), serde_json::to_vec(body).map_err(unavailable)?).await?;
        match response.status().is_success() {
            true => serde_json::from_slice(response.body()).map_err(unavailable),
            false => Err(refusal_in(&response)),
        }
    }

    /// For a question that no admin has to answer.
    pub async fn ask_briefly<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, Refusal> {
        tokio::time::timeout(PATIENCE, self.ask(path, body)).await.map_err(unavailable)?
    }

    pub async fn post(&self, path: &str, headers: HeaderMap, body: Vec<u8>) -> Result<Response<Bytes>, Refusal> {
        let address = self.address().await;
        let exchange = async {
            let mut request = Request::post(path).header(header::HOST, &address).body(Full::new(Bytes::from(body)))?;
            request.headers_mut().extend(self.headers.clone());
            request.headers_mut().extend(headers);
            #[expect(clippy::disallowed_methods, reason = "this is the way to the daemon, not out of it")]
            let stream = TcpStream::connect(&address).await?;
            stream.set_nodelay(true)?;
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            let (head, body) = sender.send_request(request).await?.into_parts();
            anyhow::Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
        };
        exchange.await.map_err(|error| unavailable(format_args!("{address}: {error:#}")))
    }

    /// MCP clients give a server few of their variables. A user who runs their own daemon can ask it where it listens.
    async fn address(&self) -> String {
        match &self.address {
            Some(address) => address.clone(),
            None => self.control.get(&Route::api("status")).await.map_or(DEFAULT_ADDRESS.into(), |s: Status| s.proxy),
        }
    }
}

fn address_of(url: &str) -> Result<String> {
    let url = Url::parse(url)?;
    ensure!(url.scheme() == "http", "its scheme is not http");
    Ok(format!("{}:{}", &url[Position::BeforeHost..Position::AfterHost], url.port().unwrap_or(80)))
}

/// The agent API's error in a response that is no success.
pub fn refusal_in(response: &Response<Bytes>) -> Refusal {
    match serde_json::from_slice(response.body()) {
        Ok(AgentError { error }) => refusal_of(error),
        Err(_) => Refusal {
            kind: ErrorType::BadRequest.as_str(),
            rule: None,
            message: format!(
                "The daemon answered {}: {:.300}",
                response.status(),
                String::from_utf8_lossy(response.body())
            ),
        },
    }
}

pub fn refusal_of(AgentErrorDetail { kind, rule, message }: AgentErrorDetail) -> Refusal {
    Refusal { kind: kind.as_str(), rule, message }
}

fn unavailable(cause: impl std::fmt::Display) -> Refusal {
    let message = format!(
        "The Toolgate daemon is unavailable ({cause}), so no tool may run. Start toolgated, or set TOOLGATE_URL."
    );
    Refusal { kind: ErrorType::Unavailable.as_str(), rule: None, message }
}
