//! Each org's recent changes to its rules. They stay on disk; only their numbers and sizes are in memory.

use super::Error;
use super::records::{HOST, ORG, PEER, POLICY, SERVER};
use super::store::{Batch, Store, Stored};
use anyhow::Context;
use serde::de::DeserializeOwned;
use std::collections::{BTreeMap, HashMap, VecDeque};
use toolgate_api::{Difference, Revision, RulesFile};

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
        self.0.entry(org.into()).or_default().push_back((revision.parse()?, value.size()));
        Ok(())
    }

    /// Adds to `batch` what a change means for the org's history. Pass the result to `keep` once that is committed.
    pub fn stage(&self, org: &str, mut revision: Revision, batch: &mut Batch) -> serde_json::Result<Kept> {
        let mut kept = self.0.get(org).cloned().unwrap_or_default();
        if revision.changes.iter().any(|change| change.kind == ORG.key && change.after.is_none()) {
            kept.drain(..).for_each(|(number, _)| batch.remove(key(org, number)));
            return Ok(kept);
        }

        revision.changes.retain(|change| [POLICY.key, HOST.key, SERVER.key, PEER.key].contains(&change.kind.as_str()));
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

fn key(org: &str, revision: u64) -> String {
    format!("{PREFIX}{org}/{revision:020}")
}

/// Newest first.
pub(super) fn read(store: &mut Store, org: &str) -> Result<Vec<Revision>, Error> {
    let mut revisions = Vec::new();
    let read = store.scan(&format!("{PREFIX}{org}/"), |_, value| value.parse().map(|parsed| revisions.push(parsed)));
    read.map_err(Error::unavailable)?;
    revisions.reverse();
    Ok(revisions)
}

/// The org's rules as they stood at revision `target`, found by undoing every later change to `rules`.
pub(super) fn rewind(store: &mut Store, org: &str, rules: RulesFile, target: u64) -> Result<RulesFile, Error> {
    let revisions = read(store, org)?;
    if target > store.revision() || revisions.last().is_none_or(|oldest| target < oldest.revision) {
        let text = format!("revision {target} is not in the history of {org:?}. `toolgatectl history` lists it");
        return Err(Error::NotFound(text));
    }
    let later = revisions.iter().take_while(|revision| revision.revision > target);
    let later: Vec<_> = later.flat_map(|revision| &revision.changes).collect();
    Ok(RulesFile {
        policies: undo(rules.policies, |rule| &rule.name, POLICY.key, &later)?,
        hosts: undo(rules.hosts, |rule| &rule.name, HOST.key, &later)?,
        servers: undo(rules.servers, |server| &server.name, SERVER.key, &later)?,
        peers: undo(rules.peers, |peer| &peer.name, PEER.key, &later)?,
        ..RulesFile::default()
    })
}

fn undo<T: DeserializeOwned>(
    entries: Vec<T>,
    name: fn(&T) -> &String,
    kind: &str,
    newest_first: &[&Difference],
) -> Result<Vec<T>, Error> {
    let mut entries: BTreeMap<_, _> = entries.into_iter().map(|entry| (name(&entry).clone(), entry)).collect();
    for change in newest_first.iter().filter(|change| change.kind == kind) {
        match &change.before {
            Some(before) => entries.insert(change.name.clone(), T::deserialize(before).map_err(Error::unavailable)?),
            None => entries.remove(&change.name),
        };
    }
    Ok(entries.into_values().collect())
}
