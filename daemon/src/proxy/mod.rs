//! The agents' port. A request moves one way:
//!
//! `connect` (tunnel or intercept) -> `front` (who, where to, host rules) -> `exchange` (read, judge, send)
//! -> `pump` (decode, filter) -> the client. A `Ledger` travels with it and writes its records, however it ends.

mod calls;
mod connect;
mod exchange;
mod front;
mod headers;
mod intake;
mod ledger;
mod legacy;
mod mcp;
mod model;
mod paced;
mod place;
mod pump;
mod relay;
mod session;
mod waiting;
mod websocket;

pub use crate::body::Body;
pub use legacy::Streams as LegacyStreams;
pub use place::Place;

use crate::http_server::{self, Terms};
use crate::identity::{AgentKey, Peer};
use crate::{daemon::Daemon, seats::Seats};
use session::{Session, Sessions};
use std::{net::SocketAddr, sync::Arc};
use tokio::net::TcpStream;

pub struct Proxy {
    daemon: Arc<Daemon>,
    sessions: Sessions,
    connections: Seats<AgentKey>,
    requests: Seats<AgentKey>,
    owed_outputs: model::OwedOutputs,
}

impl Proxy {
    pub fn new(daemon: Arc<Daemon>) -> Arc<Self> {
        Arc::new(Self {
            daemon,
            sessions: Default::default(),
            connections: Default::default(),
            requests: Default::default(),
            owed_outputs: Default::default(),
        })
    }

    /// `peer` is set on a listener that belongs to one agent.
    pub async fn serve(self: Arc<Self>, tcp: TcpStream, from: SocketAddr, peer: Option<Peer>) {
        let Ok(to) = tcp.local_addr() else { return };
        let session = Session::open(self.clone(), from, to, peer);
        let work = async {
            let terms = Terms::new(&self.daemon.settings().config);
            let handle = |request| front::handle(session.clone(), request);
            // A client that hangs up or sends no HTTP is routine here, and hyper has answered it.
            let _ = Box::pin(http_server::serve(tcp, terms, &self.daemon.stopping, handle)).await;
            while let Some(upgraded) = session.take_upgrade() {
                upgraded.await;
            }
        };
        tokio::select! {
            biased;
            () = work => {}
            () = session.cut.notified() => {}
        }
        // An upgrade that never ran holds its session.
        session.take_upgrade();
    }

    /// Cuts the connections of agents that were frozen or removed, or whose token has ended.
    pub async fn cut_the_unwelcome(self: Arc<Self>) {
        let mut changes = self.daemon.state.changes();
        while changes.changed().await.is_ok() {
            self.sessions.cut_the_unwelcome();
        }
    }
}
