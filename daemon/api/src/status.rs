//! The daemon's own state.

use crate::Mode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub version: String,
    /// Each is `host:port`.
    pub proxy: String,
    pub console: String,
    pub metrics: String,
    pub ca_file: String,
    /// The system's roots plus the CA.
    pub bundle_file: String,
    pub state_dir: String,
    pub config_file: Option<String>,
    /// The key of the operator's own CA, so that `run --confine` can hide it.
    pub ca_key_file: Option<String>,
    /// The folders of credentials, for the same reason.
    #[serde(default)]
    pub secrets_dirs: Vec<String>,
    pub socket: String,
    pub pid: u32,
    pub uid: u32,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    pub revision: u64,
    /// Whether callers with no credentials are served.
    pub anonymous: bool,
    /// The mode of each org in the caller's scope.
    pub modes: BTreeMap<String, Mode>,
    pub guard_enabled: bool,
    pub pending_approvals: usize,
    /// The same by org, for those that have some.
    #[serde(default)]
    pub waiting: BTreeMap<String, usize>,
    /// Why the audit trail cannot be written, if so.
    pub audit_error: Option<String>,
    /// Freezes and ended tokens that are in force but not on disk, so that a restart would undo them.
    #[serde(default)]
    pub unstored_stops: usize,
    /// Where answers have held tool calls that no rule saw, since the daemon started. The latest come first.
    #[serde(default)]
    pub unread_apis: Vec<UnreadApi>,
    #[serde(default)]
    pub changed_servers: Vec<crate::ChangedServer>,
    #[serde(default)]
    pub fleet: Option<crate::Membership>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UnreadApi {
    pub org: String,
    /// `host:port`.
    pub host: String,
    /// With `*` for each segment that could be an id or a key.
    pub path: String,
    pub answers: u64,
    #[schema(value_type = String, format = DateTime)]
    pub last_seen: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CaInfo {
    /// The certificate that signs leaves now.
    #[serde(flatten)]
    pub signing: CertificateInfo,
    /// During a rotation: the CA that is already in the bundle and signs from `next_signs_at`.
    pub next: Option<CertificateInfo>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_signs_at: Option<Timestamp>,
    /// Whether the operator supplied it in the config.
    pub external: bool,
    pub ca_file: String,
    pub bundle_file: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CertificateInfo {
    pub subject: String,
    /// SHA-256, in hex.
    pub fingerprint: String,
    #[schema(value_type = String, format = DateTime)]
    pub not_before: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub not_after: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RotateCa {
    /// How long the old CA goes on signing while clients pick up the new bundle. Seven days if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overlap_seconds: Option<u64>,
}
