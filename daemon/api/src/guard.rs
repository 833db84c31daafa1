//! The call guard, in the shapes of its specification.

use crate::Surface;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GuardConfig {
    pub enabled: bool,
    pub rules: Vec<GuardRule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GuardRule {
    pub id: String,
    #[serde(default)]
    pub name: String,
    #[serde(default = "crate::yes")]
    pub enabled: bool,
    /// RE2 syntax.
    pub pattern: String,
    /// The reminder, with `{match}`, `{tool}` and `{rule}`. Empty for the default.
    #[serde(default)]
    pub message: String,
    /// Left out in a save, a rule keeps what its id had, and a new one covers all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub surfaces: Option<Vec<Surface>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct GuardTest {
    /// Left out, the active rules are tested.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<GuardConfig>,
    pub tool_name: String,
    pub arguments: Value,
    /// `mcp` if left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub surface: Option<Surface>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GuardTestResult {
    pub blocked: bool,
    #[serde(rename = "match", default, skip_serializing_if = "Option::is_none")]
    pub found: Option<GuardMatch>,
    /// The one name that the guard sees of such a call.
    #[serde(default, rename = "seenAs", skip_serializing_if = "Option::is_none")]
    pub seen_as: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct GuardMatch {
    pub rule_id: String,
    pub rule_name: String,
    pub matched_text: String,
    pub message: String,
}
