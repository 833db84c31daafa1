//! One client connection, and who is on it.

mod connect;
pub mod route;

use super::Proxy;
use crate::identity::{self, AgentKey, Caller, Peer};
use crate::state::{Snapshot, token::TokenHash};
use crate::{daemon::Settings, error::Refusal, limits::Slot};
use futures_util::future::BoxFuture;
use http::StatusCode;
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock, Weak};
use std::{collections::HashMap, net::SocketAddr};
use tokio::sync::Notify;
use toolgate_api::ErrorType;

pub struct Connection {
    pub proxy: Arc<Proxy>,
    /// Ends the connection at once.
    pub cut: Notify,
    from: SocketAddr,
    to: SocketAddr,
    peer: OnceLock<Peer>,
    login: Mutex<Option<Login>>,
    upgrade: Mutex<Option<BoxFuture<'static, ()>>>,
}

/// Who sent the connection's latest request.
struct Login {
    token: Option<TokenHash>,
    agent: AgentKey,
    _slot: Slot<AgentKey>,
}

impl Connection {
    pub fn open(proxy: Arc<Proxy>, from: SocketAddr, to: SocketAddr, peer: Option<Peer>) -> Arc<Self> {
        let peer = peer.map(OnceLock::from).unwrap_or_default();
        let (login, upgrade) = Default::default();
        let connection = Arc::new(Self { proxy, cut: Notify::new(), from, to, peer, login, upgrade });
        connection.proxy.open.0.lock().insert(connection.id(), Arc::downgrade(&connection));
        connection.proxy.daemon.metrics.connections.inc();
        connection
    }

    /// Asked for each request, so that a change holds on open connections too.
    pub fn identify(
        &self,
        snapshot: &Snapshot,
        settings: &Settings,
        token: Option<TokenHash>,
        task: Option<Arc<str>>,
    ) -> Result<Caller, Refusal> {
        let agent = identity::identify(snapshot, settings.config.proxy.anonymous, self.peer(snapshot), token.as_ref())?;
        let caller = Caller { agent, task };
        let (agent, mut login) = (caller.key(), self.login.lock());
        match &mut *login {
            Some(login) if login.agent == agent => login.token = token,
            login => {
                let slot = self.proxy.connections.take(agent.clone(), settings.config.limits.connections_per_agent);
                *login = Some(Login { token, agent, _slot: slot.ok_or_else(|| too_many("connections"))? });
            }
        }
        Ok(caller)
    }

    /// What the connection goes on as, once the answer to its CONNECT or upgrade has been sent.
    pub fn upgrade_to(&self, rest: impl Future<Output = ()> + Send + 'static) {
        *self.upgrade.lock() = Some(Box::pin(rest));
    }

    pub fn take_upgrade(&self) -> Option<BoxFuture<'static, ()>> {
        self.upgrade.lock().take()
    }

    pub fn local_port(&self) -> u16 {
        self.to.port()
    }

    fn peer(&self, snapshot: &Snapshot) -> &Peer {
        if self.peer.get().is_none() && !snapshot.has_uid_agents() {
            return &Peer::Unknown;
        }
        self.peer.get_or_init(|| match identity::peer_uid(self.from, self.to) {
            Ok(Some(uid)) => Peer::User(uid),
            Ok(None) if !identity::is_local(self.from.ip()) => Peer::Unknown,
            Ok(None) => Peer::Untraceable,
            Err(error) => {
                log::warn!("cannot look up a connection's user: {error}");
                Peer::Untraceable
            }
        })
    }

    fn is_welcome(&self) -> bool {
        let daemon = &self.proxy.daemon;
        let (snapshot, anonymous) = (daemon.state.snapshot(), daemon.settings().config.proxy.anonymous);
        let Some((token, known)) = self.login.lock().as_ref().map(|login| (login.token, login.agent.clone())) else {
            return true;
        };
        identity::identify(&snapshot, anonymous, self.peer(&snapshot), token.as_ref())
            .is_ok_and(|agent| !agent.frozen && Caller { agent, task: None }.key() == known)
    }

    fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.proxy.open.0.lock().remove(&self.id());
        self.proxy.daemon.metrics.connections.dec();
    }
}

pub fn too_many(what: &str) -> Refusal {
    let what = format!("This agent has too many {what} open");
    Refusal::past_limit(ErrorType::Unavailable, what, "limits.connections_per_agent")
        .with_status(StatusCode::TOO_MANY_REQUESTS)
}

#[derive(Default)]
pub struct Connections(Mutex<HashMap<usize, Weak<Connection>>>);

impl Connections {
    pub fn close_revoked_connections(&self) {
        let all: Vec<_> = self.0.lock().values().cloned().collect();
        for connection in all.iter().filter_map(Weak::upgrade).filter(|connection| !connection.is_welcome()) {
            connection.cut.notify_one();
        }
    }
}
