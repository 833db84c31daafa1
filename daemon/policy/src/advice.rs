//! Tool patterns that are valid, and probably do not do what their author meant.

use crate::rulebook::{A2A, BUILTIN, MCP};
use toolgate_api::{BUILTIN_SERVER, BUILTIN_TOOLS, HTTP_METHODS, HTTP_REQUEST, LOCAL, LocalKind};

/// The names in an org's registries.
pub struct Registered {
    pub servers: Vec<String>,
    pub peers: Vec<String>,
}

/// Why this pattern misses calls that it seems to name, and what to write instead.
pub fn doubt_about(pattern: &str, registered: &Registered) -> Option<String> {
    if pattern.contains([',', '|', '?', '[', '(', '^', '$', ' ']) || pattern.ends_with("_.*") {
        return Some("a pattern is one name with an optional * at its end, and no list or regular expression".into());
    }
    if let Some((server, tool)) = pattern.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")) {
        return Some(format!("this spelling is seen only in a model's answer. {MCP}{server}:{tool} holds everywhere"));
    }
    if let Some(tool) = pattern.strip_prefix(BUILTIN) {
        return doubt_about_builtin(tool);
    }
    if pattern.starts_with(LOCAL) {
        let names: Vec<_> = LocalKind::ALL.iter().map(|kind| kind.name()).collect();
        let is_known = names.iter().any(|name| fits(pattern, name));
        return (!is_known).then(|| format!("it matches none of {}", names.join(", ")));
    }
    if let Some(peer) = pattern.strip_prefix(A2A) {
        return is_unknown(peer, &registered.peers)
            .then(|| format!("it matches nothing until a peer {peer} is registered"));
    }
    let Some(rest) = pattern.strip_prefix(MCP) else {
        let (first, rest) = pattern.split_once(':')?;
        let lower = first.to_ascii_lowercase() + ":";
        let meant =
            if [MCP, A2A, BUILTIN, LOCAL].contains(&&*lower) { lower + rest } else { format!("{MCP}{pattern}") };
        return Some(format!("it matches only a tool with a colon in its own name. Did you mean {meant}?"));
    };
    match rest.split_once(':') {
        None => (!rest.ends_with('*')).then(|| format!("it names no tool. For all of a server's, write {pattern}:*")),
        Some((BUILTIN_SERVER, tool)) => {
            Some(doubt_about_builtin(tool).unwrap_or_else(|| format!("rules know a built-in tool as {BUILTIN}{tool}")))
        }
        Some((server, _)) => is_unknown(server, &registered.servers).then(|| {
            format!("no server {server} is registered, so it holds only where the agent itself calls a server {server}")
        }),
    }
}

/// For a bare pattern that fits a built-in tool's name, the pattern that covers that tool.
pub fn builtin_twin(pattern: &str) -> Option<String> {
    let twin = if pattern == HTTP_REQUEST { "http_*" } else { pattern };
    (pattern != "*" && BUILTIN_TOOLS.iter().any(|tool| fits(pattern, tool))).then(|| format!("{BUILTIN}{twin}"))
}

fn doubt_about_builtin(pattern: &str) -> Option<String> {
    let others = BUILTIN_TOOLS.into_iter().filter(|&tool| tool != HTTP_REQUEST).map(String::from);
    let names: Vec<_> = others.chain(HTTP_METHODS.map(|method| format!("http_{method}"))).collect();
    (!names.iter().any(|name| fits(pattern, name)))
        .then(|| format!("it matches no built-in tool. After {BUILTIN}, rules know {}", names.join(", ")))
}

/// A word that may be a host needs no entry.
fn is_unknown(word: &str, names: &[String]) -> bool {
    !word.contains(['.', '*', ':']) && word != "localhost" && !names.iter().any(|name| name == word)
}

fn fits(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}
