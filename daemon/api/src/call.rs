//! What a tool call is addressed to.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The server name of the built-in tools.
pub const BUILTIN_SERVER: &str = "yabanin";
pub const BUILTIN_TOOLS: [&str; 5] = ["web_fetch", HTTP_REQUEST, "http_head", "dns_lookup", "time_now"];
/// The built-in tool that rules know by its method, as `yabanin:http_post`.
pub const HTTP_REQUEST: &str = "http_request";
pub const HTTP_METHODS: [&str; 5] = ["get", "post", "put", "patch", "delete"];

crate::words! {
    Surface {
        Mcp = "mcp",
        A2a = "a2a",
        Builtin = "builtin",
        Model = "model",
    }
}

/// All that the names of a call are derived from. The audit trail keeps it, so that a call can be replayed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Callee {
    /// An MCP tool. A stdio server has no host.
    Mcp {
        tool: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        host: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        server: Option<String>,
    },
    /// A built-in tool. Only `http_request` has a method, in lower case.
    Builtin {
        tool: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        method: Option<String>,
    },
    /// An A2A send.
    A2a {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        host: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        peer: Option<String>,
    },
    /// A call in a model's answer.
    Model {
        name: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
        /// Only where the name may spell `http_request`: the method in its arguments.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        method: Option<String>,
    },
    /// A tool that the model's vendor runs: its documented name, and the vendor's own.
    Hosted { name: String, declared: String },
    /// A remote MCP server that the vendor calls: one listed tool, or any if the request lists none.
    HostedMcp {
        label: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        host: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        server: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tool: Option<String>,
    },
}

impl Callee {
    pub fn surface(&self) -> Surface {
        match self {
            Self::Mcp { .. } => Surface::Mcp,
            Self::Builtin { .. } => Surface::Builtin,
            Self::A2a { .. } => Surface::A2a,
            Self::Model { .. } | Self::Hosted { .. } | Self::HostedMcp { .. } => Surface::Model,
        }
    }

    /// Every text in it.
    pub fn names_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let names = match self {
            Self::Mcp { tool, host, server } => [Some(tool), host.as_mut(), server.as_mut(), None],
            Self::Builtin { tool, method } => [Some(tool), method.as_mut(), None, None],
            Self::A2a { host, peer } => [host.as_mut(), peer.as_mut(), None, None],
            Self::Model { name, namespace, .. } => [Some(name), namespace.as_mut(), None, None],
            Self::Hosted { name, declared } => [Some(name), Some(declared), None, None],
            Self::HostedMcp { label, host, server, tool } => {
                [Some(label), host.as_mut(), server.as_mut(), tool.as_mut()]
            }
        };
        names.into_iter().flatten()
    }

    /// The `tool` of the call's audit record.
    pub fn audit_name(&self) -> String {
        match self {
            Self::Mcp { tool, host, server } => {
                ["mcp:", server.as_deref().or(host.as_deref()).unwrap_or_default(), ":", tool].concat()
            }
            Self::Builtin { tool, .. } => format!("mcp:{BUILTIN_SERVER}:{tool}"),
            Self::A2a { host, peer } => format!("a2a:{}", peer.as_deref().or(host.as_deref()).unwrap_or_default()),
            Self::Model { name, .. } | Self::Hosted { name, .. } => name.clone(),
            Self::HostedMcp { label, server, tool, .. } => {
                format!("mcp:{}:{}", server.as_ref().unwrap_or(label), tool.as_deref().unwrap_or("*"))
            }
        }
    }
}

/// A tool's MCP annotations. The default is the protocol's: assume the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Hints {
    pub read_only: bool,
    pub destructive: bool,
    pub open_world: bool,
}

impl Default for Hints {
    fn default() -> Self {
        Self { read_only: false, destructive: true, open_world: true }
    }
}
