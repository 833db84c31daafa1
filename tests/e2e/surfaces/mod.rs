//! What must hold on every surface alike. A [`Scene`] makes the same call on any of them.

mod adapters;
mod batches;
mod changes;
mod later;
mod paths;
mod row;
mod server;
mod table;
mod unreadable;
mod vouchers;

pub use adapters::Told;
pub use server::arguments;

use crate::proxy::assert_fields;
use futures_util::{FutureExt, future::join_all};
use server::Server;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fmt::Debug, panic::AssertUnwindSafe, rc::Rc};
use toolgate_tests::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Surface {
    /// Streamable HTTP, through the proxy.
    Mcp,
    LegacySse,
    WebSocket,
    Invoke,
    /// A call in the body of the built-in `http_request`.
    HttpRequest,
    Stdio,
    /// JSON-RPC, through the proxy.
    A2a,
    A2aRest,
    /// `/api/a2a/send`.
    A2aSend,
    Model,
}
pub use Surface::*;

pub const ALL: &[Surface] = &[Mcp, LegacySse, WebSocket, Invoke, HttpRequest, Stdio, A2a, A2aRest, A2aSend, Model];
pub const DIALLING: &[Surface] = &[Mcp, LegacySse, WebSocket, Invoke, HttpRequest, A2a, A2aRest, A2aSend, Model];
pub const BATCHING: &[Surface] = &[Mcp, LegacySse, WebSocket, HttpRequest, Stdio];

impl Surface {
    fn is_a2a(self) -> bool {
        matches!(self, A2a | A2aRest | A2aSend)
    }
}

/// A daemon for any number of scenes. Its guard blocks the word `secret`.
pub async fn daemon(toml: &str) -> Toolgate {
    let base = "dial_out = { hosts = ['localhost'], allow_reserved = ['127.0.0.0/8'] }\naudit.arguments = true";
    let gate = Toolgate::with(&format!("{base}\nmodel.on_refusal = 'stop'\n{toml}")).await;
    // Not on `builtin`, or `http_request` would be blocked before the call in its body is judged.
    let rule = json!({"id": "hush", "pattern": r"secret\S*", "surfaces": ["mcp", "a2a", "model"]});
    gate.api("PUT", "/api/tool-guard", json!({"enabled": true, "rules": [rule]})).await;
    gate
}

/// Runs the cases side by side, and names each that fails.
pub async fn for_each<C: Copy + Debug>(cases: &[C], test: impl AsyncFn(C)) {
    let ends = join_all(cases.iter().map(|&case| AssertUnwindSafe(test(case)).catch_unwind())).await;
    let describe = |(case, end): (&C, std::thread::Result<()>)| {
        let panic = end.err()?;
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Some(format!("{case:?}: {}", message.unwrap_or_default()))
    };
    let failures: Vec<_> = cases.iter().zip(ends).filter_map(describe).collect();
    assert!(failures.is_empty(), "{} of {} cases failed:\n{}", failures.len(), cases.len(), failures.join("\n"));
}

/// An org of its own with the agent `coder`, and a server that the agent calls on one surface.
#[derive(Clone)]
pub struct Scene<'a> {
    pub gate: &'a Toolgate,
    pub surface: Surface,
    pub org: String,
    pub token: String,
    pub client: Client,
    pub server: Rc<Server>,
    /// What the agent calls the server, where it goes by a name.
    pub name: &'a str,
    /// Where the agent finds the server, where it goes by a URL.
    pub path: &'a str,
}

impl<'a> Scene<'a> {
    pub async fn new(gate: &'a Toolgate, surface: Surface) -> Self {
        static ORGS: AtomicUsize = AtomicUsize::new(0);
        let org = format!("org-{}", ORGS.fetch_add(1, Relaxed));
        gate.api("POST", "/api/organizations", json!({"name": org})).await;
        let server = Rc::new(Server::start().await);
        let (token, client) = (String::new(), gate.client());
        Self { gate, surface, org, token, client, server, name: "notes", path: "/rpc" }.as_new_agent("coder").await
    }

    pub async fn as_new_agent(&self, id: &str) -> Self {
        let token: String = self.api("POST", "agents", json!({"id": id})).await["token"].as_str().unwrap().into();
        Self { client: self.gate.client().with_token(&token), token, ..self.clone() }
    }

    pub fn on(&self, surface: Surface) -> Self {
        Self { surface, ..self.clone() }
    }

    /// An admin route of the org, which must succeed.
    pub async fn api(&self, method: &str, route: &str, body: Value) -> Value {
        self.gate.api(method, &format!("/api/organizations/{}/{route}", self.org), body).await
    }

    pub fn url(&self) -> String {
        self.server.origin.url(self.path)
    }

    /// A policy on a tool of the server. A2A has no tools, so there it is on the peer.
    pub fn policy(&self, name: &str, action: &str, tool: &str) -> Value {
        let tool =
            if self.surface.is_a2a() { format!("a2a:{}", self.name) } else { format!("mcp:{}:{tool}", self.name) };
        json!({"name": name, "action": action, "tool": tool})
    }

    pub fn quota(&self, name: &str, tool: &str, limit: &str) -> Value {
        let mut policy = self.policy(name, "allow", tool);
        policy["limit"] = limit.into();
        policy
    }

    /// A rules file with these policies, in which the server is registered.
    pub fn rules(&self, policies: &[Value]) -> Value {
        let registry = if self.surface.is_a2a() { "peers" } else { "servers" };
        json!({"version": 1, "policies": policies, registry: [{"name": self.name, "url": self.url()}]})
    }

    pub async fn apply(&self, policies: &[Value]) {
        self.api("PUT", "rules", self.rules(policies)).await;
    }

    /// Adds the host rule `closed`.
    pub async fn deny_host(&self) {
        self.api("POST", "host-rules", json!({"name": "closed", "action": "deny", "host": "localhost"})).await;
    }

    /// Waits until a call waits for approval, and returns the oldest.
    pub async fn pending(&self) -> Value {
        eventually("an approval", async || self.api("GET", "approvals", Value::Null).await.get(0).cloned()).await
    }

    /// `verb` is `approve` or `reject`.
    pub async fn answer(&self, approval: &Value, verb: &str, body: Value) -> Reply {
        let id = approval["id"].as_str().unwrap();
        self.gate.admin("POST", &format!("/api/organizations/{}/approvals/{id}/{verb}", self.org), body).await
    }

    /// Makes a request that must wait for an admin, who then does `meanwhile`.
    pub async fn asked<T>(&self, request: impl Future<Output = T>, meanwhile: impl AsyncFnOnce(Value)) -> T {
        let mut request = Box::pin(request);
        let approval = tokio::select! {
            _ = &mut request => panic!("no admin was asked; the server ran {:?}", self.ran()),
            approval = self.pending() => approval,
        };
        tokio::join!(request, meanwhile(approval)).0
    }

    /// Makes a call that must wait for an admin, who answers it so.
    pub async fn answered(&self, tool: &str, text: &str, verb: &str, body: Value) -> Told {
        let answer = async |approval| drop(self.answer(&approval, verb, body).await.expect(200, "").json());
        self.asked(self.call(tool, text), answer).await
    }

    /// Makes a request that must end with no admin's help.
    pub async fn unasked<T>(&self, request: impl Future<Output = T>) -> T {
        tokio::select! {
            told = Box::pin(request) => told,
            approval = self.pending() => panic!("an admin was asked about {}", approval["tool"]),
        }
    }

    /// Waits for exactly `count` records of the org that match the query.
    pub async fn records(&self, query: &str, count: usize) -> Vec<Value> {
        self.gate.records(&format!("org={}&{query}", self.org), count).await
    }

    /// The same for the surface's calls, which leaves out an `http_request` that carried them.
    pub async fn call_records(&self, count: usize) -> Vec<Value> {
        let surface = match self.surface {
            Model => "model",
            A2a | A2aRest | A2aSend => "a2a",
            _ => "mcp",
        };
        self.records(&format!("kind=call&surface={surface}"), count).await
    }
}
