//! What every part of a running daemon shares.

use crate::config::{self, Config};
use crate::{agent_api::Tools, audit::Audit, ca::Authority, control::logins::Logins, egress::Egress, gate::Gate};
use crate::{identity, limits::MemoryBudget, proxy::LegacyStreams, state::State, telemetry::metrics::Metrics};
use arc_swap::ArcSwap;
use jiff::Timestamp;
use std::{net::SocketAddr, path::PathBuf, sync::Arc};
use tokio_util::sync::CancellationToken;

pub struct Daemon {
    pub state: Arc<State>,
    pub audit: Audit,
    pub metrics: Arc<Metrics>,
    pub ca: Authority,
    pub gate: Gate,
    pub budget: Arc<MemoryBudget>,
    pub logins: Logins,
    pub tools: Tools,
    pub legacy_streams: LegacyStreams,
    pub addresses: Addresses,
    pub config_file: Option<PathBuf>,
    pub started_at: Timestamp,
    /// Set when a stop begins.
    pub stopping: CancellationToken,
    pub(crate) settings: Arc<ArcSwap<Settings>>,
}

/// The config and what is built from it. A reload replaces both, so no pooled connection outlives its exception.
pub struct Settings {
    pub config: Config,
    pub egress: Egress,
}

/// Where the daemon listens.
pub struct Addresses {
    pub proxy: SocketAddr,
    pub console: SocketAddr,
    pub metrics: SocketAddr,
    pub socket: PathBuf,
    /// Every TCP listener, socket-activated ones included.
    pub all: Vec<SocketAddr>,
}

impl Daemon {
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.load_full()
    }

    pub fn apply(&self, settings: Settings) {
        self.audit.reconfigure(&settings.config.audit);
        self.budget.set_limit(config::bytes(settings.config.limits.memory));
        self.settings.store(Arc::new(settings));
    }

    pub fn serves_anonymous(&self) -> bool {
        identity::serves_anonymous(self.settings.load().config.proxy.anonymous, &self.state.snapshot())
    }
}
