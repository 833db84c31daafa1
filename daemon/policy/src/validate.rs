//! What makes a name, a rule or a registry entry valid.

use crate::rulebook::{A2A, CompiledHostRule, MCP, Rule};
use crate::{HostPattern, HostPort, Limit, conditions::check_field};
use toolgate_api::{Action, BUILTIN_SERVER, EVERY_AGENT, Endpoint, HostRule, LOCAL, Policy, ToolMapping};
use url::Url;

pub(crate) const MAX_NAME: usize = 128;
const MAX_PATTERN: usize = 512;
const MAX_URL: usize = 4096;
pub(crate) const PRIORITIES: std::ops::RangeInclusive<i64> = 0..=1000;

/// Bad input, and the field that holds it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct Invalid {
    pub field: String,
    pub message: String,
}

impl Invalid {
    pub(crate) fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }

    /// The same, for a field of item `index` in a file's `list`.
    pub(crate) fn within(self, list: &str, index: usize) -> Self {
        Self { field: format!("{list}[{index}].{}", self.field), ..self }
    }
}

/// Someone else's text in a message: escaped, and of bounded length.
pub(crate) fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(80)];
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}

pub(crate) fn is_name_char(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "._-".contains(letter)
}

/// Names stand in URLs, patterns and logs, so they are plain.
pub fn check_name(field: &str, name: &str) -> Result<(), Invalid> {
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphanumeric());
    if starts_well && name.len() <= MAX_NAME && name.chars().all(is_name_char) {
        return Ok(());
    }
    let rule = format!("use 1 to {MAX_NAME} letters, digits, '.', '_' and '-', and start with a letter or digit");
    Err(Invalid::new(field, format!("{} is not a valid name: {rule}", quoted(name))))
}

pub(crate) fn check_subject(subject: &str) -> Result<(), Invalid> {
    if subject == EVERY_AGENT { Ok(()) } else { check_name("subject", subject) }
}

pub(crate) fn check_tool_pattern(pattern: &str) -> Result<(), Invalid> {
    let problem = if pattern.is_empty() {
        "is empty. Give a tool's name, a prefix such as web_*, or * for every tool".into()
    } else if pattern.len() > MAX_PATTERN {
        format!("is longer than {MAX_PATTERN} bytes")
    } else if pattern.strip_suffix('*').unwrap_or(pattern).contains('*') {
        format!("{} has a star inside it. A star may stand only at the end, as in web_*", quoted(pattern))
    } else if pattern.trim() != pattern || pattern.contains(char::is_control) {
        format!("{} has a control character, or a space at one end. Remove it", quoted(pattern))
    } else {
        return Ok(());
    };
    Err(Invalid::new("tool", problem))
}

pub fn check_policy(policy: &Policy) -> Result<(), Invalid> {
    Rule::compile(policy).map(drop)
}

/// Checks all of the policy but its conditions.
pub(crate) fn limit_of(policy: &Policy) -> Result<Option<Limit>, Invalid> {
    check_name("name", &policy.name)?;
    if policy.name == "presets" {
        return Err(Invalid::new("name", "\"presets\" is the route of the presets. Choose another name"));
    }
    check_subject(&policy.subject)?;
    check_tool_pattern(&policy.tool)?;
    if !PRIORITIES.contains(&policy.priority) {
        return Err(Invalid::new("priority", format!("{} is not from 0 to 1000", policy.priority)));
    }
    let allows = policy.action == Action::Allow;
    if allows && policy.class.is_some() {
        return Err(Invalid::new("class", "narrows only a deny or ask rule. Remove it, or change the action"));
    }
    if !allows && policy.limit.is_some() {
        return Err(Invalid::new("limit", "applies only to an allow rule. Remove it, or change the action"));
    }
    match (policy.action, policy.marks.is_empty()) {
        (Action::Watch, true) => {
            return Err(Invalid::new("marks", "is missing, and a watch rule does nothing else. Give a label"));
        }
        (Action::Deny, false) => {
            return Err(Invalid::new("marks", "a denied call sets no label. Use watch, allow or ask"));
        }
        _ => check_labels("marks", &policy.marks)?,
    }
    check_labels("when.after", &policy.when.after)?;
    policy.limit.as_deref().map(str::parse).transpose()
}

pub(crate) fn check_labels(field: &str, labels: &[String]) -> Result<(), Invalid> {
    const MAX_LABELS: usize = 16;
    if labels.len() > MAX_LABELS {
        return Err(Invalid::new(field, format!("takes at most {MAX_LABELS} labels")));
    }
    labels.iter().try_for_each(|label| check_name(field, label))
}

pub fn check_host_rule(rule: &HostRule) -> Result<(), Invalid> {
    CompiledHostRule::compile(rule).map(drop)
}

/// Checks all of the rule but its conditions.
pub(crate) fn pattern_of(rule: &HostRule) -> Result<HostPattern, Invalid> {
    check_name("name", &rule.name)?;
    check_subject(&rule.subject)?;
    check_labels("when.after", &rule.when.after)?;
    rule.host.parse()
}

pub fn check_tool_mapping(ToolMapping { name, field, .. }: &ToolMapping) -> Result<(), Invalid> {
    let names_no_tool =
        name.strip_prefix(MCP).is_some_and(|rest| rest.split_once(':').is_none_or(|(_, own)| own.is_empty()));
    let is_odd = |letter: char| letter.is_whitespace() || letter.is_control() || letter == '*';
    let is_reserved = name.starts_with(LOCAL) || name.starts_with(A2A) || matches!(name.as_str(), "" | "." | "..");
    if name.len() > MAX_PATTERN || name.contains(is_odd) || names_no_tool || is_reserved {
        let form = "is not one tool's name. Write it like run_command or mcp:SERVER:TOOL, with no star";
        return Err(Invalid::new("name", format!("{} {form}", quoted(name))));
    }
    let problem = match check_field(field) {
        _ if field.len() > MAX_PATTERN => format!("is longer than {MAX_PATTERN} bytes"),
        Err(fault) => fault.describe(field),
        Ok(()) => return Ok(()),
    };
    Err(Invalid::new("field", format!("{} {problem}. Write it like command or options.path", quoted(field))))
}

pub fn check_endpoint(endpoint: &Endpoint) -> Result<(), Invalid> {
    place_of(endpoint).map(drop)
}

/// `None` for a server on stdio.
pub(crate) fn place_of(endpoint: &Endpoint) -> Result<Option<(HostPort, Url)>, Invalid> {
    match endpoint {
        Endpoint { stdio: false, .. } => url_of(endpoint).map(Some),
        Endpoint { url, trusted: false, .. } if url.is_empty() => check_name("name", &endpoint.name).map(|()| None),
        _ => Err(Invalid::new("stdio", "such a server has no URL, and is never trusted. Leave those out")),
    }
}

/// Peers list no tools.
pub fn check_peer(endpoint: &Endpoint) -> Result<(), Invalid> {
    let field = [("pinned", endpoint.pinned), ("stdio", endpoint.stdio)].into_iter().find(|(_, is_set)| *is_set);
    field.map_or(Ok(()), |(field, _)| Err(Invalid::new(field, "is only for MCP servers. Leave it out")))
}

fn url_of(endpoint: &Endpoint) -> Result<(HostPort, Url), Invalid> {
    check_name("name", &endpoint.name)?;
    if endpoint.name.eq_ignore_ascii_case(BUILTIN_SERVER) {
        return Err(Invalid::new("name", format!("{BUILTIN_SERVER:?} is the built-in server. Choose another name")));
    }
    let bad = |problem: String| Invalid::new("url", format!("{problem}. Write it like https://mcp.example.com/mcp"));
    if endpoint.url.len() > MAX_URL || endpoint.url.contains(char::is_control) {
        return Err(bad(format!("is longer than {MAX_URL} bytes, or has a control character")));
    }
    let url = Url::parse(&endpoint.url).map_err(|error| match error {
        url::ParseError::RelativeUrlWithoutBase => bad("has no scheme".into()),
        error => bad(error.to_string()),
    })?;
    if !["http", "https"].contains(&url.scheme()) {
        return Err(bad("the scheme must be http or https".into()));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Invalid::new("url", "holds credentials, which every reader would see. Give them as a credential"));
    }
    Ok((HostPort::of_url(&url).map_err(|invalid| bad(invalid.message))?, url))
}
