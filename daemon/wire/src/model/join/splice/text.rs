//! The text that a splice adds, and the blank lines around it.

use serde_json::Value;

use super::Splice;
use crate::model::join::apis::{Joinable, Part};
use crate::model::join::recording::Recording;
use crate::model::{Output, Result};

/// Clients glue an answer's texts together, so what we add brings its own blank lines.
pub const GAP: &str = "\n\n";

impl Splice {
    pub(super) fn gap(&self) -> &'static str {
        let parts = if self.is_document { &self.earlier } else { &self.shown.parts };
        if self.needs_gap.unwrap_or_else(|| needs_gap(self.joinable, parts)) { GAP } else { "" }
    }

    /// A document's calls are judged before any of it has been seen here.
    pub fn preview(&mut self, recording: &Recording) {
        if self.is_document && self.needs_gap.is_none() {
            let turn = recording.real_turn(self.joinable, true);
            self.needs_gap = turn.ok().map(|turn| needs_gap(self.joinable, &turn.parts));
        }
    }

    /// A notice as the filter should write it. It leaves a gap by itself only where the API has no slots.
    pub fn set_apart(&mut self, notice: &str, goes_on: bool) -> String {
        if self.joinable.fields().index.is_none() {
            return notice.to_owned();
        }
        let text = format!("{}{notice}{}", self.gap(), if goes_on { GAP } else { "" });
        self.needs_gap = Some(!goes_on);
        text
    }

    /// Says something that is no part of the model's turn.
    pub fn say(&mut self, text: &str, out: &mut impl Output) -> Result<()> {
        let part = self.send_text(&format!("{}{text}{GAP}", self.gap()), out)?;
        self.round.notes.push((self.round.turn.next_index, part));
        self.count(text.len());
        self.has_notes = true;
        Ok(())
    }

    /// Adds a text to the round, after its ending has come.
    pub fn add_to_round(&mut self, text: &str, out: &mut impl Output) -> Result<()> {
        let text = format!("{}{text}", if needs_gap(self.joinable, &self.round.turn.parts) { GAP } else { "" });
        let part = self.send_text(&text, out)?;
        self.round.turn.parts.push(self.joinable.text_part(&text));
        self.add_to_ending(&[part])
    }

    pub(super) fn send_text(&mut self, text: &str, out: &mut impl Output) -> Result<Value> {
        let (part, messages) = self.joinable.say(&self.shown, text)?;
        if !self.is_document {
            messages.into_iter().try_for_each(|message| self.send(message, out))?;
        }
        Ok(part)
    }
}

fn needs_gap(api: &dyn Joinable, parts: &[Value]) -> bool {
    let text = |part| if let Part::Text(text) = api.describe(part) { Some(text) } else { None };
    parts.iter().rev().filter_map(text).find(|text| !text.is_empty()).is_some_and(|text| !text.ends_with(GAP))
}
