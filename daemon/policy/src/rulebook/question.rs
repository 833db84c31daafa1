//! An admin's question, as the call that it stands for.

use super::names::{A2A, BUILTIN, MCP};
use super::{Actor, Rulebook, ToolCall, model_call, registry::Registry};
use crate::conditions::{Workplace, check_directory};
use crate::validate::{Invalid, quoted};
use serde_json::Value;
use toolgate_api::{
    ANONYMOUS_AGENT, BUILTIN_SERVER, Callee, Expectation, HTTP_METHODS, HTTP_REQUEST, Hints, Label, LocalKind, Question,
};

pub struct Asked {
    pub agent: String,
    pub callee: Callee,
    pub arguments: Option<Value>,
    pub workspace: Option<String>,
    pub home: Option<String>,
    pub labels: Vec<Label>,
}

impl Asked {
    pub fn actor(&self) -> Actor<'_> {
        let workplace = Workplace { workspace: self.workspace.as_deref(), home: self.home.as_deref(), last_cd: None };
        Actor { id: &self.agent, workplace, labels: &self.labels }
    }

    pub fn call(&self, hints: Hints) -> ToolCall<'_> {
        let details = self.arguments.as_ref().map(|arguments| arguments as _);
        ToolCall { callee: &self.callee, hints, details, wants_parts: true }
    }
}

/// No call has a `local:` name alone, so a question about one is put for Claude Code's tool of that kind.
pub fn stand_in(kind: LocalKind) -> &'static str {
    match kind {
        LocalKind::Shell => "Bash",
        LocalKind::Read => "Read",
        LocalKind::Write => "Write",
        LocalKind::Fetch => "WebFetch",
    }
}

impl Rulebook {
    pub fn asked(&self, question: &Question) -> Result<Asked, Invalid> {
        let Question { tool, agent, server, arguments, cwd, home, after, .. } = question;
        crate::validate::check_labels("after", after)?;
        let mut arguments = arguments.clone();
        let kind = LocalKind::named(tool).filter(|_| server.is_none());
        if let (Some(_), Some(Value::Object(members))) = (kind, &mut arguments)
            && let Some(path) = members.get("path").cloned()
        {
            members.entry("file_path").or_insert(path);
        }
        let tool = kind.map_or(tool.as_str(), |kind| stand_in(kind));
        let directory =
            |field, path: &Option<String>| path.as_ref().map(|path| check_directory(field, path)).transpose();
        Ok(Asked {
            agent: agent.as_deref().unwrap_or(ANONYMOUS_AGENT).into(),
            callee: self.callee_of(tool, server.as_deref(), arguments.as_ref().unwrap_or(&Value::Null))?,
            arguments,
            workspace: directory("cwd", cwd)?,
            home: directory("home", home)?,
            labels: after.iter().map(|name| Label::supposed(name)).collect(),
        })
    }

    /// A bare name is taken as a model's call, so an agent's spelling works too.
    fn callee_of(&self, tool: &str, server: Option<&str>, arguments: &Value) -> Result<Callee, Invalid> {
        if tool.is_empty() {
            return Err(Invalid::new("tool", "is empty. Give a tool's name"));
        }
        if let Some(server) = server {
            return Ok(self.tool_on(server, tool, arguments));
        }
        if let Some(rest) = tool.strip_prefix(MCP) {
            let form = || Invalid::new("tool", format!("{} names no tool. Write mcp:SERVER:TOOL", quoted(tool)));
            let (server, tool) = rest.split_once(':').ok_or_else(form)?;
            return Ok(self.tool_on(server, tool, arguments));
        }
        Ok(match (tool.strip_prefix(BUILTIN), tool.strip_prefix(A2A)) {
            (Some(tool), _) => self.tool_on(BUILTIN_SERVER, tool, arguments),
            (_, Some(peer)) => {
                let (host, peer) = locate(&self.peers, peer);
                Callee::A2a { host, peer }
            }
            _ => model_call(tool.into(), None, arguments),
        })
    }

    fn tool_on(&self, server: &str, tool: &str, arguments: &Value) -> Callee {
        if server != BUILTIN_SERVER {
            let (host, server) = locate(&self.servers, server);
            return Callee::Mcp { tool: tool.into(), host, server };
        }
        match (tool.strip_prefix("http_").filter(|method| HTTP_METHODS.contains(method)), tool.into()) {
            (Some(method), _) => Callee::Builtin { tool: HTTP_REQUEST.into(), method: Some(method.into()) },
            (None, tool) => match model_call(tool, None, arguments) {
                Callee::Model { name, method, .. } => Callee::Builtin { tool: name, method },
                other => other,
            },
        }
    }

    /// No annotations are known without a daemon, so every tool has the cautious defaults.
    pub fn unmet(&self, expectations: &[Expectation]) -> Vec<Invalid> {
        let check = |(at, expected): (usize, &Expectation)| {
            let asked = match self.asked(&expected.question()) {
                Ok(asked) => asked,
                Err(invalid) => return Some(invalid.within("expect", at)),
            };
            let ruling = self.judge(&asked.actor(), &asked.call(Hints::default()));
            let rule = ruling.rule.map_or("no rule matches".into(), |rule| format!("rule '{}'", rule.name));
            let part = ruling.quote.map(|part| format!(", at {}", quoted(&part))).unwrap_or_default();
            let unknown = if ruling.doubt.is_some() { ", by an unknown: see `policy explain`" } else { "" };
            let (tool, action) = (quoted(&expected.tool), expected.action);
            let message = format!("{tool} should be {action}, and is {} ({rule}{part}{unknown})", ruling.action);
            (ruling.action != action).then(|| Invalid::new(format!("expect[{at}]"), message))
        };
        expectations.iter().enumerate().filter_map(check).collect()
    }
}

/// The host and the registered name that a word stands for. An unregistered word is a host, or a stdio server.
fn locate(registry: &Registry, word: &str) -> (Option<String>, Option<String>) {
    match registry.host_of(word) {
        Some(host) => (Some(host), Some(word.into())),
        None => (Some(word.into()), None),
    }
}
