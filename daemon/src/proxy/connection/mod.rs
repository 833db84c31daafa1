//! One client connection, and who is on it.

mod connect;
mod route;

pub use route::handle;

use super::Proxy;
use crate::error::{Failure, Fault};
use crate::identity::{self, AgentKey, Caller, Peer};
use crate::limits::{Descriptor, Share, Slot};
use crate::state::{Snapshot, token::TokenHash};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock, Weak};
use std::{collections::HashMap, net::SocketAddr};
use tokio::sync::Notify;

pub struct Connection {
    pub proxy: Arc<Proxy>,
    /// Ends the connection at once.
    pub cut: Notify,
    from: SocketAddr,
    to: SocketAddr,
    peer: OnceLock<Peer>,
    login: Mutex<Option<Login>>,
    /// It counts for the unidentified until its agent is known.
    descriptor: Mutex<Option<Descriptor>>,
    upgrade: Mutex<Option<BoxFuture<'static, ()>>>,
}

/// Who sent the connection's latest request.
struct Login {
    token: Option<TokenHash>,
    agent: AgentKey,
    share: Arc<Share>,
    _slot: Slot<AgentKey>,
}

impl Connection {
    pub fn open(
        proxy: Arc<Proxy>,
        from: SocketAddr,
        to: SocketAddr,
        peer: Option<Peer>,
        descriptor: Descriptor,
    ) -> Arc<Self> {
        let peer = peer.map(OnceLock::from).unwrap_or_default();
        let ((login, upgrade), descriptor) = (Default::default(), Mutex::new(Some(descriptor)));
        let connection = Arc::new(Self { proxy, cut: Notify::new(), from, to, peer, login, descriptor, upgrade });
        connection.proxy.open.all.0.lock().insert(connection.id(), Arc::downgrade(&connection));
        connection.proxy.metrics.connections.inc();
        connection
    }

    /// Asked for each request, so that a change holds on open connections too.
    pub fn identify(&self, token: Option<TokenHash>, task: Option<Arc<str>>) -> Result<Caller, Failure> {
        let (snapshot, config) = (self.proxy.gate.rules(), self.proxy.config.get());
        let crate::state::Identity { agent, run } =
            identity::identify(&snapshot, config.proxy.anonymous, self.peer(&snapshot), token.as_ref())?;
        let (key, mut login) = (AgentKey::of(&agent), self.login.lock());
        let login = match &mut *login {
            Some(login) if login.agent == key => login,
            login => {
                let slot = self.proxy.open.connections.take(key.clone(), config.limits.connections_per_agent);
                let (slot, share) =
                    (slot.ok_or_else(|| too_many("connections"))?, self.proxy.gate.share_of(key.clone()));
                *self.descriptor.lock() = Some(share.client_descriptor()?);
                login.insert(Login { token, agent: key, share, _slot: slot })
            }
        };
        login.token = token;
        Ok(Caller { agent, run, task, trace: None, share: login.share.clone() })
    }

    pub fn is_identified(&self) -> bool {
        self.login.lock().is_some()
    }

    /// What the connection goes on as, once the answer to its CONNECT or upgrade has been sent.
    pub fn upgrade_to(&self, rest: impl Future<Output = ()> + Send + 'static) {
        *self.upgrade.lock() = Some(Box::pin(rest));
    }

    pub fn take_upgrade(&self) -> Option<BoxFuture<'static, ()>> {
        self.upgrade.lock().take()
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

    fn is_served(&self) -> bool {
        let (snapshot, anonymous) = (self.proxy.gate.rules(), self.proxy.config.get().proxy.anonymous);
        let Some((token, known)) = self.login.lock().as_ref().map(|login| (login.token, login.agent.clone())) else {
            return true;
        };
        identity::identify(&snapshot, anonymous, self.peer(&snapshot), token.as_ref())
            .map(|found| found.agent)
            .is_ok_and(|agent| !agent.frozen && AgentKey::of(&agent) == known)
    }

    fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.proxy.open.all.0.lock().remove(&self.id());
        self.proxy.metrics.connections.dec();
    }
}

fn too_many(what: &str) -> Failure {
    let what = format!("This agent has too many {what} open");
    Failure::past_limit(Fault::TooManyOpen, what, "limits.connections_per_agent")
}

#[derive(Default)]
pub struct Connections(Mutex<HashMap<usize, Weak<Connection>>>);

impl Connections {
    pub fn close_revoked(&self) {
        let all: Vec<_> = self.0.lock().values().cloned().collect();
        for connection in all.iter().filter_map(Weak::upgrade).filter(|connection| !connection.is_served()) {
            connection.cut.notify_one();
        }
    }
}
