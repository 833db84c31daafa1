//! The calls that a turn holds, what waits behind them, and which of them an event belongs to.

use std::collections::VecDeque;

use super::layout::{Event, Held, Ids, Role};
use crate::model::call::Node;
use crate::model::framing::Message;
use crate::model::{Result, check_open};

/// How many events of a held call are kept besides its start and stop. Each repeats the call in some form.
const MAX_BETWEEN: usize = 8;

#[derive(Default)]
pub struct Queue(pub VecDeque<Entry>);

pub enum Entry {
    Call(Box<Slot>),
    Others(VecDeque<Message>),
}

#[derive(Default)]
pub struct Slot {
    pub held: Held,
    pub ids: Ids,
    /// More of the call may come.
    pub open: bool,
    /// The whole call, once that is known.
    pub item: Option<Node>,
    /// If the client has the first events: the later ones.
    pub unsent: Option<Vec<Message>>,
    pub size: usize,
}

impl Queue {
    pub fn calls(&self) -> impl DoubleEndedIterator<Item = &Slot> {
        self.0.iter().filter_map(|entry| if let Entry::Call(slot) = entry { Some(&**slot) } else { None })
    }

    pub fn open_calls(&mut self) -> impl DoubleEndedIterator<Item = &mut Slot> {
        let calls =
            self.0.iter_mut().filter_map(|entry| if let Entry::Call(slot) = entry { Some(&mut **slot) } else { None });
        calls.filter(|slot| slot.open)
    }

    /// The open call that an event is a part of. Servers omit, reuse and change indexes and ids. An id counts for more
    /// than an index; among equals, a stop ends the oldest call and anything else goes on with the newest.
    ///
    /// `item` says whether the event's item is a call, if it has one.
    pub fn find(&self, event: &Event, item: Option<bool>) -> Option<usize> {
        let fits = self.0.iter().enumerate().filter_map(|(at, entry)| match entry {
            Entry::Call(slot) if slot.open => Some((slot.fit(event, item)?, at)),
            _ => None,
        });
        let best = |fit: &(_, usize)| fit.0;
        if event.role == Role::Stop { fits.rev().max_by_key(best) } else { fits.max_by_key(best) }.map(|(_, at)| at)
    }

    pub fn slot(&mut self, at: usize) -> Option<&mut Slot> {
        if let Entry::Call(slot) = self.0.get_mut(at)? { Some(slot) } else { None }
    }

    pub fn open(&mut self, event: &Event) -> Result<usize> {
        check_open(self.calls().count())?;
        let held = Held { index: event.index, ..Held::default() };
        self.0.push_back(Entry::Call(Box::new(Slot { held, open: true, ..Slot::default() })));
        Ok(self.0.len() - 1)
    }

    /// Whether an event that is no part of a call has to wait for the calls before it.
    pub fn is_before(&self, event: &Event) -> bool {
        let Some(first) = self.calls().next() else { return false };
        matches!(event.role, Role::Start | Role::Finish | Role::End)
            || (event.index.is_some() && first.held.index.is_some() && event.index >= first.held.index)
            || self.0.iter().any(|entry| matches!(entry, Entry::Others(_)))
    }

    pub fn put_behind(&mut self, message: Message) {
        match self.0.back_mut() {
            Some(Entry::Others(messages)) => messages.push_back(message),
            _ => self.0.push_back(Entry::Others([message].into())),
        }
    }
}

impl Slot {
    fn fit(&self, event: &Event, item: Option<bool>) -> Option<(bool, bool)> {
        let Held { index, start, stop, arguments, .. } = &self.held;
        let (same_id, same_index) = (self.ids.meet(event.ids), index.is_some() && *index == event.index);
        let unnumbered = index.is_none() || event.index.is_none();
        let unopposed = same_id || same_index || (unnumbered && !self.ids.differ(event.ids));
        let fits = match event.role {
            Role::Begin | Role::Finish | Role::End | Role::Other => false,
            Role::Start if item != Some(true) || stop.is_some() => false,
            // The start comes after a piece, or comes twice.
            Role::Start if start.is_none() => unopposed,
            Role::Start => same_id && (same_index || unnumbered) && arguments.is_blank(),
            Role::Stop if stop.is_some() => false,
            Role::Stop | Role::Repeat if item == Some(false) => same_id,
            Role::Stop => unopposed,
            Role::Repeat => same_id || (unopposed && (same_index || item.is_some())),
            Role::NamedFragment => unopposed && !self.ids.differ(event.ids),
            Role::Fragment | Role::SharedFragment | Role::Summary => same_id || same_index || unnumbered,
        };
        fits.then_some((same_id, same_index))
    }

    /// Returns the bytes that this holds.
    pub fn hold(&mut self, event: &Event, message: Message) -> Result<usize> {
        let (held, mut size) = (&mut self.held, event.text.len());
        if let Some(unsent) = &mut self.unsent {
            size += message.size();
            unsent.push(message.clone());
        }
        let place = match event.role {
            Role::Start => Some(&mut held.start),
            Role::NamedFragment if held.start.is_none() => Some(&mut held.start),
            Role::Stop => Some(&mut held.stop),
            _ => None,
        };
        let is_first_piece = event.role == Role::Fragment && held.arguments.text().is_empty() && !event.text.is_empty();
        if let Some(place) = place {
            size += message.size();
            *place = Some(message);
        } else if (is_first_piece || matches!(event.role, Role::Summary | Role::Repeat))
            && held.between.len() < MAX_BETWEEN
        {
            size += message.size();
            held.between.push(message);
        }
        held.arguments.push(&event.text)?;
        if self.size == 0 || event.role == Role::Start {
            self.ids = event.ids;
            size += size_of::<Self>();
        }
        self.size += size;
        Ok(size)
    }
}
