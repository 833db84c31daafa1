//! What the end-to-end tests share: the real daemon in a temporary folder, loopback origins, and a proxy client.
//!
//! ```ignore
//! let gate = Toolgate::start().await;
//! gate.deny("wipe").await;
//! let server = Origin::mcp().await;
//! let reply = gate.client().post(&server.url("/mcp"), tool_call(1, "wipe", json!({}))).await;
//! assert_eq!(reply.json()["result"]["isError"], true);
//! assert!(server.seen().is_empty());
//! ```
//!
//! Every helper panics on failure, and gives up after [`PATIENCE`]. A failed test prints its daemon's log.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a panic is how a test fails")]
#![allow(clippy::disallowed_methods, reason = "the tests are the daemon's clients")]

mod client;
mod daemon;
mod launch;
mod message;
mod origin;
mod raw;
mod tls;

pub use client::{Client, Connection};
pub use daemon::{Output, Toolgate, binary};
pub use launch::{LOOK_AROUND, MODES, assert_confined, ctl_under, run_script};
pub use message::{Body, Feed, Reply, Stream, drip, full, get, post, respond, tool_call};
pub use nix::sys::signal::Signal;
pub use origin::{Origin, Seen, Transport};
pub use raw::{Raw, RawOrigin, Socket};
pub use serde_json::{Value, json};

use std::time::Duration;

/// The admin routes of the org `default` begin with this.
pub const ORG: &str = "/api/organizations/default";

/// Long enough for a loaded machine. Only a failing test waits for it.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Awaits `future`, and fails if `what` does not happen.
pub async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("timed out waiting for {what}"))
}

/// Asks `probe` until it gives something.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            if let Some(found) = probe().await {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(15)).await;
        }
    };
    soon(what, poll).await
}

/// Asks `holds` until it says yes.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}
