//! What a surface brings to the gate: where a request goes, and the calls that it holds.

use crate::error::Failure;
use http::{HeaderValue, Method, uri::PathAndQuery};
use std::sync::Arc;
use toolgate_api::Callee;
use toolgate_policy::{HostPort, normal_path};
use toolgate_wire::json::Checked;
use toolgate_wire::model::request::HostedKind;
use toolgate_wire::request::{self, RequestId};
use url::{Position, Url};

/// Only the gate turns this into a registered name, so that the name and the rules come from one snapshot.
#[derive(Clone, Debug)]
pub enum Destination {
    Http(Arc<HttpTarget>),
    /// A CONNECT.
    Tunnel(HostPort),
    /// A name to resolve. The port is only for host rules.
    Lookup(HostPort),
    /// Calls that the agent or its model's vendor will run. They were seen in an exchange with this URL.
    Model(Arc<HttpTarget>),
    Stdio {
        server: String,
    },
    /// Nothing leaves the daemon.
    Local,
}

#[derive(Clone, Debug)]
pub struct HttpTarget {
    pub method: Method,
    pub secure: bool,
    pub host: HostPort,
    /// As it will be sent.
    pub path: PathAndQuery,
    /// The registry entry that the URL was taken from, which must still lead there.
    pub entry: Option<String>,
}

impl HttpTarget {
    pub fn of(method: Method, url: &Url) -> Result<Self, Failure> {
        let bad = |cause: String| Failure::bad_request(format!("url: {cause}"));
        let path = PathAndQuery::try_from(&url[Position::BeforePath..Position::AfterQuery]);
        Ok(Self {
            method,
            secure: url.scheme() == "https",
            host: HostPort::of_url(url).map_err(|invalid| bad(invalid.message))?,
            path: path.map_err(|error| bad(error.to_string()))?,
            entry: None,
        })
    }

    /// Resolves a URL that this target's answer names.
    pub fn join(&self, reference: &str) -> Option<Url> {
        let scheme = if self.secure { "https" } else { "http" };
        Url::parse(&format!("{scheme}://{}{}", self.host, self.path.path())).ok()?.join(reference).ok()
    }
}

impl From<HttpTarget> for Destination {
    fn from(target: HttpTarget) -> Self {
        Self::Http(Arc::new(target))
    }
}

impl Destination {
    /// The host that would be reached, which is what host rules judge.
    pub fn host(&self) -> Option<&HostPort> {
        match self {
            Self::Http(target) => Some(&target.host),
            Self::Tunnel(host) | Self::Lookup(host) => Some(host),
            Self::Model(_) | Self::Stdio { .. } | Self::Local => None,
        }
    }

    /// The same for all requests to one MCP server.
    pub(super) fn server_key(&self) -> String {
        match self {
            Self::Http(url) => format!("{} {}", url.host, normal_path(url.path.path())),
            Self::Stdio { server } => server.clone(),
            _ => String::new(),
        }
    }

    /// The same within one session with that server. A legacy session is named in the query, and `id` names any other.
    pub(super) fn session_key(&self, id: Option<&HeaderValue>) -> String {
        format!("{} {:?} {id:?}", self.server_key(), self.url().and_then(|url| url.path.query()))
    }

    pub fn url(&self) -> Option<&HttpTarget> {
        if let Self::Http(target) | Self::Model(target) = self { Some(target) } else { None }
    }
}

pub struct Call {
    pub tool: Tool,
    /// What its answer will be known by.
    pub id: Option<RequestId>,
    /// Free-form input is a string.
    pub arguments: Checked,
    /// The `requestState` of a further round of input, or else empty. `None` where the call cannot earn a repeat.
    pub state: Option<String>,
}

#[derive(Debug)]
pub enum Tool {
    /// A tool of the MCP server at the destination.
    Mcp(String),
    /// A send to the A2A peer at the destination.
    Peer,
    /// One that a model's vendor runs.
    Hosted(HostedKind),
    /// One whose names no registry changes: a built-in tool, or a model's call.
    Named(Callee),
}

impl Call {
    pub fn new(tool: Tool, arguments: impl Into<Checked>) -> Self {
        Self { tool, id: None, arguments: arguments.into(), state: None }
    }

    /// The calls that were read off the wire. Unless `copy` is set, a tool's arguments are moved out.
    pub fn all_in(found: &mut request::Calls, copy: bool) -> Vec<Self> {
        // In a batch, the answer that asks for a repeat may be that of another request with the same id.
        let is_alone = found.calls.len() == 1 && !found.has_other_requests();
        let one = |call: &mut request::Call| {
            let (tool, arguments) = match &call.target {
                request::Target::Tool(name) if !copy => (Tool::Mcp(name.clone()), std::mem::take(&mut call.arguments)),
                request::Target::Tool(name) => (Tool::Mcp(name.clone()), call.arguments.clone()),
                // A refused send's answer quotes its ids.
                request::Target::Peer => (Tool::Peer, call.arguments.clone()),
            };
            Self { tool, id: call.id.clone(), arguments, state: is_alone.then(|| std::mem::take(&mut call.state)) }
        };
        found.calls.iter_mut().map(one).collect()
    }
}
