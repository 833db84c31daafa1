//! Sends the trail on from where NATS has it. So the trail is the only queue, and a wiped server is filled again.

use crate::{audit::Audit, config::Fleet};
use anyhow::Result;
use memchr::memmem;
use std::ops::ControlFlow::{Break, Continue};
use std::{borrow::Cow, io, time::Duration};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use toolgate_api::Record;
use toolgate_fleet::{Bus, Cursor, MAX_PART};

const GATHER: Duration = Duration::from_millis(500);

pub async fn send(audit: &Audit, bus: &Bus, fleet: &Fleet) -> Result<()> {
    let (mut sent, mut connections) = (Cursor::default(), 0);
    loop {
        let is_new = std::mem::replace(&mut connections, bus.connections()) != connections;
        if is_new {
            sent = bus.cursor(&fleet.name).await?;
        }
        let (audit, shares) = (audit.clone(), fleet.share_arguments);
        let next =
            move || batch(&audit, if is_new && !is_ours(&audit, &sent)? { Cursor::default() } else { sent }, shares);
        let lines;
        (lines, sent) = spawn_blocking(next).await??;
        let has_more = lines.len() > MAX_PART / 4;
        if !lines.is_empty() {
            bus.send_records(&fleet.name, lines, &sent).await?;
        }
        if !has_more {
            sleep(GATHER).await;
        }
    }
}

/// False if the host has begun a new trail since. A record that has been retired is taken on trust.
fn is_ours(audit: &Audit, last: &Cursor) -> io::Result<bool> {
    let mut is_ours = false;
    audit.lines_after(last.seq.saturating_sub(1), 1, |seq, hash, _| {
        is_ours = seq > last.seq || hash == last.hash.as_bytes();
        Break(())
    })?;
    Ok(is_ours)
}

fn batch(audit: &Audit, mut last: Cursor, shares_arguments: bool) -> io::Result<(Vec<u8>, Cursor)> {
    let (mut lines, arguments) = (Vec::new(), memmem::Finder::new("\"arguments\":"));
    audit.lines_after(last.seq, MAX_PART / 2, |seq, hash, line| {
        let must_slim = line.len() >= MAX_PART || !shares_arguments && arguments.find(line).is_some();
        let line = if must_slim { Cow::Owned(slimmed(line).unwrap_or_default()) } else { line.into() };
        if lines.len() + line.len() >= MAX_PART {
            return Break(());
        }
        lines.extend_from_slice(&line);
        lines.push(b'\n');
        last.seq = seq;
        String::from_utf8_lossy(hash).as_ref().clone_into(&mut last.hash);
        Continue(())
    })?;
    Ok((lines, last))
}

/// It keeps its hash, which is that of the whole record on its host.
fn slimmed(line: &[u8]) -> Option<Vec<u8>> {
    let mut record: Record = serde_json::from_slice(line).ok()?;
    record.event.arguments = None;
    if line.len() >= MAX_PART {
        (record.event.changes, record.event.parts) = (Vec::new(), Vec::new());
        record.event.reason.get_or_insert_with(|| "too large to send whole: read it on its host".into());
    }
    serde_json::to_vec(&record).ok().filter(|line| line.len() < MAX_PART)
}
