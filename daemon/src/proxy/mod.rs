//! The agents' port. A request moves one way:
//!
//! `connect` (tunnel or intercept) -> `front` (who, where to, host rules) -> `exchange` (read, judge, send)
//! -> `pump` (decode, filter) -> the client. A `Ledger` travels with it and writes its records, however it ends.

mod connection;
mod exchange;
mod ledger;
mod legacy;
mod place;
mod request;
mod response;
mod websocket;

pub use legacy::Streams as LegacyStreams;
pub use place::Place;

use crate::http::server::{self, ServerOptions};
use crate::identity::{AgentKey, Peer};
use crate::{daemon::Daemon, limits::Slots};
use connection::{Connection, Connections, route};
use std::{net::SocketAddr, sync::Arc};
use tokio::net::TcpStream;

pub struct Proxy {
    daemon: Arc<Daemon>,
    open: Connections,
    connections: Slots<AgentKey>,
    requests: Slots<AgentKey>,
    owed_outputs: response::model::OwedOutputs,
}

impl Proxy {
    pub fn new(daemon: Arc<Daemon>) -> Arc<Self> {
        Arc::new(Self {
            daemon,
            open: Default::default(),
            connections: Default::default(),
            requests: Default::default(),
            owed_outputs: Default::default(),
        })
    }

    /// `peer` is set on a listener that belongs to one agent.
    pub async fn serve(self: Arc<Self>, tcp: TcpStream, from: SocketAddr, peer: Option<Peer>) {
        let Ok(to) = tcp.local_addr() else { return };
        let connection = Connection::open(self.clone(), from, to, peer);
        let work = async {
            let options = ServerOptions::new(&self.daemon.settings().config);
            let handle = |request| route::handle(connection.clone(), request);
            // A client that hangs up or sends no HTTP is routine here, and hyper has answered it.
            let _ = Box::pin(server::serve(tcp, options, &self.daemon.stopping, handle)).await;
            while let Some(upgraded) = connection.take_upgrade() {
                upgraded.await;
            }
        };
        tokio::select! {
            biased;
            () = work => {}
            () = connection.cut.notified() => {}
        }
        // An upgrade that never ran holds its session.
        connection.take_upgrade();
    }

    /// Cuts the connections of agents that were frozen or removed, or whose token has ended.
    pub async fn close_revoked_connections(self: Arc<Self>) {
        let mut changes = self.daemon.state.changes();
        while changes.changed().await.is_ok() {
            self.open.close_revoked_connections();
        }
    }
}
