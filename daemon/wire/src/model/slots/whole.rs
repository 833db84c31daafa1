//! Rules on the calls that a message has whole.

use super::layout::Layout;
use crate::model::Result;
use crate::model::call::{self, Node};
use crate::model::framing::Message;
use crate::model::judge::{Review, Tally};

/// What became of the whole calls in a message.
#[derive(Default)]
pub struct Outcome {
    pub tally: Tally,
    /// The message was itself a call.
    pub gone: bool,
    /// How many of the first slots were left empty.
    pub preloaded_gone: usize,
}

pub fn rewrite<L: Layout>(layout: &L, review: &mut Review, message: &mut Message) -> Result<Outcome> {
    let mut outcome = Outcome { tally: layout.sift(review, &mut message.body)?, ..Outcome::default() };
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
