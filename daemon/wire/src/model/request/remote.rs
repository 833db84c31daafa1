//! Remote MCP servers that the vendor would call.

use serde_json::Value;

use super::hosted::{Sieve, retain};
use super::{HostedKind, HostedTool};
use crate::json::tree::Node;
use crate::model::{Result, unreadable};

impl Sieve<'_> {
    pub fn interactions_server(&mut self, server: &mut Node) -> Result<bool> {
        let Some(choices) = server.items_at(&["allowed_tools"])? else {
            return self.server(server, "name", &["url"], &[]);
        };
        let mut listed = Vec::new();
        for choice in choices.iter_mut() {
            listed.push(choice.items_at(&["tools"])?.is_some_and(|names| !names.is_empty()));
        }
        if listed.is_empty() || listed.contains(&false) {
            return self.server(server, "name", &["url"], &[]);
        }
        let remote = Remote::read(server, "name", &["url"])?;
        let Some(choices) = server.items_at(&["allowed_tools"])? else { return Ok(true) };
        retain(choices, |choice| choice.items_at(&["tools"])?.map_or(Ok(true), |names| self.listed(&remote, names)))?;
        Ok(self.note_server(remote, !choices.is_empty()))
    }

    /// A remote MCP server, whose tools may be listed by name at one of `lists`.
    pub fn server(&mut self, server: &mut Node, label: &str, url: &[&str], lists: &[&[&str]]) -> Result<bool> {
        let remote = Remote::read(server, label, url)?;
        for list in lists {
            if let Some(names) = server.items_at(list)?.filter(|names| !names.is_empty()) {
                let stays = self.listed(&remote, names)?;
                return Ok(self.note_server(remote, stays));
            }
        }
        let stays = self.ask(remote.tool(None))?;
        Ok(self.note_server(remote, stays))
    }

    fn listed(&mut self, remote: &Remote, names: &mut Vec<Node>) -> Result<bool> {
        retain(names, |name| self.ask(remote.tool(name.string_at(&[])?)))?;
        Ok(!names.is_empty())
    }

    pub fn note_server(&mut self, remote: Remote, stays: bool) -> bool {
        self.removed_servers.extend((!stays).then_some(remote.label));
        stays
    }
}

#[derive(Clone)]
pub struct Remote {
    pub label: String,
    url: Option<String>,
    declaration: Value,
}

impl Remote {
    pub fn read(server: &mut Node, label: &str, url: &[&str]) -> Result<Self> {
        let (label, url) = (server.string_at(&[label])?.unwrap_or_default(), server.string_at(url)?);
        // Each listed tool gets a copy, so the lists stay out. A query string often holds a key.
        let bare_url = url.as_deref().and_then(|url| url.split(['?', '#']).next()).filter(|url| !url.contains('@'));
        let declaration = serde_json::json!({"type": "mcp", "server_label": label, "server_url": bare_url});
        if label.len() + url.as_ref().map_or(0, String::len) > 8192 {
            return unreadable("a remote server's label and URL are longer than 8192 bytes");
        }
        Ok(Self { label, url, declaration })
    }

    pub fn tool(&self, tool: Option<String>) -> HostedTool {
        let kind = HostedKind::RemoteMcp { label: self.label.clone(), url: self.url.clone(), tool };
        HostedTool { kind, declaration: self.declaration.clone() }
    }
}
