//! Gets a verdict for each call in a message, and applies it.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use serde_json::Value;

use super::call::{Found, Node};
use super::{FilterError, MAX_OPEN, ModelCall, Result, check_open, unreadable};
use crate::Verdict;

#[derive(Clone)]
enum Ruling {
    Keep,
    Edit(Value),
    Remove(String),
}

/// Lets a dialect be written as if verdicts came at once. Its rewrite runs twice: first with every call kept, which
/// changes nothing and lists the calls, and again when the daemon has answered for each.
pub struct Judge {
    pub notice: bool,
    /// The client gets the messages under review as they came, or not at all.
    pub unchangeable: bool,
    unasked: VecDeque<Found>,
    rulings: VecDeque<Ruling>,
    /// For an API that repeats a call in several events: recent rulings, by a keyed hash of the whole call.
    memory: Option<VecDeque<(u64, Ruling)>>,
    hasher: RandomState,
}

impl Judge {
    pub fn new(notice: bool, repeats: bool) -> Self {
        let (unasked, rulings) = Default::default();
        Self {
            notice,
            unchangeable: false,
            unasked,
            rulings,
            memory: repeats.then(VecDeque::new),
            hasher: RandomState::new(),
        }
    }

    /// Runs `rewrite`. `None` means that verdicts are needed first: call again with the same message.
    pub fn review<T>(&mut self, rewrite: impl FnOnce(&mut Review) -> Result<T>) -> Result<Option<T>> {
        let listing = self.rulings.is_empty();
        let result = rewrite(&mut Review { judge: self, listing, changed: false })?;
        Ok(self.unasked.is_empty().then_some(result))
    }

    /// Whether a review is waiting to run again.
    pub fn is_busy(&self) -> bool {
        !self.unasked.is_empty() || !self.rulings.is_empty()
    }

    /// The next call that needs a verdict.
    pub fn question(&mut self) -> Option<ModelCall> {
        loop {
            let found = self.unasked.front()?;
            let known = self.key(found).and_then(|key| self.memory.iter().flatten().rfind(|entry| entry.0 == key));
            let Some((_, ruling)) = known else { return Some(found.call.clone()) };
            self.rulings.push_back(ruling.clone());
            self.unasked.pop_front();
        }
    }

    pub fn resolve(&mut self, verdict: Verdict) {
        let Some(found) = self.unasked.pop_front() else { return };
        let ruling = match (verdict, found.flaw) {
            (Verdict::Refuse(refusal), _) => Ruling::Remove(refusal.message),
            (_, Some(flaw)) => Ruling::Remove(format!("Toolgate removed a call to {:?}: {flaw}.", found.call.name)),
            (Verdict::Edit(arguments), None) => Ruling::Edit(arguments),
            (Verdict::Allow, None) => Ruling::Keep,
        };
        if let (Some(key), Some(memory)) = (self.key(&found), &mut self.memory) {
            if memory.len() == MAX_OPEN {
                memory.pop_front();
            }
            memory.push_back((key, ruling.clone()));
        }
        self.rulings.push_back(ruling);
    }

    fn key(&self, found: &Found) -> Option<u64> {
        (self.memory.is_some() && found.call.id.is_some()).then(|| self.hasher.hash_one((&found.call, found.flaw)))
    }
}

/// One pass over a message.
pub struct Review<'a> {
    judge: &'a mut Judge,
    listing: bool,
    /// Whether a call was edited or removed.
    pub changed: bool,
}

/// What became of a list's calls.
#[derive(Default)]
pub struct Tally {
    pub kept: usize,
    /// Each removed item, and why.
    pub removed: Vec<(Node, String)>,
}

impl Tally {
    pub fn left_none(&self) -> bool {
        self.kept == 0 && !self.removed.is_empty()
    }
}

impl Review<'_> {
    /// Applies the verdict on the call in `item`. Returns the reason if the item has to go.
    pub fn rule(&mut self, item: &mut Node, found: Found) -> Result<Option<String>> {
        if self.listing {
            check_open(self.judge.unasked.len())?;
            self.judge.unasked.push_back(found);
            return Ok(None);
        }
        let Some(ruling) = self.judge.rulings.pop_front() else { return unreadable("a call has no verdict") };
        self.changed |= !matches!(ruling, Ruling::Keep);
        match ruling {
            Ruling::Keep => Ok(None),
            Ruling::Remove(reason) if found.begun || self.judge.unchangeable => Err(FilterError::TooLate(reason)),
            Ruling::Edit(_) if found.begun || self.judge.unchangeable => {
                Err(FilterError::TooLate("An admin changed its arguments.".into()))
            }
            Ruling::Edit(arguments) => found.edit(item, arguments).map(|()| None),
            Ruling::Remove(reason) => Ok(Some(reason)),
        }
    }

    /// Rules on each call in a list. `stand_in` may give an item to take a removed one's place.
    pub fn sift(
        &mut self,
        items: &mut Vec<Node>,
        tally: &mut Tally,
        mut find: impl FnMut(&mut Node) -> Result<Option<Found>>,
        mut stand_in: impl FnMut(&mut Node, &str) -> Result<Option<Value>>,
    ) -> Result<()> {
        for mut item in std::mem::take(items) {
            if let Some(found) = find(&mut item)? {
                if let Some(reason) = self.rule(&mut item, found)? {
                    if self.notice() {
                        items.extend(stand_in(&mut item, &reason)?.map(Node::from));
                    }
                    tally.removed.push((item, reason));
                    continue;
                }
                tally.kept += 1;
            }
            items.push(item);
        }
        Ok(())
    }

    /// Whether the client is told of removed calls.
    pub fn notice(&self) -> bool {
        self.judge.notice
    }

    /// What to tell the client of these removed calls.
    pub fn notices(&self, tally: &Tally) -> Vec<String> {
        tally.removed.iter().filter(|_| self.notice()).map(|(_, reason)| reason.clone()).collect()
    }
}
