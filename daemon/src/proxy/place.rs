//! What rules call a URL, whichever way a call gets there.

use super::legacy;
use crate::daemon::Daemon;
use crate::gate::{Call, Caller};
use toolgate_api::Callee;
use toolgate_policy::HostPort;
use toolgate_wire::{json::Checked, request::Target};

/// A URL, as one caller's org sees it.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub daemon: &'a Daemon,
    pub caller: &'a Caller,
    pub target: &'a HostPort,
    pub path: &'a str,
}

impl Place<'_> {
    /// The registered name of the MCP server here, or at the legacy stream that named this as its endpoint.
    pub fn server(self, stream: Option<&legacy::Stream>) -> Option<String> {
        let snapshot = self.daemon.state.snapshot();
        let rulebook = &snapshot.org(&self.caller.agent.org)?.rulebook;
        let at = |path: &str| rulebook.server_at(self.target, path);
        // A session id that we cannot match may still be one that the server takes, so it sheds no name.
        let of_any_stream = || self.daemon.legacy_streams.stream_paths(self).iter().find_map(|path| at(path));
        let server = at(self.path).or_else(|| stream.map_or_else(of_any_stream, |stream| at(&stream.path)));
        server.map(|server| server.name.clone())
    }

    pub fn tool(self, tool: &str, stream: Option<&legacy::Stream>) -> Callee {
        Callee::Mcp { tool: tool.into(), host: Some(self.target.host.to_string()), server: self.server(stream) }
    }

    pub fn peer(self) -> Callee {
        let snapshot = self.daemon.state.snapshot();
        let peer = snapshot.org(&self.caller.agent.org).and_then(|org| org.rulebook.peer_at(self.target, self.path));
        Callee::A2a { host: Some(self.target.host.to_string()), peer: peer.map(|peer| peer.name.clone()) }
    }

    pub fn callee(self, target: &Target, stream: Option<&legacy::Stream>) -> Callee {
        match target {
            Target::Tool(tool) => self.tool(tool, stream),
            Target::Peer => self.peer(),
        }
    }

    pub fn call(self, callee: Callee, arguments: impl Into<Checked>) -> Call {
        Call { callee, arguments: arguments.into(), target: Some(self.target.clone()), path: Some(self.path.into()) }
    }
}
