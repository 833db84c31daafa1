//! What rules call a tool, given where it is and the registries of one snapshot.

use super::decide::{Facts, Listed};
use super::request::{Destination, HttpTarget, Tool};
use crate::error::{Failure, Fault};
use crate::state::OrgSnapshot;
use toolgate_api::{Callee, Hints};
use toolgate_policy::HostPort;
use toolgate_wire::model::request::HostedKind;
use url::Url;

/// A record keeps its names for as long as the call runs, outside the memory budget.
pub const MAX_NAME: usize = 1024;

pub fn callee(org: Option<&OrgSnapshot>, facts: &Facts<'_>, to: &Destination, tool: &Tool) -> Callee {
    let host = || to.host().map(|target| target.host.to_string());
    match (tool, to) {
        (Tool::Named(callee), _) => callee.clone(),
        (Tool::Mcp(tool), Destination::Stdio { server }) => {
            Callee::Mcp { tool: tool.clone(), host: None, server: Some(server.clone()) }
        }
        (Tool::Mcp(tool), _) => {
            let server = org.zip(to.url()).and_then(|(org, url)| server_at(org, facts, url));
            Callee::Mcp { tool: tool.clone(), host: host(), server: server.map(Into::into) }
        }
        (Tool::Peer, _) => {
            let at = |url: &HttpTarget| Some(org?.rulebook.peer_at(&url.host, url.path.path())?.name.clone());
            Callee::A2a { host: host(), peer: to.url().and_then(|url| url.entry.clone().or_else(|| at(url))) }
        }
        (Tool::Hosted(HostedKind::Tool { name, declared }), _) => {
            Callee::Hosted { name: name.clone(), declared: declared.clone() }
        }
        (Tool::Hosted(HostedKind::RemoteMcp { label, url, tool }), _) => {
            let url = url.as_deref().and_then(|url| Url::parse(url).ok());
            let place = url.as_ref().and_then(|url| Some((HostPort::of_url(url).ok()?, url.path())));
            let server = org.zip(place.as_ref()).and_then(|(org, (host, path))| org.rulebook.server_at(host, path));
            let (server, host) = (server.map(|entry| entry.name.clone()), place.map(|(at, _)| at.host.to_string()));
            Callee::HostedMcp { label: label.clone(), host, server, tool: tool.clone() }
        }
    }
}

/// The registered name of the MCP server at a URL, or at a legacy stream that named that URL as its endpoint.
pub fn server_at<'a>(org: &'a OrgSnapshot, facts: &Facts<'_>, url: &'a HttpTarget) -> Option<&'a str> {
    let at = |path: &str| Some(org.rulebook.server_at(&url.host, path)?.name.as_str());
    url.entry.as_deref().or_else(|| at(url.path.path())).or_else(|| facts.streams.iter().find_map(|path| at(path)))
}

/// A URL that was looked up by its name is not called once that name means something else.
pub fn check_entry(org: &OrgSnapshot, to: &Destination, tool: &Tool) -> Result<(), Failure> {
    let Some((url, name)) = to.url().and_then(|url| Some((url, url.entry.as_deref()?))) else { return Ok(()) };
    let entry = if matches!(tool, Tool::Peer) { org.peer(name) } else { org.server(name) };
    let now = entry.and_then(|entry| HttpTarget::of(url.method.clone(), &entry.endpoint.url.parse().ok()?).ok());
    if now.is_some_and(|now| (now.secure, &now.host, &now.path) == (url.secure, &url.host, &url.path)) {
        return Ok(());
    }
    Err(Failure::new(Fault::NotFound, format!("'{name}' was just removed from the registry, or given another URL")))
}

/// Refuses a name past the limit, and cuts it for the record.
pub fn check_length(callee: &mut Callee) -> Result<(), Failure> {
    let mut fits = Ok(());
    for name in callee.names_mut().filter(|name| name.len() > MAX_NAME) {
        *name = name[..name.floor_char_boundary(MAX_NAME)].into();
        fits = Err(Failure::bad_request(format!("A tool's name may have at most {MAX_NAME} bytes.")));
    }
    fits
}

/// The annotations that a trusted server gave this tool, or else the cautious defaults.
pub fn hints(org: &OrgSnapshot, listed: Option<Listed<'_>>, callee: &Callee) -> Hints {
    let Some(listed) = listed else { return Hints::default() };
    let known = |server: &str, tool: &str| listed(trusted_url(org, server)?, tool);
    let found = match callee {
        // With no host, the server's name is only a stdio wrapper's claim.
        Callee::Mcp { tool, server: Some(server), host: Some(_) } => known(server, tool),
        Callee::Model { .. } => {
            let names = org.rulebook.rule_on("", callee, Hints::default()).names;
            let mut spelled = names.iter().filter_map(|name| name.strip_prefix("mcp:")?.split_once(':'));
            spelled.find_map(|(server, tool)| known(server, tool))
        }
        _ => None,
    };
    found.unwrap_or_default()
}

pub fn trusted_url<'a>(org: &'a OrgSnapshot, server: &str) -> Option<&'a str> {
    let endpoint = &org.server(server)?.endpoint;
    endpoint.trusted.then_some(endpoint.url.as_str())
}
