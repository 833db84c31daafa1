//! What an MCP server or A2A peer sends back: denied tools are hidden, and each call's outcome is noted.

use super::pump::Filter;
use crate::proxy::{exchange::Exchange, ledger::OpenCalls, legacy::Registration};
use crate::{config, error::Refusal};
use std::sync::Arc;
use std::task::{Context, Poll};
use toolgate_api::ErrorType;
use toolgate_wire::mcp::{ListedTool, Observer, ReplyFilter};
use toolgate_wire::request::RequestId;

/// Asks the gate about what a server lists, and tells the ledger what it answers.
pub struct Watcher {
    exchange: Arc<Exchange>,
    open_calls: OpenCalls,
    /// Whether an `endpoint` event makes this a legacy stream.
    is_get: bool,
    legacy: Option<Registration>,
}

impl Watcher {
    pub fn new(exchange: Arc<Exchange>, open_calls: OpenCalls) -> Self {
        Self { exchange, open_calls, is_get: false, legacy: None }
    }
}

impl Observer for Watcher {
    fn lists(&mut self, tool: &ListedTool) -> bool {
        let place = self.exchange.place();
        if let Some(server) = &place.server(None) {
            place.daemon.gate.learn(place.caller, server, tool);
        }
        place.daemon.gate.offers(place.caller, &place.tool(&tool.name, None))
    }

    fn answered(&mut self, id: &RequestId, failed: bool) {
        self.open_calls.answered(id, failed);
    }

    fn endpoint(&mut self, url: &str) {
        if self.is_get {
            self.legacy = Registration::new(&self.exchange, url, self.open_calls.clone());
        }
    }
}

pub struct McpReply {
    filter: ReplyFilter,
    watcher: Watcher,
}

impl McpReply {
    /// The answer to a request that holds calls or asks for a list.
    pub fn new(exchange: Arc<Exchange>, open_calls: Option<OpenCalls>) -> Self {
        let filter = ReplyFilter::new(config::bytes(exchange.settings.config.limits.held_call));
        Self { filter, watcher: Watcher::new(exchange, open_calls.unwrap_or_default()) }
    }

    /// An event stream that a GET opened. It may be a legacy or a resumed MCP stream.
    pub fn for_get(exchange: Arc<Exchange>, open_calls: Option<OpenCalls>) -> Self {
        let Self { filter, watcher } = Self::new(exchange, open_calls);
        Self { filter: filter.events_only(), watcher: Watcher { is_get: true, ..watcher } }
    }
}

impl Filter for McpReply {
    fn push(&mut self, decoded: &[u8], out: &mut Vec<u8>) -> Result<(), Refusal> {
        self.filter.push(decoded, &mut self.watcher, out).map_err(|_| {
            let what = "A message from the server may hold a tool list, and is too large to be read";
            Refusal::past_limit(ErrorType::Upstream, what, "limits.held_call")
        })
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        self.filter.end(&mut self.watcher, out);
    }

    fn poll_settle(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Poll<Result<(), Refusal>> {
        if let Some(legacy) = &mut self.watcher.legacy {
            while let Poll::Ready(Some(message)) = legacy.messages.poll_recv(cx) {
                self.filter.inject(&message, out);
            }
        }
        Poll::Ready(Ok(()))
    }

    fn keep_alive(&mut self, _: &mut Vec<u8>) {}

    fn fail(&mut self, _: &Refusal, _: &mut Vec<u8>) {}

    fn held(&self) -> usize {
        self.filter.held()
    }
}
