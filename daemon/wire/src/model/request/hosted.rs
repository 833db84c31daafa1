//! Finds the declarations of hosted tools in each API's request, and takes out those that are refused.

use toolgate_spelling::same_key;

use super::names::{CLIENT_TOOLS, canonical, undated, without_credentials};
use super::remote::Remote;
use super::{HostedKind, HostedTool};
use crate::json::tree::Node;
use crate::model::{Api, Result, check_open, unreadable};

const MAX_DEPTH: usize = 8;

/// One pass over a request. With every tool kept it changes nothing, which is how the tools are listed.
pub struct Sieve<'k> {
    pub api: Api,
    keep: &'k mut dyn FnMut(HostedTool) -> bool,
    seen: usize,
    pub removed: Vec<HostedKind>,
    /// The names that the request gave to removed tools.
    pub removed_names: Vec<String>,
    pub kept: Vec<HostedKind>,
    /// The servers that an Anthropic request declares.
    pub servers: Vec<Remote>,
    /// The remote servers that have no tool left.
    pub removed_servers: Vec<String>,
}

impl<'k> Sieve<'k> {
    pub fn new(api: Api, keep: &'k mut dyn FnMut(HostedTool) -> bool) -> Self {
        let (removed, removed_names, kept, servers, removed_servers) = Default::default();
        Self { api, keep, seen: 0, removed, removed_names, kept, servers, removed_servers }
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
        if let Some(agents) = root.at(&["multi_agent"])?
            && !is_off(agents)?
            && !self.tool("multi_agent", agents)?
        {
            root.remove("multi_agent")?;
        }
        self.openrouter(root)?;
        match self.api {
            Api::Anthropic => self.anthropic_servers(root)?,
            Api::Vercel => {
                root.at(&["providerOptions", "anthropic"])?.map_or(Ok(()), |options| self.anthropic_servers(options))?
            }
            _ => {}
        }
        if let Some(tools) = root.at(&["tools"])? {
            self.tools(tools, 0)?;
        }
        if self.api == Api::Anthropic {
            self.anthropic_blocks(root)?;
        }
        let has_items = matches!(self.api, Api::Responses | Api::Mistral);
        for key in ["input", "items"].iter().filter(|_| has_items) {
            for item in root.items_at(&[key])?.into_iter().flatten() {
                if let Some(tools) = item.at(&["tools"])? {
                    self.tools(tools, 0)?;
                }
            }
        }
        if self.removed.is_empty() { Ok(()) } else { self.mend(root) }
    }

    /// OpenRouter searches for a plugin, or for a model's name that has `:online`.
    fn openrouter(&mut self, root: &mut Node) -> Result<()> {
        if let Some(plugins) = root.items_at(&["plugins"])?.filter(|plugins| !plugins.is_empty()) {
            retain(plugins, |plugin| match plugin.string_at(&["id"])?.as_deref() {
                Some(id @ ("web" | "web-fetch")) => Ok(is_off(plugin)? || self.tool(id, plugin)?),
                _ => Ok(true),
            })?;
            if plugins.is_empty() {
                root.remove("plugins")?;
            }
        }
        let mut offline = |model: &mut Node| {
            let name = model.string_at(&[])?.unwrap_or_default();
            let is_online = |(at, part): &(usize, &str)| *at > 0 && part.eq_ignore_ascii_case("online");
            let (online, rest): (Vec<_>, Vec<_>) = name.split(':').enumerate().partition(is_online);
            if !online.is_empty() && !self.tool("online", &serde_json::json!({"model": name}).into())? {
                *model = rest.into_iter().map(|(_, part)| part).collect::<Vec<_>>().join(":").as_str().into();
            }
            Ok(())
        };
        root.at(&["model"])?.map_or(Ok(()), &mut offline)?;
        root.items_at(&["models"])?.into_iter().flatten().try_for_each(offline)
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
    pub fn declaration(&mut self, tool: &mut Node, depth: usize) -> Result<bool> {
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
        let (name, before) = (tool.string_at(&["name"])?, self.removed.len());
        let stays = match kind.as_str() {
            // The AI SDK's form of any vendor's tool, such as `openai.web_search`.
            "provider" | "provider-defined" => {
                let id = tool.string_at(&["id"])?.unwrap_or_default();
                let (kind, mut none) = (id.rsplit('.').next().unwrap_or_default(), serde_json::json!({}).into());
                self.typed(kind, tool.at(&["args"])?.unwrap_or(&mut none), depth)?
            }
            kind => self.typed(kind, tool, depth)?,
        };
        self.removed_names.extend(name.filter(|_| !stays && self.removed.len() > before));
        Ok(stays)
    }

    fn typed(&mut self, kind: &str, tool: &mut Node, depth: usize) -> Result<bool> {
        let in_container = tool.string_at(&["environment", "type"])?.is_some_and(|kind| kind.starts_with("container"));
        match undated(kind) {
            "mcp" | "openrouter:mcp" => self.server(
                tool,
                "server_label",
                &["server_url"],
                &[&["allowed_tools"], &["allowed_tools", "tool_names"]],
            ),
            "mcp_server" => self.interactions_server(tool),
            "connector" => self.server(tool, "connector_id", &["url"], &[&["tool_configuration", "include"]]),
            "mcp_toolset" | "mcp_toolset_reference" | "mcp_tool_reference" => {
                let label = tool.string_at(&["mcp_server_name"])?.or(tool.string_at(&["server_name"])?);
                Ok(label.is_none_or(|label| !self.removed_servers.contains(&label)))
            }
            "namespace" => tool.at(&["tools"])?.map(|tools| self.tools(tools, depth + 1)).transpose().map(|_| true),
            "tool_definition" => Ok(true),
            "shell" if in_container => self.tool(kind, tool),
            kind if CLIENT_TOOLS.contains(&kind) => Ok(true),
            "tool_search" | "video_read" if tool.string_at(&["execution"])?.as_deref() == Some("client") => {
                self.kept.push(HostedKind::Tool { name: canonical(kind), declared: kind.to_owned() });
                Ok(true)
            }
            _ => self.tool(kind, tool),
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

    fn tool(&mut self, declared: &str, declaration: &Node) -> Result<bool> {
        let kind = HostedKind::Tool { name: canonical(declared), declared: declared.to_owned() };
        self.ask(HostedTool { kind, declaration: without_credentials(declaration)? })
    }

    pub fn ask(&mut self, tool: HostedTool) -> Result<bool> {
        check_open(self.seen)?;
        self.seen += 1;
        let kind = tool.kind.clone();
        let stays = (self.keep)(tool);
        if stays { &mut self.kept } else { &mut self.removed }.push(kind);
        Ok(stays)
    }
}

pub fn is_off(settings: &mut Node) -> Result<bool> {
    Ok(settings.at(&["enabled"])?.is_some_and(|enabled| enabled.json() == "false"))
}

pub fn retain<T>(items: &mut Vec<T>, mut stays: impl FnMut(&mut T) -> Result<bool>) -> Result<()> {
    for mut item in std::mem::take(items) {
        if stays(&mut item)? {
            items.push(item);
        }
    }
    Ok(())
}
