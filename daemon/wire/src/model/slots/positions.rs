//! Anthropic's SDKs ignore the index in a block's start, and read every other index as a place in their list. Other
//! clients go by the start's index. From the first call on, each index is made the block's place, so that they agree.

use std::collections::VecDeque;

use serde_json::json;

use super::layout::{Event, Layout, Role};
use crate::model::call::{self, Node};
use crate::model::framing::Message;
use crate::model::{MAX_OPEN, Result, unreadable};

#[derive(Default)]
pub struct Positions {
    /// The latest blocks.
    blocks: VecDeque<Block>,
    count: u64,
    has_begun: bool,
    has_calls: bool,
    /// Some block's start did not name its place.
    skewed: bool,
}

#[derive(Clone, Copy)]
struct Block {
    place: u64,
    number: Option<i64>,
    kind: Kind,
    stopped: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Call,
    Hosted,
    Other,
}

impl Positions {
    pub fn change_nothing(&self) -> bool {
        !(self.skewed && self.has_calls)
    }

    /// `wants` tells whether the call in a place can take more arguments.
    pub fn place<L: Layout>(
        &mut self,
        event: &mut Event,
        message: &mut Message,
        wants: impl Fn(u64) -> bool,
    ) -> Result<()> {
        if event.role == Role::Begin && self.has_calls {
            return unreadable("a message starts after its calls");
        }
        // Node's SDK skips what comes before the first start, and Python's skips a second.
        if event.role == Role::Begin && !self.has_begun {
            *self = Self { has_begun: true, ..Self::default() };
            for block in
                L::PRELOADED.map_or(Ok(None), |path| call::list(&mut message.body, path))?.into_iter().flatten()
            {
                self.add(i64::try_from(self.count).ok(), Some(block))?;
            }
        }
        let number = match event.role {
            Role::Begin | Role::Finish | Role::End => return Ok(()),
            Role::Other if message.body.at(&["delta"])?.is_none() => return Ok(()),
            _ => call::number(&mut message.body, L::INDEX)
                .or_else(|error| if event.role == Role::Other { Ok(None) } else { Err(error) })?,
        };
        let place = match event.role {
            Role::Start => Some(self.add(number, message.body.at(L::ITEM)?)?),
            role => self.find(role, number, wants)?,
        };
        let Some(place) = place else { return Ok(()) };
        if event.role == Role::Stop
            && let Some(block) = self.blocks.iter_mut().rfind(|block| block.place == place)
        {
            block.stopped = true;
        }
        event.index = Some(place);
        let matters = self.skewed || event.role != Role::Other;
        if self.has_calls && matters && number != i64::try_from(place).ok() {
            message.edit().set(L::INDEX, json!(place))?;
        }
        Ok(())
    }

    fn add(&mut self, number: Option<i64>, block: Option<&mut Node>) -> Result<u64> {
        let kind = match block.map_or(Ok(None), |block| block.string_at(&["type"]))?.as_deref() {
            Some("tool_use") => Kind::Call,
            Some(kind) if kind.ends_with("tool_use") => Kind::Hosted,
            _ => Kind::Other,
        };
        if self.blocks.len() == MAX_OPEN {
            self.blocks.pop_front();
        }
        let place = self.count;
        self.blocks.push_back(Block { place, number, kind, stopped: false });
        self.count += 1;
        self.has_calls |= kind == Kind::Call;
        self.skewed |= number != i64::try_from(place).ok();
        Ok(place)
    }

    fn find(&self, role: Role, number: Option<i64>, wants: impl Fn(u64) -> bool) -> Result<Option<u64>> {
        let place = number.and_then(|number| u64::try_from(number).ok().or(self.count.checked_add_signed(number)));
        let by_place = self.blocks.iter().rfind(|block| Some(block.place) == place);
        let by_number = self.blocks.iter().rfind(|block| number.is_none() || block.number == number);
        let is_piece = role == Role::SharedFragment;
        let fits = |block: &&Block| match role {
            Role::Stop => true,
            _ if is_piece => block.kind != Kind::Other,
            _ => block.kind == Kind::Other,
        };
        let (placed, numbered) = match (by_place.filter(fits), by_number.filter(fits)) {
            (Some(placed), Some(numbered)) if placed.place != numbered.place => (placed, numbered),
            (placed, numbered) => return Ok(placed.or(numbered).or(by_place).or(by_number).map(|block| block.place)),
        };
        let is_running = placed.kind != Kind::Other && !placed.stopped;
        let is_reused = placed.number == numbered.number;
        let block = match (placed.kind, numbered.kind) {
            _ if !is_piece => {
                if is_running && is_reused {
                    placed
                } else {
                    numbered
                }
            }
            (Kind::Call, Kind::Call) if !wants(placed.place) || (placed.stopped && !numbered.stopped) => numbered,
            (Kind::Call, Kind::Call) if !wants(numbered.place) || is_reused => placed,
            (Kind::Hosted, _) if is_running && is_reused => placed,
            (Kind::Call, _) => return unreadable("clients would not agree on which call a piece belongs to"),
            _ => numbered,
        };
        Ok(Some(block.place))
    }
}
