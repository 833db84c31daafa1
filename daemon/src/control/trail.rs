//! Questions to the audit trail: records, verification, statistics, suggestions and replays.

use super::{
    access::{AnyAdmin, GlobalReader, OrgReader},
    extract::{Body, Query},
    reply::{Result, off_runtime, ok},
};
use crate::{audit::Scanned, state::Error};
use axum::response::IntoResponse;
use futures_util::stream;
use http::header::CONTENT_TYPE;
use std::{io, ops::ControlFlow};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;
use toolgate_api::{AuditQuery, Period, ReplayLine, RulesFile};
use toolgate_policy::{Replay, Rulebook, Suggestion};

/// Reading the whole trail keeps a core busy, and agents need theirs.
static FULL_SCANS: Semaphore = Semaphore::const_new(2);
const QUEUED_LINES: usize = 16;

pub async fn list(caller: AnyAdmin, Query(mut query): Query<AuditQuery>) -> Result {
    match &query.org {
        Some(org) => caller.require_org(org)?,
        None => query.org.clone_from(&caller.admin.scope),
    }
    off_runtime(move || ok(caller.daemon.audit.list(&query).map_err(unreadable)?)).await
}

/// One chain runs through every org's records.
pub async fn verify(caller: GlobalReader) -> Result {
    ok(full_scan(move || caller.daemon.audit.verify()).await?)
}

pub async fn stats(caller: OrgReader, Query(period): Query<Period>) -> Result {
    ok(full_scan(move || caller.daemon.audit.stats(&caller.name, &period)).await?)
}

pub async fn suggest(caller: OrgReader, Query(period): Query<Period>) -> Result {
    let left = CancellationToken::new();
    let _cancel_when_dropped = left.clone().drop_guard();
    let scanned = full_scan(move || {
        let mut suggestion = Suggestion::new(&caller.org.rulebook, caller.org.records.rules());
        caller.daemon.audit.scan(&caller.name, &period, &mut |scanned| {
            if let Scanned::Event(event) = scanned {
                suggestion.add(event);
            }
            stop_if(left.is_cancelled())
        })?;
        Ok(ok(suggestion.finish()))
    });
    scanned.await?
}

pub async fn replay(caller: OrgReader, Query(period): Query<Period>, Body(draft): Body<RulesFile>) -> Result {
    let draft = caller.org.records.completed(draft);
    let rulebook = off_runtime(move || Ok(Rulebook::compile(&draft)?)).await?;
    let (lines, mut receiver) = mpsc::channel(QUEUED_LINES);
    let progress = lines.clone();
    let report = full_scan(move || {
        let mut replay = Replay::new(&rulebook);
        caller.daemon.audit.scan(&caller.name, &period, &mut |scanned| {
            match scanned {
                Scanned::Event(event) => replay.add(event),
                Scanned::Unreadable => replay.unreadable(),
                // A slow reader misses some, and does not hold up the scan.
                Scanned::Progress { done, total } => drop(progress.try_send(ReplayLine::Progress { done, total })),
            }
            stop_if(progress.is_closed())
        })?;
        Ok(replay.finish())
    });
    tokio::spawn(async move {
        lines.send(report.await.map_or_else(|error| ReplayLine::Error(error.to_string()), ReplayLine::Report)).await
    });

    let encode = |line: ReplayLine| serde_json::to_string(&line).map(|json| json + "\n");
    let body = stream::poll_fn(move |cx| receiver.poll_recv(cx).map(|line| line.map(encode)));
    Ok(([(CONTENT_TYPE, "application/jsonl")], axum::body::Body::from_stream(body)).into_response())
}

pub async fn full_scan<T: Send + 'static>(scan: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T> {
    let turn = FULL_SCANS.acquire().await.map_err(Error::unavailable)?;
    off_runtime(move || {
        let _turn = turn;
        scan().map_err(unreadable)
    })
    .await
}

fn stop_if(stop: bool) -> ControlFlow<()> {
    if stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

fn unreadable(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::InvalidInput => Error::Invalid(error.to_string()),
        _ => Error::Unavailable(format!("cannot read the audit trail: {error}")),
    }
}
