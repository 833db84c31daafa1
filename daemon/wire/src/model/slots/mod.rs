//! The APIs that stream an answer as numbered slots, each with a start, some deltas and a stop.
//!
//! A call's slot is held until it stops and its arguments are closed, or else until the turn ends: clients take pieces
//! that come after the stop. Slots that start meanwhile wait behind it, because clients need them in order.
//! A notice takes a removed call's slot; without one, later slots are renumbered.

mod anthropic;
mod cohere;
mod converse;
mod interactions;
pub mod layout;
mod mistral;
mod positions;
mod queue;
mod responses;
mod sender;
mod turn;
mod vercel;
mod whole;

use std::collections::BTreeMap;

pub use self::anthropic::Anthropic;
pub use self::cohere::Cohere;
pub use self::converse::Converse;
pub use self::interactions::Interactions;
use self::layout::Layout;
pub use self::mistral::Mistral;
pub use self::responses::{NOTICE_ID, Responses};
use self::turn::Turn;
pub use self::vercel::Vercel;
use super::framing::Message;
use super::judge::Judge;
use super::{Debts, Dialect, Ending, Result, check_open};

pub struct Slots<L> {
    layout: L,
    /// A WebSocket carries one turn after another, and several at once in lanes. A body is one turn.
    socket: bool,
    turns: BTreeMap<String, Turn>,
    /// The lane of the message that was accepted last.
    lane: String,
    debts: Debts,
}

impl<L: Layout> Slots<L> {
    pub fn new(layout: L, socket: bool) -> Self {
        Self { layout, socket, turns: BTreeMap::new(), lane: String::new(), debts: Debts::default() }
    }
}

impl<L: Layout> Dialect for Slots<L> {
    fn accept(&mut self, mut message: Message) -> Result<()> {
        let event = self.layout.classify(&mut message)?;
        if self.socket {
            let holder = || self.turns.iter().find(|(_, turn)| turn.holds(&event)).map(|(lane, _)| lane.clone());
            self.lane = self.layout.lane(&mut message.body)?.or_else(holder).unwrap_or_default();
            if event.role == layout::Role::Begin && self.turns.get(&self.lane).is_some_and(|turn| turn.held() == 0) {
                self.turns.remove(&self.lane);
            }
            if self.turns.len() > MAX_RESTING {
                self.turns.retain(|_, turn| !turn.is_idle());
            }
            check_open(self.turns.len())?;
        }
        self.turns.entry(self.lane.clone()).or_insert_with(|| Turn::new(self.socket)).accept(
            &self.layout,
            event,
            message,
        )
    }

    fn release(&mut self, judge: &mut Judge, out: &mut Vec<Message>) -> Result<()> {
        let Some(turn) = self.turns.get_mut(&self.lane) else { return Ok(()) };
        turn.release(&self.layout, judge, out)?;
        turn.take_debts(&mut self.debts);
        if !self.socket {
            self.debts.awaited.clear();
        }
        if self.socket && turn.is_over() {
            self.turns.remove(&self.lane);
        }
        Ok(())
    }

    fn close(&mut self, _: Ending) -> Result<()> {
        self.turns.get_mut(&self.lane).map_or(Ok(()), |turn| turn.close(&self.layout))
    }

    fn hand_over(&mut self) {
        self.turns.values_mut().for_each(Turn::hand_over);
    }

    fn is_idle(&self) -> bool {
        self.turns.values().all(Turn::is_idle)
    }

    fn held(&self) -> usize {
        self.turns.values().map(Turn::held).sum()
    }

    fn keep_alive(&self) -> Option<Message> {
        let turn = self.turns.values().find(|turn| turn.held() > 0)?;
        self.layout.keep_alive(turn.context())
    }

    fn debts(&mut self) -> Option<&mut Debts> {
        Some(&mut self.debts)
    }
}

/// How many turns a WebSocket keeps before it forgets those that have no call: their ends pass unread.
const MAX_RESTING: usize = 64;
