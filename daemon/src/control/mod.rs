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
mod status;
mod table;
mod tokens;
mod trail;

pub use peer::Peer;
pub use reply::error as error_reply;

use crate::daemon::Daemon;
use axum::{Router, middleware::from_fn_with_state};
use jiff::Timestamp;
use std::{sync::Arc, time::Duration};

const TOKEN_SWEEP: Duration = Duration::from_secs(1);
const CA_CHECK: Duration = Duration::from_secs(60);

/// For the control socket. Each request must carry the extension [`Peer`].
pub fn router(daemon: Arc<Daemon>) -> Router {
    api(daemon.clone()).layer(from_fn_with_state(daemon, peer::authenticate))
}

/// Every admin route. Each request must carry the extension `Admin`.
pub fn api(daemon: Arc<Daemon>) -> Router {
    table::router(routes::all()).with_state(access::Guarded::new(daemon))
}

/// Removes ended tokens and keeps the CA current, until the daemon stops.
pub async fn housekeeping(daemon: Arc<Daemon>) {
    let tokens = async {
        loop {
            // A change that fails is logged, so wait longer before the next.
            let pause = if tokens::sweep(&daemon).await { TOKEN_SWEEP } else { TOKEN_SWEEP * 30 };
            tokio::time::sleep(pause).await;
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
