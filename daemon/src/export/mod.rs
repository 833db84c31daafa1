//! What the daemon tells the operator's other systems. Nothing waits for any of them.

mod spans;
mod webhook;

use crate::{config::LiveConfig, egress::Egress, gate::Feeds, telemetry::metrics::Metrics};
use std::sync::Arc;

pub async fn run(
    feeds: Feeds,
    egress: Arc<Egress>,
    config: LiveConfig,
    metrics: Arc<Metrics>,
    console: std::net::SocketAddr,
) {
    tokio::join!(
        webhook::announce_approvals(feeds.announcements, &egress, &config, console),
        spans::send(feeds.finished, &egress, &config, &metrics),
    );
}
