//! Finds the declarations of hosted tools in each API's request, and takes out those that are refused.

use toolgate_spelling::same_key;

use super::names::{CLIENT_TOOLS, canonical, undated, without_credentials};
use super::{HostedKind, HostedTool};
use crate::json::tree::Node;
use crate::model::{Api, Result, check_open, unreadable, words};

const MAX_DEPTH: usize = 8;

/// One pass over a request. With every tool kept it changes nothing, which is how the tools are listed.
pub struct Sieve<'k> {
    api: Api,
    keep: &'k mut dyn FnMut(HostedTool) -> bool,
    seen: usize,
    removed: Vec<HostedKind>,
    /// The remote servers that have no tool left.
    pub removed_servers: Vec<String>,
}

impl<'k> Sieve<'k> {
    pub fn new(api: Api, keep: &'k mut dyn FnMut(HostedTool) -> bool) -> Self {
        Self { api, keep, seen: 0, removed: Vec::new(), removed_servers: Vec::new() }
    }

    pub fn request(&mut self, body: &mut Node) -> Result<()> {
        let roots: &[&[&str]] = match self.api {
            Api::Realtime | Api::Live => &[&[], &["session"], &["response"]],
            Api::Gemini => &[&[], &["request"]],
            Api::Converse => &[&["toolConfig"]],
            Api::Ollama => &[],
            _ => &[&[]],
        };
        for path in roots {
            if let Some(root) = body.at(path)? {
                self.root(root)?;
            }
        }
        // Converse takes no `toolConfig` without tools.
        if self.api == Api::Converse && !self.removed.is_empty() && body.at(&["toolConfig", "tools"])?.is_none() {
            body.remove("toolConfig")?;
        }
        Ok(())
    }

    fn root(&mut self, root: &mut Node) -> Result<()> {
        if let Some(options) = root.at(&["web_search_options"])?
            && !self.tool("web_search_options", options)?
        {
            root.remove("web_search_options")?;
        }
        if self.api == Api::Anthropic {
            self.anthropic_servers(root)?;
            self.anthropic_additions(root)?;
        }
        if let Some(tools) = root.at(&["tools"])? {
            self.tools(tools, 0)?;
        }
        let has_items = self.api == Api::Responses;
        for key in ["input", "items"].iter().filter(|_| has_items) {
            for item in root.items_at(&[key])?.into_iter().flatten() {
                if let Some(tools) = item.at(&["tools"])? {
                    self.tools(tools, 0)?;
                }
            }
        }
        if self.removed.is_empty() { Ok(()) } else { self.mend(root) }
    }

    /// A list of declarations, an update to one, or a lone declaration.
    fn tools(&mut self, tools: &mut Node, depth: usize) -> Result<()> {
        if depth == MAX_DEPTH {
            return unreadable("tool declarations are nested too deeply");
        }
        if let Some(list) = tools.items()? {
            return retain(list, |tool| self.declaration(tool, depth));
        }
        for key in ["add", "replace"] {
            tools.at(&[key])?.map(|list| self.tools(list, depth + 1)).transpose()?;
        }
        if !self.declaration(tools, depth)? {
            *tools = Vec::new().into();
        }
        Ok(())
    }

    /// Whether any of a declaration stays.
    fn declaration(&mut self, tool: &mut Node, depth: usize) -> Result<bool> {
        if depth == MAX_DEPTH {
            return unreadable("tool declarations are nested too deeply");
        }
        if self.api == Api::Gemini {
            return self.gemini_tool(tool);
        }
        if let Some(name) = tool.string_at(&["systemTool", "name"])? {
            return self.tool(&name, tool);
        }
        if let Some(definition) = tool.at(&["definition"])?
            && !self.declaration(definition, depth + 1)?
        {
            return Ok(false);
        }
        let Some(kind) = tool.string_at(&["type"])? else { return Ok(true) };
        let in_container = tool.string_at(&["environment", "type"])?.is_some_and(|kind| kind.starts_with("container"));
        match undated(&kind) {
            "mcp" => self.server(
                tool,
                "server_label",
                &["server_url"],
                &[&["allowed_tools"], &["allowed_tools", "tool_names"]],
            ),
            "mcp_server" => self.interactions_server(tool),
            "mcp_toolset" | "mcp_toolset_reference" | "mcp_tool_reference" => {
                let label = tool.string_at(&["mcp_server_name"])?.or(tool.string_at(&["server_name"])?);
                Ok(label.is_none_or(|label| !self.removed_servers.contains(&label)))
            }
            "namespace" => tool.at(&["tools"])?.map(|tools| self.tools(tools, depth + 1)).transpose().map(|_| true),
            "tool_definition" => Ok(true),
            "shell" if in_container => self.tool(&kind, tool),
            kind if CLIENT_TOOLS.contains(&kind) => Ok(true),
            "tool_search" | "video_read" if tool.string_at(&["execution"])?.as_deref() == Some("client") => Ok(true),
            _ => self.tool(&kind, tool),
        }
    }

    /// A Gemini tool is an object with a key for each kind.
    fn gemini_tool(&mut self, tool: &mut Node) -> Result<bool> {
        let Some(members) = tool.members()?.filter(|members| !members.is_empty()) else { return Ok(true) };
        retain(members, |(key, value)| {
            if same_key(key, "mcp_servers") {
                if value.members()?.is_some() {
                    *value = vec![value.clone()].into();
                }
                let Some(servers) = value.items()?.filter(|servers| !servers.is_empty()) else { return Ok(true) };
                retain(servers, |server| self.server(server, "name", &["streamableHttpTransport", "url"], &[]))?;
                return Ok(!servers.is_empty());
            }
            let ours = value.json() == "null"
                || ["function_declarations", "computer_use"].iter().any(|kind| same_key(key, kind));
            Ok(ours || self.tool(key, value)?)
        })?;
        Ok(!members.is_empty())
    }

    /// A `tool_addition` block declares a tool in the middle of the conversation.
    fn anthropic_additions(&mut self, root: &mut Node) -> Result<()> {
        let Some(messages) = root.items_at(&["messages"])? else { return Ok(()) };
        retain(messages, |message| {
            if !words::mentions(message.json().as_bytes(), &["tooladdition"]) {
                return Ok(true);
            }
            let Some(blocks) = message.items_at(&["content"])?.filter(|blocks| !blocks.is_empty()) else {
                return Ok(true);
            };
            retain(blocks, |block| match block.string_at(&["type"])?.as_deref() {
                Some("tool_addition") => block.at(&["tool"])?.map_or(Ok(true), |tool| self.declaration(tool, 0)),
                _ => Ok(true),
            })?;
            Ok(!blocks.is_empty())
        })
    }

    fn tool(&mut self, declared: &str, declaration: &Node) -> Result<bool> {
        let kind = HostedKind::Tool { name: canonical(declared), declared: declared.to_owned() };
        self.ask(HostedTool { kind, declaration: without_credentials(declaration)? })
    }

    pub fn ask(&mut self, tool: HostedTool) -> Result<bool> {
        check_open(self.seen)?;
        self.seen += 1;
        let kind = tool.kind.clone();
        let stays = (self.keep)(tool);
        self.removed.extend((!stays).then_some(kind));
        Ok(stays)
    }

    /// Takes out what pointed at a removed tool, or needs at least one.
    fn mend(&self, root: &mut Node) -> Result<()> {
        let none_left = root.items_at(&["tools"])?.is_some_and(|tools| tools.is_empty());
        // For OpenAI's newer APIs an empty list is valid, and in a session it differs from no list.
        if none_left && !matches!(self.api, Api::Responses | Api::Realtime | Api::Live) {
            for key in ["tools", "parallel_tool_calls", "toolConfig"] {
                root.remove(key)?;
            }
        }
        let holder: &[&str] = if self.api == Api::Interactions { &["generation_config"] } else { &[] };
        let Some(holder) = root.at(holder)? else { return Ok(()) };
        let Some(choice) = holder.at(&["tool_choice"])? else { return Ok(()) };
        let forbids = choice.string_at(&[])?.as_deref() == Some("none") && self.api == Api::Responses;
        let mut void = (none_left && !forbids) || self.was_removed(choice)?;
        for path in [&["tools"][..], &["allowed_tools", "tools"]] {
            if let Some(allowed) = choice.items_at(path)? {
                retain(allowed, |tool| Ok(!self.was_removed(tool)?))?;
                // With no choice at all, the model could use the tools that this list left out.
                if allowed.is_empty() && !void {
                    *choice = "none".into();
                    void = false;
                }
            }
        }
        if void {
            holder.remove("tool_choice")?;
        }
        Ok(())
    }

    fn was_removed(&self, choice: &mut Node) -> Result<bool> {
        let (kind, name) = (choice.string_at(&["type"])?.or(choice.string_at(&[])?), choice.string_at(&["name"])?);
        if let Some(server) = choice.string_at(&["server_label"])? {
            let is_it = |removed: &HostedKind| matches!(removed, HostedKind::RemoteMcp { label, tool, .. } if *label == server && *tool == name);
            return Ok(self.removed_servers.contains(&server) || self.removed.iter().any(is_it));
        }
        let chosen = if kind.as_deref() == Some("tool") { name } else { kind }.map(|word| canonical(&word));
        Ok(self
            .removed
            .iter()
            .any(|tool| matches!(tool, HostedKind::Tool { name, .. } if Some(name) == chosen.as_ref())))
    }
}

pub fn retain<T>(items: &mut Vec<T>, mut stays: impl FnMut(&mut T) -> Result<bool>) -> Result<()> {
    for mut item in std::mem::take(items) {
        if stays(&mut item)? {
            items.push(item);
        }
    }
    Ok(())
}
