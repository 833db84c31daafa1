//! The daemon itself: its status, its CA and the way into its console.

use super::{
    Control,
    access::{AnyAdmin, GlobalReader, GlobalWriter},
    extract::Body,
    reply::{Result, created, off_runtime, ok},
};
use crate::state::Error;
use jiff::Timestamp;
use serde_json::json;
use std::time::Duration;
use toolgate_api::{CaInfo, Difference, RotateCa, Status};

const DAY: u64 = 24 * 60 * 60;
const DEFAULT_OVERLAP: u64 = 7 * DAY;
const MAX_OVERLAP: u64 = 366 * DAY;

pub async fn status(caller: AnyAdmin) -> Result {
    let AnyAdmin { daemon, snapshot, .. } = &caller;
    let (ca, addresses, approvals) = (daemon.ca.info(), &daemon.addresses, &daemon.gate.approvals);
    let orgs = snapshot.records.orgs.iter().filter(|(name, _)| caller.sees(name));
    let ca_key_file = daemon.config.get().ca.key_file.as_ref().and_then(|path| std::path::absolute(path).ok());
    let mut waiting = std::collections::BTreeMap::new();
    approvals
        .all()
        .iter()
        .filter(|it| caller.sees(&it.org))
        .for_each(|it| *waiting.entry(it.org.clone()).or_default() += 1);
    ok(Status {
        version: env!("CARGO_PKG_VERSION").into(),
        proxy: addresses.proxy.to_string(),
        console: addresses.console.to_string(),
        metrics: addresses.metrics.to_string(),
        ca_file: ca.ca_file,
        bundle_file: ca.bundle_file,
        state_dir: daemon.config.get().state_dir.display().to_string(),
        config_file: daemon.config_file.as_ref().map(|path| path.display().to_string()),
        ca_key_file: ca_key_file.map(|path| path.display().to_string()),
        secrets_dirs: snapshot
            .keyring
            .folders()
            .iter()
            .chain(daemon.config.get().approvals.webhook_secret_file.iter().map(|secret| &secret.file))
            .chain(&daemon.config.get().fleet.credentials_file)
            .flat_map(std::path::absolute)
            .map(|it| it.display().to_string())
            .collect(),
        socket: addresses.socket.display().to_string(),
        pid: std::process::id(),
        uid: nix::unistd::geteuid().as_raw(),
        started_at: daemon.started_at,
        revision: snapshot.revision,
        anonymous: daemon.serves_anonymous(),
        modes: orgs.map(|(name, org)| (name.into(), org.settings.mode)).collect(),
        guard_enabled: snapshot.records.guard.enabled,
        pending_approvals: waiting.values().sum(),
        waiting,
        audit_error: daemon.audit.error(),
        unstored_stops: daemon.state.unstored_stops(),
        changed_servers: daemon.gate.changed_servers().into_iter().filter(|it| caller.sees(&it.org)).collect(),
        fleet: daemon.fleet.membership(),
        unread_apis: daemon.gate.metrics.unread_apis.list().into_iter().filter(|api| caller.sees(&api.org)).collect(),
    })
}

pub async fn fleet(caller: GlobalReader) -> Result {
    ok(caller.daemon.fleet.hosts().await.map_err(Error::unavailable)?)
}

pub async fn me(caller: AnyAdmin) -> Result {
    ok(caller.admin)
}

/// The session has the caller's own rights.
pub async fn login_link(AnyAdmin { admin, daemon, .. }: AnyAdmin) -> Result {
    created(daemon.logins.link(admin, daemon.addresses.console))
}

pub async fn ca(caller: AnyAdmin) -> Result {
    ok(caller.daemon.ca.info())
}

pub async fn rotate_ca(caller: GlobalWriter, Body(how): Body<RotateCa>) -> Result {
    let overlap = how.overlap_seconds.unwrap_or(DEFAULT_OVERLAP);
    if overlap > MAX_OVERLAP {
        return Err(Error::Invalid(format!("overlap_seconds: must be at most {MAX_OVERLAP} (a year)")));
    }
    off_runtime(move || {
        let (Control { ca, state, .. }, actor) = (&*caller.daemon, &caller.admin.actor);
        let before = ca.info();
        let record = |after: &CaInfo| {
            let (was, is) = (Some(json!(before)), Some(json!(after)));
            let change = Difference { kind: "ca".into(), name: "ca".into(), before: was, after: is };
            Ok(state.record_now(actor, "ca.rotate", None, vec![change])?)
        };
        ok(ca.rotate(Duration::from_secs(overlap), Timestamp::now(), record).map_err(|error| {
            if before.external { Error::Conflict(format!("{error:#}")) } else { Error::unavailable(error) }
        })?)
    })
    .await
}
