//! Serves the built-in tools by carrying each line to the daemon's `/mcp`.

use super::{
    daemon::{Daemon, refusal_in},
    session::{self, Message, Output, Server},
};
use anyhow::Result;
use http::HeaderMap;
use std::{rc::Rc, time::Duration};
use tokio::task::LocalSet;
use toolgate_wire::{
    Refusal, Verdict,
    json::tree::Node,
    mcp::encode_header,
    request::{Calls, Target},
};

struct Builtins {
    daemon: Daemon,
    output: Output,
}

pub async fn run(daemon: Daemon) -> Result<()> {
    let builtins = Builtins { daemon, output: Output::new(tokio::io::stdout()) };
    LocalSet::new().run_until(session::serve(Rc::new(builtins))).await
}

impl Builtins {
    /// The daemon's answer, which is empty for a notification.
    async fn exchange(&self, message: &Message, tool: Option<&str>) -> Result<Vec<u8>, Refusal> {
        let repeated = [
            ("mcp-protocol-version", message.revision.as_deref()),
            ("mcp-method", message.method.as_deref()),
            ("mcp-name", tool),
        ];
        let mut headers = HeaderMap::new();
        for (name, text) in repeated {
            if let Some(value) = text.and_then(|text| encode_header(text).parse().ok()) {
                headers.insert(name, value);
            }
        }
        let response = self.daemon.post("/mcp", headers, message.line.clone()).await?;
        let is_json_rpc = |mut body: Node| matches!(body.at(&["jsonrpc"]), Ok(Some(_)));
        if response.status().is_success() || Node::parse(response.body()).is_ok_and(is_json_rpc) {
            return Ok(response.into_body().into());
        }
        Err(refusal_in(&response))
    }
}

impl Server for Builtins {
    /// Longer than a built-in tool takes by default.
    const GRACE: Duration = Duration::from_secs(60);

    fn output(&self) -> &Output {
        &self.output
    }

    async fn pass(&self, message: Message) {
        match (self.exchange(&message, None).await, &message.id) {
            (Ok(answer), _) => self.deliver(answer).await,
            (Err(refusal), Some(id)) => self.output.send(session::error(id, &refusal)).await,
            (Err(_), None) => {}
        }
    }

    async fn call(&self, message: &Message, calls: &Calls) -> Result<Vec<u8>, Vec<Verdict>> {
        let tool = calls.calls.first().and_then(|call| match &call.target {
            Target::Tool(name) => Some(name.as_str()),
            Target::Peer => None,
        });
        self.exchange(message, tool).await.map_err(|refusal| vec![Verdict::Refuse(refusal); calls.calls.len()])
    }

    async fn deliver(&self, line: Vec<u8>) {
        if !line.is_empty() {
            self.output.send(line).await;
        }
    }
}
