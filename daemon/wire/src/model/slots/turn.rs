//! One turn of a slotted stream: what is held, what waits behind it, and what has been removed.

use std::collections::{HashSet, VecDeque};

use serde_json::{Value, json};

use super::layout::{Context, Event, Held, Layout, Role};
use crate::model::call::{self, CUT_SHORT, Node};
use crate::model::framing::Message;
use crate::model::judge::{Judge, Review, Tally};
use crate::model::{Owed, Result, check_open};

/// How many events of a held call are kept besides its start and stop. Each repeats the call in some form.
const MAX_BETWEEN: usize = 8;

#[derive(Default)]
pub struct Turn {
    /// Messages that need not wait for the queue.
    ready: VecDeque<Message>,
    queue: VecDeque<Slot>,
    held: usize,
    context: Context,
    /// No client has a slot at this index or above yet.
    next_index: u64,
    /// The open slots of the vendor's own tools, whose arguments may pass.
    hosted: Vec<Option<u64>>,
    has_calls: bool,
    ended: bool,
    kept: usize,
    removed: usize,
    /// Indexes that were removed with nothing in their place.
    gaps: Vec<u64>,
    refused_ids: HashSet<String>,
    /// Refusals to owe, once the turn's id is known.
    refusals: Vec<(String, Value)>,
}

struct Slot {
    index: Option<u64>,
    item: Option<String>,
    open: bool,
    content: Content,
}

enum Content {
    Call { held: Box<Held>, item: Option<Node> },
    Other(VecDeque<Message>),
}

impl Slot {
    fn takes(&self, event: &Event) -> bool {
        self.open
            && match (self.index, event.index) {
                (Some(index), Some(other)) => index == other,
                _ if event.item.is_some() && self.item.is_some() => event.item == self.item,
                (index, _) => index.is_none() && !matches!(event.role, Role::Other | Role::Begin | Role::End),
            }
    }
}

impl Turn {
    pub fn held(&self) -> usize {
        self.held
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn holds(&self, event: &Event) -> bool {
        event.item.is_some() && self.queue.iter().any(|slot| slot.item == event.item)
    }

    pub fn is_idle(&self) -> bool {
        self.held == 0 && self.removed == 0
    }

    pub fn is_over(&self) -> bool {
        self.ended && self.held == 0
    }

    pub fn accept<L: Layout>(&mut self, layout: &L, event: Event, mut message: Message) -> Result<()> {
        self.context.holding = !self.queue.is_empty();
        layout.observe(&mut self.context, event.role, &mut message)?;
        let is_call = match message.body.at(L::ITEM)? {
            Some(item) if matches!(event.role, Role::Start | Role::Stop) => layout.call(item)?.is_some(),
            _ => false,
        };
        self.count(&event, is_call);
        if let Some(path) = L::PRELOADED {
            self.next_index += call::list(&mut message.body, path)?.map_or(0, |items| items.len() as u64);
        }
        let is_fragment = matches!(event.role, Role::Fragment | Role::SharedFragment | Role::Summary);
        let is_hosted = event.role == Role::SharedFragment && self.hosted.contains(&event.index);
        let slot = self.queue.iter().rposition(|slot| event.role != Role::Start && slot.takes(&event));
        let in_call = slot.is_some_and(|slot| matches!(self.queue[slot].content, Content::Call { .. }));
        if is_fragment && !in_call && !is_hosted {
            // It is late or stray, and a client would add it to a call that was judged without it.
            return Ok(());
        }
        if event.role == Role::End {
            self.ended = true;
            self.queue.iter_mut().for_each(|slot| slot.open = false);
        }
        let is_later = self.queue.front().is_some_and(|front| {
            matches!(event.role, Role::Start | Role::End) || (event.index.is_some() && event.index > front.index)
        });
        let slot = match slot.filter(|_| event.role != Role::End) {
            Some(slot) => slot,
            None if is_call || is_later => self.open_slot(&event, is_call)?,
            None => {
                self.held += message.size();
                self.ready.push_back(message);
                return Ok(());
            }
        };
        self.held += hold(&mut self.queue[slot], event, message);
        Ok(())
    }

    /// Clients find a slot by its index or by its position. A hosted tool's arguments pass only while neither
    /// can lead to a call.
    fn count(&mut self, event: &Event, is_call: bool) {
        if is_call {
            self.has_calls = true;
            self.hosted.clear();
        } else if event.role == Role::Start && (!self.has_calls || event.index >= Some(self.next_index)) {
            if self.hosted.len() == MAX_HOSTED {
                self.hosted.remove(0);
            }
            self.hosted.push(event.index);
        }
        if event.role == Role::Start {
            self.next_index = self.next_index.max(event.index.unwrap_or(0)) + 1;
        }
    }

    fn open_slot(&mut self, event: &Event, is_call: bool) -> Result<usize> {
        check_open(self.queue.len())?;
        if event.role == Role::Start {
            self.queue.iter_mut().filter(|slot| slot.takes(event)).for_each(|slot| slot.open = false);
        }
        let content = match is_call {
            true => Content::Call { held: Box::new(Held { index: event.index, ..Held::default() }), item: None },
            false => Content::Other(VecDeque::new()),
        };
        self.queue.push_back(Slot {
            index: event.index,
            item: event.item.clone(),
            open: event.role != Role::End,
            content,
        });
        Ok(self.queue.len() - 1)
    }

    pub fn release<L: Layout>(&mut self, layout: &L, judge: &mut Judge, out: &mut Vec<Message>) -> Result<()> {
        loop {
            while let Some(message) = self.ready.front_mut() {
                let Some(outcome) = judge.review(|review| rewrite(layout, review, message))? else { return Ok(()) };
                if let Some(message) = self.ready.pop_front() {
                    self.held -= message.size();
                    self.pass(layout, message, outcome, out)?;
                }
            }
            let Some(slot) = self.queue.front_mut() else {
                self.held = 0;
                return Ok(());
            };
            let (held, item) = match &mut slot.content {
                Content::Other(messages) => {
                    self.ready = std::mem::take(messages);
                    self.queue.pop_front();
                    continue;
                }
                Content::Call { .. } if slot.open => return Ok(()),
                Content::Call { held, item: Some(item) } => (held, item),
                Content::Call { held, item } => {
                    let whole = layout.assemble(held)?;
                    (held, item.insert(whole))
                }
            };
            let rule = |review: &mut Review| Ok((rule_on_slot(layout, review, held, item)?, review.notice()));
            let Some((reason, notice)) = judge.review(rule)? else { return Ok(()) };
            let (held, item) = (std::mem::take(&mut **held), std::mem::replace(item, Value::Null.into()));
            self.queue.pop_front();
            self.held -= size(&held);
            self.send_slot(layout, held, item, reason.map(|reason| (reason, notice)), out)?;
        }
    }

    fn send_slot<L: Layout>(
        &mut self,
        layout: &L,
        mut held: Held,
        mut item: Node,
        refusal: Option<(String, bool)>,
        out: &mut Vec<Message>,
    ) -> Result<()> {
        let first = out.len();
        match &refusal {
            None => {
                self.kept += 1;
                layout.send_call(held, std::mem::replace(&mut item, Value::Null.into()), out)?;
            }
            Some((reason, true)) => out.extend(layout.notice_events(&mut held, &mut item, reason)?),
            Some((_, false)) => {
                check_open(self.gaps.len())?;
                self.gaps.extend(held.index.filter(|index| !self.gaps.contains(index)));
            }
        }
        if let Some((reason, _)) = refusal {
            self.note_removed(layout, &mut item, &reason)?;
        }
        out[first..].iter_mut().try_for_each(|message| self.renumber::<L>(message))
    }

    fn pass<L: Layout>(
        &mut self,
        layout: &L,
        mut message: Message,
        outcome: Outcome,
        out: &mut Vec<Message>,
    ) -> Result<()> {
        self.kept += outcome.tally.kept;
        self.has_calls |= outcome.tally.kept > 0;
        self.gaps.extend(0..outcome.preloaded_gone as u64);
        check_open(self.gaps.len())?;
        for (mut item, reason) in outcome.tally.removed {
            self.note_removed(layout, &mut item, &reason)?;
        }
        let (paths, with_calls, without) = L::FINISH;
        for path in paths.iter().filter(|_| self.removed > 0 && self.kept == 0) {
            message.edited |= call::replace(&mut message.body, path, &[with_calls], without)?;
        }
        self.renumber::<L>(&mut message)?;
        out.extend(Some(message).filter(|_| !outcome.gone));
        Ok(())
    }

    fn note_removed<L: Layout>(&mut self, layout: &L, item: &mut Node, reason: &str) -> Result<()> {
        self.removed += 1;
        if let Some((id, output)) = layout.refusal(item, reason)?
            && self.refused_ids.insert(id.clone())
        {
            check_open(self.refused_ids.len())?;
            self.refusals.push((id, output));
        }
        Ok(())
    }

    fn renumber<L: Layout>(&self, message: &mut Message) -> Result<()> {
        if !self.gaps.is_empty()
            && let Some(index) = call::index(&mut message.body, L::INDEX)?
            && let below @ 1.. = self.gaps.iter().filter(|&&gap| gap < index).count()
        {
            message.edit().set(L::INDEX, json!(index.saturating_sub(below as u64)))?;
        }
        Ok(())
    }

    pub fn take_owed(&mut self, owed: &mut Vec<Owed>) {
        let Some(id) = &self.context.id else { return };
        for (call_id, output) in self.refusals.drain(..) {
            let continuations = [(id, false)].into_iter().chain(self.context.conversation.iter().map(|id| (id, true)));
            owed.extend(continuations.map(|(id, once)| Owed {
                continuation: id.clone(),
                once,
                call_id: call_id.clone(),
                output: output.clone(),
            }));
        }
    }
}

/// How many of the latest slots that are no calls are remembered.
const MAX_HOSTED: usize = 64;

/// Adds a message to a slot. Returns the bytes that this holds.
fn hold(slot: &mut Slot, event: Event, message: Message) -> usize {
    slot.open &= event.role != Role::Stop;
    let held = match &mut slot.content {
        Content::Call { held, .. } => held,
        Content::Other(messages) => {
            let size = message.size();
            messages.push_back(message);
            return size;
        }
    };
    let before = size(held);
    match event.role {
        Role::Start => held.start = Some(message),
        Role::Stop => held.stop = Some(message),
        Role::SharedFragment => {}
        Role::Fragment if !held.arguments.is_empty() || event.text.is_empty() => {}
        _ if held.between.len() < MAX_BETWEEN => held.between.push(message),
        _ => {}
    }
    held.arguments += &event.text;
    size(held) - before
}

fn size(held: &Held) -> usize {
    held.arguments.len() + held.start.iter().chain(&held.between).chain(&held.stop).map(Message::size).sum::<usize>()
}

fn rule_on_slot(layout: &impl Layout, review: &mut Review, held: &Held, item: &mut Node) -> Result<Option<String>> {
    let Some(mut found) = layout.call(item)? else { return Ok(None) };
    // A slot that never stopped counts only if its arguments show that nothing is missing.
    if held.stop.is_none() && found.call.arguments.as_object().is_none_or(|arguments| arguments.is_empty()) {
        found.flaw = found.flaw.or(Some(CUT_SHORT));
    }
    review.rule(item, found)
}

/// What became of the whole calls in a message.
#[derive(Default)]
struct Outcome {
    tally: Tally,
    /// The message was itself a call.
    gone: bool,
    /// How many of the first slots were left empty.
    preloaded_gone: usize,
}

fn rewrite<L: Layout>(layout: &L, review: &mut Review, message: &mut Message) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    for &path in L::LISTS {
        let Some(items) = call::list(&mut message.body, path)? else { continue };
        let before = items.len();
        let notice = |item: &mut Node, text: &str| layout.notice(item, text).map(Some);
        review.sift(items, &mut outcome.tally, |item| layout.call(item), notice)?;
        if L::PRELOADED == Some(path) {
            outcome.preloaded_gone = before - items.len();
        }
    }
    for &path in L::SINGLES {
        let Some(item) = message.body.at(path)? else { continue };
        let Some(found) = layout.call(item)? else { continue };
        let Some(reason) = review.rule(item, found)? else {
            outcome.tally.kept += 1;
            continue;
        };
        let notice = layout.notice(item, if review.notice() { &reason } else { "" })?;
        outcome.tally.removed.push((std::mem::replace(item, notice.into()), reason));
        outcome.gone |= !message.is_document && (path.is_empty() || !review.notice());
    }
    message.edited |= review.changed;
    Ok(outcome)
}
