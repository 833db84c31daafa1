//! The agents' port. A request moves one way:
//!
//! `connection` (who, where to) -> `request` (read, judge, send) -> `response` (decode, filter) -> the client.
//! Its `Permit` travels with it and writes its records, however it ends.

mod connection;
mod error_format;
mod exchange;
mod headers;
mod request;
mod response;
mod websocket;

use crate::http::server::{self, ServerOptions};
use crate::identity::{AgentKey, Peer};
use crate::limits::{Descriptor, Slots};
use crate::telemetry::metrics::Metrics;
use crate::{agent_api::AgentApi, ca::Authority, config::LiveConfig, egress::Egress, gate::Gate};
use connection::{Connection, Connections};
use std::{net::SocketAddr, sync::Arc};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

pub struct Proxy {
    pub gate: Arc<Gate>,
    pub egress: Arc<Egress>,
    pub agent_api: Arc<AgentApi>,
    pub ca: Arc<Authority>,
    pub config: LiveConfig,
    pub metrics: Arc<Metrics>,
    pub stopping: CancellationToken,
    pub open: Open,
}

/// What is open now, for its limits and so that it can be closed.
#[derive(Default)]
pub struct Open {
    all: Connections,
    connections: Slots<AgentKey>,
    requests: Slots<AgentKey>,
}

impl Proxy {
    /// `peer` is set on a listener that belongs to one agent.
    pub async fn serve(self: Arc<Self>, tcp: TcpStream, from: SocketAddr, peer: Option<Peer>, descriptor: Descriptor) {
        let Ok(to) = tcp.local_addr() else { return };
        let connection = Connection::open(self.clone(), from, to, peer, descriptor);
        let work = async {
            let options = ServerOptions::new(&self.config.get());
            let handle = |request| connection::handle(connection.clone(), request);
            // A client that hangs up or sends no HTTP is routine here, and hyper has answered it.
            let _ = Box::pin(server::serve(tcp, options, &self.stopping, handle)).await;
            while let Some(upgraded) = connection.take_upgrade() {
                upgraded.await;
            }
        };
        tokio::select! {
            biased;
            () = work => {}
            () = connection.cut.notified() => {}
        }
        // An upgrade that never ran holds its connection.
        connection.take_upgrade();
    }

    /// Closes the connections of agents that were frozen or removed, whose token has ended, or that need one now.
    pub async fn close_revoked_connections(self: Arc<Self>) {
        let mut changes = self.gate.changes();
        loop {
            changes.next().await;
            self.open.all.close_revoked();
        }
    }

    /// Resolves when a connection that lasts, a tunnel or a WebSocket, could not be opened any more.
    async fn revoked(&self, permit: &crate::gate::Permit) -> crate::error::Failure {
        tokio::select! {
            refusal = permit.revoked() => refusal.into(),
            failure = self.egress.withdrawn(permit) => failure,
        }
    }
}
