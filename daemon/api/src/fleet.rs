//! The hosts of a fleet, as they report themselves.

use crate::Approval;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct HostReport {
    pub group: String,
    /// Of the latest bundle that is in force. Null before the first.
    pub serial: Option<u64>,
    /// The same for each org that the fleet manages.
    pub orgs: BTreeMap<String, u64>,
    pub version: String,
    /// A bundle that it refused, unless a later one for that org has come into force.
    pub refused: Option<RefusedBundle>,
    /// Each as `org/agent`.
    pub frozen: Vec<String>,
    /// Their arguments are null, unless the host's config shares them.
    pub waiting: Vec<Approval>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RefusedBundle {
    pub org: String,
    pub serial: Option<u64>,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FleetHost {
    pub name: String,
    /// By NATS's clock.
    #[schema(value_type = String, format = DateTime)]
    pub last_heard: Timestamp,
    #[serde(flatten)]
    pub report: HostReport,
}

/// This host's place in a fleet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Membership {
    pub url: String,
    pub name: String,
    pub group: String,
    pub credentials_file: Option<String>,
    pub ca_file: Option<String>,
    /// Why it is cut off, if it is. Its rules hold all the same.
    pub problem: Option<String>,
}
