//! What narrows a rule to some calls or requests, and the parts of a call that it is tried on.

use crate::Action;
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What the four names of [`LocalKind`] start with.
pub const LOCAL: &str = "local:";

/// A policy holds only where each of its lists does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Conditions {
    /// Any of these commands, such as `git push --force`.
    #[serde(deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// Any of these globs, such as `~/.ssh/**`, and none of those that start with `!`.
    #[serde(deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
    /// All of these comparisons on the arguments, such as `amount > 100`.
    #[serde(rename = "where", deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
    /// The run has any of these labels.
    #[serde(deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
}

impl Conditions {
    pub fn is_empty(&self) -> bool {
        self.command.is_empty() && self.path.is_empty() && self.arguments.is_empty() && self.after.is_empty()
    }
}

/// A host rule holds only for the requests that meet each of its lists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HostConditions {
    /// Any of these methods.
    #[serde(deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub method: Vec<String>,
    /// Any of these globs, such as `/repos/**`, and none of those that start with `!`.
    #[serde(deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
    /// The run has any of these labels.
    #[serde(deserialize_with = "one_or_more", skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
}

impl HostConditions {
    pub fn is_empty(&self) -> bool {
        self.method.is_empty() && self.path.is_empty() && self.after.is_empty()
    }
}

/// An empty list is refused: read as no condition, it would widen its rule to every call.
pub(crate) fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    struct Texts;

    impl<'de> Visitor<'de> for Texts {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a text, or a list of texts")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
            Ok(vec![text.into()])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
            let texts = Vec::deserialize(de::value::SeqAccessDeserializer::new(items))?;
            let empty = "an empty list could never hold. List something, or leave the key out";
            if texts.is_empty() { Err(de::Error::custom(empty)) } else { Ok(texts) }
        }
    }

    deserializer.deserialize_any(Texts)
}

crate::words! {
    /// What an agent's own tool does, whatever the agent calls it.
    LocalKind {
        Shell = "shell",
        Read = "read",
        Write = "write",
        Fetch = "fetch",
    }
}

impl LocalKind {
    /// The name that rules know it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Shell => "local:shell",
            Self::Read => "local:read",
            Self::Write => "local:write",
            Self::Fetch => "local:fetch",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }
}

/// Gives a tool one of the `local:` names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolMapping {
    /// The tool's own name, or `mcp:SERVER:TOOL`.
    pub name: String,
    pub kind: LocalKind,
    /// The dotted path of the argument that holds the command, the file's path or the address.
    pub field: String,
}

/// One thing that a call does, and what the rules say of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PartVerdict {
    /// A `local:` name, or that of a tool that a script calls.
    pub name: String,
    /// The command, path or address.
    pub text: String,
    pub action: Action,
    pub rule: Option<String>,
    /// What could not be read, if the rule holds only because of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown: Option<String>,
}

/// What the audit trail keeps of a part. With none of `command`, `path` and `host`, it named none or was unreadable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct RecordedPart {
    /// A `local:` name, or that of a tool that a script calls.
    pub name: String,
    /// The tool that a script calls for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The program, with its subcommand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The words up to there, with `*` for each value, where they are more than `command`: `git -C * status`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The path is a command's operand, which needs no allow.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub operand: bool,
    /// Rules saw more of it than is kept here.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub more: bool,
}
