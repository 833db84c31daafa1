//! Each org's recent changes to its rules. They stay on disk; only their numbers and sizes are in memory.

use super::{
    Error,
    kinds::{OrgRecords, check_known, is_rule},
    records::ORG,
    store::{Batch, Store, Stored, parse_exactly},
};
use anyhow::Context;
use serde_json::value::RawValue;
use std::collections::{HashMap, VecDeque};
use toolgate_api::{Difference, Revision};

pub(super) const PREFIX: &str = "history/";
// For each org. The last two revisions are kept at any size, so that the last change can be taken back.
const MAX_REVISIONS: usize = 100;
const MAX_BYTES: usize = 16 << 20;

/// An org's revisions and their stored sizes, oldest first.
pub(super) type Kept = VecDeque<(u64, usize)>;

#[derive(Default)]
pub(super) struct History(HashMap<String, Kept>);

impl History {
    pub fn load(&mut self, key: &str, value: &Stored) -> anyhow::Result<()> {
        let (org, revision) = key.strip_prefix(PREFIX).and_then(|key| key.split_once('/')).context("a bad key")?;
        check(value.json()?)?;
        self.0.entry(org.into()).or_default().push_back((revision.parse()?, value.0.len()));
        Ok(())
    }

    /// Adds to `batch` what a change means for the org's history. Pass the result to `keep` once that is committed.
    pub fn stage(&self, org: &str, mut revision: Revision, batch: &mut Batch) -> serde_json::Result<Kept> {
        let mut kept = self.0.get(org).cloned().unwrap_or_default();
        if revision.changes.iter().any(|change| change.kind == ORG.key && change.after.is_none()) {
            kept.drain(..).for_each(|(number, _)| batch.remove(key(org, number)));
            return Ok(kept);
        }

        revision.changes.retain(|change| is_rule(&change.kind));
        // A new org starts with an empty revision, so that its first change can be taken back too.
        if !revision.changes.is_empty() || kept.is_empty() {
            kept.push_back((revision.revision, batch.put(key(org, revision.revision), &revision)?));
        }
        let is_over = |kept: &Kept| kept.len() > MAX_REVISIONS || kept.iter().map(|k| k.1).sum::<usize>() > MAX_BYTES;
        while kept.len() > 2
            && is_over(&kept)
            && let Some((oldest, _)) = kept.pop_front()
        {
            batch.remove(key(org, oldest));
        }
        Ok(kept)
    }

    pub fn keep(&mut self, org: &str, kept: Kept) {
        if kept.is_empty() {
            self.0.remove(org);
        } else {
            self.0.insert(org.into(), kept);
        }
    }
}

/// Checks that this version knows all of a revision. One change at a time, since a revision may hold many megabytes.
fn check(revision: &str) -> anyhow::Result<()> {
    let mut fields: HashMap<String, &RawValue> = serde_json::from_str(revision)?;
    let changes = fields.insert("changes".into(), serde_json::from_str("[]")?).context("it lists no changes")?;
    parse_exactly::<Revision>(&serde_json::to_value(fields)?)?;
    for change in serde_json::from_str::<Vec<&RawValue>>(changes.get())? {
        let Difference { kind, before, after, .. } = parse_exactly(&serde_json::to_value(change)?)?;
        before.iter().chain(&after).try_for_each(|rule| check_known(&kind, rule))?;
    }
    Ok(())
}

fn key(org: &str, revision: u64) -> String {
    format!("{PREFIX}{org}/{revision:020}")
}

/// Newest first.
pub(super) fn read(store: &mut Store, org: &str) -> Result<Vec<Revision>, Error> {
    let mut revisions = Vec::new();
    let read = store.scan(&format!("{PREFIX}{org}/"), |_, value| {
        revisions.push(serde_json::from_str(value.json()?)?);
        Ok(())
    });
    read.map_err(Error::unavailable)?;
    revisions.reverse();
    Ok(revisions)
}

/// Makes the org's rules what they were at revision `target`, by undoing every later change.
pub(super) fn rewind(store: &mut Store, org: &str, records: &mut OrgRecords, target: u64) -> Result<(), Error> {
    let revisions = read(store, org)?;
    if target > store.revision() || revisions.last().is_none_or(|oldest| target < oldest.revision) {
        let text = format!("revision {target} is not in the history of {org:?}. `toolgatectl history` lists it");
        return Err(Error::NotFound(text));
    }
    let later = revisions.iter().take_while(|revision| revision.revision > target);
    records.undo(&later.flat_map(|revision| &revision.changes).collect::<Vec<_>>())
}
