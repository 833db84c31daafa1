//! Named MCP servers and A2A peers. Both registries have the same shape.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An entry without its credential, as a rules file holds it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub url: String,
    /// Servers only: it runs behind `mcp-stdio` under this name, and has no URL.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stdio: bool,
    /// Servers only: hide and refuse the tools that differ from its first list.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
    /// Servers only: believe the annotations in its tool list.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trusted: bool,
}

/// An entry as the admin API shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EndpointView {
    pub name: String,
    pub url: String,
    pub trusted: bool,
    pub has_credential: bool,
    /// Left out where it is sent as `Authorization: Bearer`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential_header: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stdio: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
}

/// Sent to the endpoint as a request header, and never shown again.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    /// Left out, the secret is sent as `Authorization: Bearer`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    pub secret: String,
}

impl std::fmt::Debug for Credential {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Credential").field("header", &self.header).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewEndpoint {
    pub name: String,
    #[serde(default)]
    pub url: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stdio: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
    #[serde(default)]
    pub trusted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential: Option<Credential>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EndpointPatch {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trusted: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pinned: Option<bool>,
    #[serde(default, deserialize_with = "crate::nullable", skip_serializing_if = "Option::is_none")]
    pub credential: Option<Option<Credential>>,
}

/// What a server's `instructions` are called among its tools.
pub const INSTRUCTIONS: &str = "(instructions)";

crate::words! {
    PinState {
        Pinned = "pinned",
        Changed = "changed",
        New = "new",
    }
}

/// A tool of a pinned server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PinnedTool {
    pub name: String,
    pub state: PinState,
    /// Of the RFC 8785 form that the server listed last.
    pub sha256: String,
    /// From the pinned definition to that one, line by line. Each line starts with `-`, `+` or a space.
    pub difference: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AcceptTools {
    /// Left out, every tool that is changed or new.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The definition that was reviewed. If the server has listed another since, the answer is 409.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

/// A pinned server with tools that wait to be accepted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ChangedServer {
    pub org: String,
    pub server: String,
    pub tools: usize,
}
