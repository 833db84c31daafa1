//! The annotations that trusted servers gave their tools, as last seen in a tool list.

use super::{Caller, Gate};
use crate::state::OrgSnapshot;
use quick_cache::sync::Cache;
use toolgate_api::{Callee, Hints};
use toolgate_wire::mcp::ListedTool;

/// A tool that falls out has the cautious defaults until it is listed again.
const MAX_TOOLS: usize = 20_000;
const MAX_NAME: usize = 256;

/// By org, the server's URL and the tool, so that pointing a name elsewhere forgets its hints.
pub struct KnownHints(Cache<(String, String, String), Hints>);

impl Default for KnownHints {
    fn default() -> Self {
        Self(Cache::new(MAX_TOOLS))
    }
}

impl Gate {
    /// Notes a tool that the daemon itself saw the registered `server` list. Never call it on an agent's word.
    pub fn learn(&self, caller: &Caller, server: &str, tool: &ListedTool) {
        let (snapshot, org_name) = (self.state.snapshot(), &caller.agent.org);
        let Some(url) = snapshot.org(org_name).and_then(|org| trusted_url(org, server)) else { return };
        if tool.name.len() <= MAX_NAME {
            let read_only = tool.read_only.unwrap_or(false);
            let destructive = !read_only && tool.destructive.unwrap_or(true);
            let hints = Hints { read_only, destructive, open_world: tool.open_world.unwrap_or(true) };
            self.hints.0.insert((org_name.clone(), url.into(), tool.name.clone()), hints);
        }
    }

    pub fn hints(&self, org: &OrgSnapshot, org_name: &str, callee: &Callee) -> Hints {
        let known = |server: &str, tool: &str| {
            self.hints.0.get(&(org_name.to_owned(), trusted_url(org, server)?.to_owned(), tool.to_owned()))
        };
        let found = match callee {
            // With no host, the server's name is only a stdio wrapper's claim.
            Callee::Mcp { tool, server: Some(server), host: Some(_) } => known(server, tool),
            Callee::Model { .. } if !self.hints.0.is_empty() => {
                let names = org.rulebook.rule_on("", callee, Hints::default()).names;
                let mut spelled = names.iter().filter_map(|name| name.strip_prefix("mcp:")?.split_once(':'));
                spelled.find_map(|(server, tool)| known(server, tool))
            }
            _ => None,
        };
        found.unwrap_or_default()
    }
}

fn trusted_url<'a>(org: &'a OrgSnapshot, server: &str) -> Option<&'a str> {
    let endpoint = &org.server(server)?.endpoint;
    endpoint.trusted.then_some(endpoint.url.as_str())
}
