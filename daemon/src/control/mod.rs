//! The admin API. `routes` lists it, and `docs/api.md` describes it.
//!
//! A handler reaches the daemon only through one of the extractors in `access`, each of which is a check.

mod access;
mod admin_tokens;
mod agents;
mod approvals;
mod extract;
mod guard;
pub mod logins;
mod orgs;
mod peer;
mod policies;
mod registry;
mod reply;
mod rollout;
mod routes;
mod rules;
mod runs;
mod secrets;
mod status;
mod table;
mod tokens;
mod trail;
mod warnings;

pub use peer::Peer;
pub use reply::error as error_reply;

use crate::{audit::Audit, ca::Authority, config::LiveConfig, gate::Gate, limits::Resources, state::State};
use axum::{Router, middleware::from_fn_with_state};
use jiff::Timestamp;
use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};
use tokio_util::sync::CancellationToken;

const TOKEN_SWEEP: Duration = Duration::from_secs(1);
const CA_CHECK: Duration = Duration::from_secs(60);

/// The parts of the daemon that admins act on.
pub struct Control {
    pub state: Arc<State>,
    pub gate: Arc<Gate>,
    pub fleet: Arc<crate::fleet::Member>,
    pub audit: Audit,
    pub ca: Arc<Authority>,
    pub config: LiveConfig,
    pub resources: Arc<Resources>,
    pub logins: logins::Logins,
    pub addresses: Addresses,
    pub config_file: Option<PathBuf>,
    pub started_at: Timestamp,
    /// Set when a stop begins.
    pub stopping: CancellationToken,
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

impl Control {
    pub fn serves_anonymous(&self) -> bool {
        self.gate.serves_anonymous(&self.state.snapshot())
    }
}

/// For the control socket. Each request must carry the extension [`Peer`].
pub fn router(daemon: Arc<Control>) -> Router {
    api(daemon.clone()).layer(from_fn_with_state(daemon, peer::authenticate))
}

/// Every admin route. Each request must carry the extension `Admin`.
pub fn api(daemon: Arc<Control>) -> Router {
    table::router(routes::all()).with_state(access::Guarded::new(daemon))
}

/// Removes ended tokens, stores the stops that could not be stored, and keeps the CA current, until the daemon stops.
pub async fn housekeeping(daemon: Arc<Control>) {
    let tokens = async {
        loop {
            tokens::sweep(&daemon).await;
            // The writer has logged what it cannot store.
            let _ = daemon.state.store_stops().await;
            tokio::time::sleep(TOKEN_SWEEP).await;
        }
    };
    let ca = async {
        loop {
            let daemon = daemon.clone();
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || daemon.ca.maintain(Timestamp::now())).await {
                log::error!("cannot maintain the CA: {error:#}");
            }
            tokio::time::sleep(CA_CHECK).await;
        }
    };
    daemon.stopping.run_until_cancelled(async { tokio::join!(tokens, ca) }).await;
}
