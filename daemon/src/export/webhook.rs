//! Tells the operator's webhook of each call that waits. The call waits whether or not this works.

use crate::{egress::Egress, gate::Announcement};
use futures_util::{StreamExt, stream};
use std::{sync::Arc, time::Duration};
use tokio::{sync::mpsc, time::timeout};

const DEADLINE: Duration = Duration::from_secs(10);
const MAX_IN_FLIGHT: usize = 64;

pub async fn announce_approvals(mut waiting: mpsc::Receiver<Announcement>, egress: Arc<Egress>) {
    stream::poll_fn(|cx| waiting.poll_recv(cx)).for_each_concurrent(MAX_IN_FLIGHT, |one| announce(&egress, one)).await;
}

async fn announce(egress: &Egress, Announcement { id, json }: Announcement) {
    let sent = timeout(DEADLINE, egress.routes().post_webhook(json.to_string())).await;
    if let Err(error) = sent.map_err(Into::into).flatten() {
        log::warn!("approval {id} was not announced to the webhook: {error}");
    }
}
