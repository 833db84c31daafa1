//! Leaves a request valid, and its other tools usable, once hosted tools have been taken out.

use super::HostedKind;
use super::hosted::{Sieve, retain};
use super::names::canonical;
use crate::json::tree::Node;
use crate::model::{Api, Result};

/// The hosted tools through which a model reaches others.
const SEARCH: &str = "tool_search";
const CODE: &str = "code_execution";
const PROGRAMS: &str = "programmatic_tool_calling";

/// The keys that lead from a request to its tools' settings.
const WAYS: [&str; 11] = [
    "tools",
    "input",
    "messages",
    "content",
    "tool_changes",
    "tool",
    "definition",
    "add",
    "replace",
    "default_config",
    "args",
];
/// The keys that hold settings by a name.
const TABLES: [&str; 2] = ["configs", "providerOptions"];
const MAX_DEPTH: usize = 12;

impl Sieve<'_> {
    /// Takes out what pointed at a removed tool, or needs at least one.
    pub fn mend(&self, root: &mut Node) -> Result<()> {
        if [SEARCH, CODE, PROGRAMS].iter().any(|name| self.is_gone(name)) {
            self.free_tools(root, 0)?;
        }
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
        let (kind, name) = (
            choice.string_at(&["type"])?.or(choice.string_at(&[])?),
            choice.string_at(&["name"])?.or(choice.string_at(&["toolName"])?),
        );
        if let Some(server) = choice.string_at(&["server_label"])? {
            let is_it = |removed: &HostedKind| matches!(removed, HostedKind::RemoteMcp { label, tool, .. } if *label == server && *tool == name);
            return Ok(self.removed_servers.contains(&server) || self.removed.iter().any(is_it));
        }
        if kind.as_deref() == Some("tool") && name.as_ref().is_some_and(|name| self.removed_names.contains(name)) {
            return Ok(true);
        }
        let chosen = if kind.as_deref() == Some("tool") { name } else { kind }.map(|word| canonical(&word));
        Ok(self
            .removed
            .iter()
            .any(|tool| matches!(tool, HostedKind::Tool { name, .. } if Some(name) == chosen.as_ref())))
    }

    fn is_gone(&self, tool: &str) -> bool {
        let is_it = |kind: &HostedKind| matches!(kind, HostedKind::Tool { name, .. } if name == tool);
        self.removed.iter().any(is_it) && !self.kept.iter().any(is_it)
    }

    /// Offers directly the tools that were to be found by a search, or called from code, which is gone.
    fn free_tools(&self, node: &mut Node, depth: usize) -> Result<()> {
        if depth == MAX_DEPTH {
            return Ok(());
        }
        if let Some(items) = node.items()? {
            return items.iter_mut().try_for_each(|item| self.free_tools(item, depth + 1));
        }
        // A call's `input` is the model's own data.
        if node.string_at(&["type"])?.is_some_and(|kind| kind.ends_with("tool_use") || kind.ends_with("_call")) {
            return Ok(());
        }
        if self.is_gone(SEARCH) {
            node.remove("defer_loading")?;
        }
        if let Some(callers) = node.items_at(&["allowed_callers"])?.filter(|callers| !callers.is_empty()) {
            retain(callers, |caller| {
                let caller = caller.string_at(&[])?.unwrap_or_default();
                Ok(!self.is_gone(&if caller == "programmatic" { PROGRAMS.to_owned() } else { canonical(&caller) }))
            })?;
            callers.extend(callers.is_empty().then(|| "direct".into()));
        }
        for key in WAYS {
            node.at(&[key])?.map(|inner| self.free_tools(inner, depth + 1)).transpose()?;
        }
        for key in TABLES {
            for (_, settings) in node.at(&[key])?.map(Node::members).transpose()?.flatten().into_iter().flatten() {
                self.free_tools(settings, depth + 1)?;
            }
        }
        Ok(())
    }
}
