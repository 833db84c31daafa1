//! Sends a turn's slots and messages once they have their verdicts, and keeps count of what was removed.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::layout::{Context, Held, Layout};
use super::whole::Outcome;
use crate::model::call::{self, Node};
use crate::model::framing::Message;
use crate::model::{Debts, Owed, Result, check_open};

#[derive(Default)]
pub struct Sender {
    pub context: Context,
    kept: usize,
    removed: usize,
    /// Indexes that were removed with nothing in their place.
    gaps: Vec<u64>,
    refused_ids: HashSet<String>,
    /// Refusals to owe, once the turn's id is known, and whether the turn itself waits for each.
    refusals: Vec<(String, Value, bool)>,
    stand_ins: Vec<Owed>,
}

impl Sender {
    pub fn has_removed(&self) -> bool {
        self.removed > 0
    }

    /// The client has all that came so far, whatever was done to the copy.
    pub fn hand_over(&mut self) {
        self.kept += std::mem::take(&mut self.removed);
        self.gaps.clear();
    }

    /// Sends the rest of a call that the client had begun.
    pub fn finish_call(&mut self, unsent: Vec<Message>, out: &mut Vec<Message>) {
        self.kept += 1;
        out.extend(unsent);
    }

    pub fn send_call<L: Layout>(&mut self, layout: &L, held: Held, item: Node, out: &mut Vec<Message>) -> Result<()> {
        let first = out.len();
        self.kept += 1;
        layout.send_call(held, item, out)?;
        out[first..].iter_mut().try_for_each(|message| self.renumber::<L>(message))
    }

    pub fn remove_call<L: Layout>(
        &mut self,
        layout: &L,
        (mut held, mut item): (Held, Node),
        (reason, notice): (&str, bool),
        out: &mut Vec<Message>,
    ) -> Result<()> {
        if !notice || L::COUNTS_CALLS_APART {
            check_open(self.gaps.len())?;
            self.gaps.extend(held.index.filter(|index| !self.gaps.contains(index)));
        }
        if notice {
            if L::COUNTS_CALLS_APART {
                held.index = Some(self.context.texts);
                self.context.texts += 1;
            }
            for mut message in layout.notice_events(&mut held, &mut item, reason)? {
                self.renumber_other::<L>(&mut message)?;
                out.push(message);
            }
        }
        let is_awaited = layout.awaits_output(&mut item)?;
        self.note_removed(layout, &mut item, reason, is_awaited)
    }

    pub fn pass<L: Layout>(
        &mut self,
        layout: &L,
        mut message: Message,
        outcome: Outcome,
        out: &mut Vec<Message>,
    ) -> Result<()> {
        self.kept += outcome.tally.kept;
        self.gaps.extend(0..outcome.preloaded_gone as u64);
        check_open(self.gaps.len())?;
        for (mut item, reason) in outcome.tally.removed {
            self.note_removed(layout, &mut item, &reason, false)?;
        }
        let (paths, with_calls, without) = L::FINISH;
        for path in paths.iter().filter(|_| self.removed > 0 && self.kept == 0) {
            message.edited |= call::replace(&mut message.body, path, &[with_calls], without)?;
        }
        self.renumber_other::<L>(&mut message)?;
        out.extend(Some(message).filter(|_| !outcome.gone));
        Ok(())
    }

    pub fn take_debts(&mut self, debts: &mut Debts) {
        debts.stand_ins.append(&mut self.stand_ins);
        let Context { id, conversation, .. } = &self.context;
        if id.is_none() && conversation.is_none() {
            return;
        }
        for (call_id, output, is_awaited) in self.refusals.drain(..) {
            let owe = |id: &String, once| Owed {
                continuation: id.clone(),
                once,
                call_id: call_id.clone(),
                output: output.clone(),
            };
            debts.owed.extend(id.iter().map(|id| owe(id, false)).chain(conversation.iter().map(|id| owe(id, true))));
            debts.awaited.extend(id.iter().filter(|_| is_awaited).map(|id| owe(id, true)));
        }
    }

    fn note_removed<L: Layout>(&mut self, layout: &L, item: &mut Node, reason: &str, is_awaited: bool) -> Result<()> {
        self.removed += 1;
        if let Some((call_id, output)) = layout.refusal(item, reason)?
            && self.refused_ids.insert(call_id.clone())
        {
            check_open(self.refused_ids.len())?;
            if let (Some(continuation), Ok(call)) = (layout.notice_id(item)?, item.to_value()) {
                let (call_id, output) = (call_id.clone(), json!([call, output]));
                self.stand_ins.push(Owed { continuation, once: false, call_id, output });
            }
            self.refusals.push((call_id, output, is_awaited));
        }
        Ok(())
    }

    fn renumber_other<L: Layout>(&self, message: &mut Message) -> Result<()> {
        if L::COUNTS_CALLS_APART { Ok(()) } else { self.renumber::<L>(message) }
    }

    fn renumber<L: Layout>(&self, message: &mut Message) -> Result<()> {
        if !self.gaps.is_empty()
            && let Some(index) = call::number(&mut message.body, L::INDEX)?.and_then(|index| u64::try_from(index).ok())
            && let below @ 1.. = self.gaps.iter().filter(|&&gap| gap < index).count()
        {
            message.edit().set(L::INDEX, json!(index.saturating_sub(below as u64)))?;
        }
        Ok(())
    }
}
