//! One turn of a slotted stream: where each event goes, and when a call is whole.

use std::collections::VecDeque;

use serde_json::json;

use super::layout::{Context, Event, Ids, Layout, Role};
use super::positions::Positions;
use super::queue::{Entry, Queue, Slot};
use super::sender::Sender;
use super::whole::rewrite;
use crate::model::call::{self, CUT_SHORT, Found, NOT_JSON, Node};
use crate::model::framing::Message;
use crate::model::judge::{Judge, Review};
use crate::model::{Debts, FilterError, LATE_PIECE, Result, unreadable};

/// How many of the latest starts are remembered.
const MAX_STARTS: usize = 256;
const NO_START: &str = "pieces of a call came without its start";

#[derive(Default)]
pub struct Turn {
    /// The server of a WebSocket may wait for a call's output, so a call that has stopped does not wait for more.
    socket: bool,
    /// Messages that need not wait for the queue.
    ready: VecDeque<Message>,
    queue: Queue,
    held: usize,
    positions: Positions,
    starts: VecDeque<Start>,
    /// The model has said why it stopped.
    finished: bool,
    /// It stopped of its own accord.
    complete: bool,
    ended: bool,
    sender: Sender,
}

struct Start {
    index: Option<u64>,
    ids: Ids,
    is_call: bool,
    /// Another event opened the slot.
    implied: bool,
}

impl Turn {
    pub fn new(socket: bool) -> Self {
        Self { socket, ..Self::default() }
    }

    pub fn held(&self) -> usize {
        self.held
    }

    pub fn context(&self) -> &Context {
        &self.sender.context
    }

    pub fn holds(&self, event: &Event) -> bool {
        self.queue.calls().any(|slot| slot.ids.meet(event.ids))
    }

    pub fn is_idle(&self) -> bool {
        self.held == 0 && !self.sender.has_removed() && self.positions.change_nothing()
    }

    pub fn is_over(&self) -> bool {
        self.ended && self.held == 0
    }

    pub fn take_debts(&mut self, debts: &mut Debts) {
        self.sender.take_debts(debts);
    }

    pub fn accept<L: Layout>(&mut self, layout: &L, mut event: Event, mut message: Message) -> Result<()> {
        self.sender.context.holding = !self.queue.0.is_empty();
        layout.observe(&mut self.sender.context, event.role, &mut message)?;
        if L::BY_POSITION {
            let wants = |slot: &Slot| slot.open && !slot.held.arguments.is_closed();
            let wants = |place| self.queue.calls().any(|slot| slot.held.index == Some(place) && wants(slot));
            self.positions.place::<L>(&mut event, &mut message, wants)?;
        }
        let item = match event.role {
            Role::Start | Role::Stop | Role::Repeat => layout.holds_call(&mut message.body)?,
            _ => None,
        };
        self.ended &= event.role != Role::Begin;
        if event.role == Role::Start {
            // A client would add it as one more call, with no arguments.
            let is_late = L::RESTATES && item == Some(true) && (self.ended || self.was_whole(&event));
            self.note_start(&event, item == Some(true));
            if is_late {
                return Ok(());
            }
        }
        let is_piece = matches!(event.role, Role::Fragment | Role::SharedFragment | Role::Summary);
        let started_as_call = is_piece.then(|| self.start_of(&event)).flatten();
        if event.role == Role::SharedFragment && started_as_call == Some(false) {
            return self.pass_on(&event, message);
        }
        let at = match self.queue.find(&event, item) {
            Some(at) => at,
            // The event that has the call whole is the one that counts.
            None if is_piece && L::RESTATES && (started_as_call == Some(true) || event.role != Role::Fragment) => {
                return Ok(());
            }
            None if is_piece && started_as_call == Some(true) && event.text.is_blank() => return Ok(()),
            None if is_piece && started_as_call == Some(true) => return unreadable(LATE_PIECE),
            None if is_piece && event.text.is_blank() => return Ok(()),
            None if is_piece && L::BY_POSITION => return unreadable(NO_START),
            None if is_piece || (item == Some(true) && event.role == Role::Start) => self.queue.open(&event)?,
            None if event.role == Role::NamedFragment && self.was_whole(&event) => return unreadable(LATE_PIECE),
            None if event.role == Role::NamedFragment || (item == Some(true) && event.role == Role::Stop) => {
                self.note_start(&event, true);
                self.queue.open(&event)?
            }
            None => {
                self.note_ending(layout, &event, &mut message)?;
                return self.pass_on(&event, message);
            }
        };
        let Some(slot) = self.queue.slot(at) else { return Ok(()) };
        self.held += slot.hold(&event, message)?;
        slot.open = !(slot.held.stop.is_some() && (self.socket || layout.is_final(&mut slot.held)?));
        Ok(())
    }

    fn note_start(&mut self, event: &Event, is_call: bool) {
        self.starts.drain(..usize::from(self.starts.len() == MAX_STARTS));
        self.starts.push_back(Start {
            index: event.index,
            ids: event.ids,
            is_call,
            implied: event.role != Role::Start,
        });
    }

    /// Whether this event's call has come already, without a start.
    fn was_whole(&self, event: &Event) -> bool {
        self.starts.iter().any(|start| start.implied && start.index == event.index && start.ids.meet(event.ids))
    }

    /// Whether the slot that a piece belongs to began as a call, if it began.
    fn start_of(&self, event: &Event) -> Option<bool> {
        let by_id = self.starts.iter().rfind(|start| start.ids.meet(event.ids));
        by_id.or_else(|| self.starts.iter().rfind(|start| start.index == event.index)).map(|start| start.is_call)
    }

    fn pass_on(&mut self, event: &Event, mut message: Message) -> Result<()> {
        self.held += message.size();
        // The vendor's own error says more than that the stream was cut.
        if self.queue.is_before(event) && !(event.role == Role::Other && is_error(&mut message)?) {
            self.queue.put_behind(message);
        } else {
            self.ready.push_back(message);
        }
        Ok(())
    }

    fn note_ending<L: Layout>(&mut self, layout: &L, event: &Event, message: &mut Message) -> Result<()> {
        if !matches!(event.role, Role::Finish | Role::End) {
            return Ok(());
        }
        self.complete |= !self.finished && layout.is_complete(message)?;
        (self.finished, self.ended) = (true, self.ended || event.role == Role::End);
        let mut listed = Vec::new();
        if self.ended && self.queue.open_calls().next().is_some() {
            for path in L::LISTS {
                for item in call::list(&mut message.body, path)?.into_iter().flatten() {
                    listed.extend(layout.call(item)?.map(|found| (found.call.id, item.clone())));
                }
            }
        }
        for slot in self.queue.open_calls() {
            slot.open = !self.ended && !slot.held.arguments.is_closed();
            if listed.is_empty() {
                continue;
            }
            // The last event may have what the call's own events lacked.
            let own = layout.call(&mut layout.assemble(&mut slot.held)?)?.map(|found| found.call);
            let id = own.filter(|own| own.arguments == "" || own.arguments == json!({})).and_then(|own| own.id);
            slot.item = listed.iter().find(|listed| id.is_some() && listed.0 == id).map(|listed| listed.1.clone());
        }
        if !listed.is_empty() {
            let is_stray = |slot: &Slot| slot.held.start.is_none() && slot.held.stop.is_none();
            self.held -= self.queue.calls().filter(|slot| is_stray(slot)).map(|slot| slot.size).sum::<usize>();
            self.queue.0.retain(|entry| !matches!(entry, Entry::Call(slot) if is_stray(slot)));
        }
        Ok(())
    }

    /// The stream has ended.
    pub fn close<L: Layout>(&mut self, layout: &L) -> Result<()> {
        for slot in self.queue.open_calls() {
            let has_ended = self.finished || slot.held.stop.is_some() || slot.held.arguments.is_closed();
            // Where a stop has the call, its start may have only an outline.
            if !has_ended
                && (L::RESTATES
                    || !layout.call(&mut layout.assemble(&mut slot.held)?)?.is_some_and(|found| has_members(&found)))
            {
                return Err(FilterError::Cut);
            }
            slot.open = false;
        }
        Ok(())
    }

    pub fn hand_over(&mut self) {
        self.queue.0.retain_mut(|entry| {
            let Entry::Call(slot) = entry else { return false };
            slot.unsent = Some(Vec::new());
            true
        });
        self.held = self.queue.calls().map(|slot| slot.size).sum();
        self.sender.hand_over();
    }

    pub fn release<L: Layout>(&mut self, layout: &L, judge: &mut Judge, out: &mut Vec<Message>) -> Result<()> {
        loop {
            while let Some(message) = self.ready.front_mut() {
                let Some(outcome) = judge.review(|review| rewrite(layout, review, message))? else { return Ok(()) };
                if let Some(message) = self.ready.pop_front() {
                    self.held -= message.size();
                    self.sender.pass(layout, message, outcome, out)?;
                }
            }
            let slot = match self.queue.0.front_mut() {
                None => return Ok(()),
                Some(Entry::Call(slot)) if slot.open => return Ok(()),
                Some(Entry::Call(slot)) => slot,
                Some(Entry::Others(messages)) => {
                    self.ready = std::mem::take(messages);
                    self.queue.0.pop_front();
                    continue;
                }
            };
            if slot.held.start.is_none() && (slot.held.stop.is_none() || !L::RESTATES) {
                return unreadable(NO_START);
            }
            let mut item = slot.item.take().map_or_else(|| layout.assemble(&mut slot.held), Ok)?;
            let rule =
                |review: &mut Review| Ok((rule_on(layout, review, slot, &mut item, self.complete)?, review.notice()));
            let Some((reason, notice)) = judge.review(rule)? else {
                slot.item = Some(item);
                return Ok(());
            };
            let Slot { held, unsent, size, .. } = std::mem::take(&mut **slot);
            self.queue.0.pop_front();
            self.held -= size;
            match (reason, unsent) {
                (Some(reason), _) => self.sender.remove_call(layout, (held, item), (&reason, notice), out)?,
                (None, Some(unsent)) => self.sender.finish_call(unsent, out),
                (None, None) => self.sender.send_call(layout, held, item, out)?,
            }
        }
    }
}

fn has_members(found: &Found) -> bool {
    found.call.arguments.as_object().is_some_and(|arguments| !arguments.is_empty())
}

fn is_error(message: &mut Message) -> Result<bool> {
    Ok(message.body.at(&["error"])?.is_some()
        || message.body.string_at(&["type"])?.is_some_and(|kind| kind.ends_with("error")))
}

fn rule_on<L: Layout>(
    layout: &L,
    review: &mut Review,
    slot: &Slot,
    item: &mut Node,
    complete: bool,
) -> Result<Option<String>> {
    let Some(mut found) = layout.call(item)? else { return Ok(None) };
    let pieces = &slot.held.arguments;
    // A slot that never stopped counts only if the turn's end or its arguments show that nothing is missing.
    let is_whole = slot.held.stop.is_some() || complete || pieces.is_closed();
    if !is_whole && !has_members(&found) {
        found.flaw = found.flaw.or(Some(CUT_SHORT));
    }
    if !L::RESTATES && !found.call.arguments.is_object() && !pieces.is_blank() && !pieces.is_json() {
        found.flaw = found.flaw.or(Some(NOT_JSON));
    }
    found.begun = slot.unsent.is_some();
    review.rule(item, found)
}
