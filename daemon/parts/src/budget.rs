//! Bounds the work on one call. Past a bound, the rest of the call is unknown.

use crate::Reason;

/// The longest command line or script. A model's longest answer is about half of this.
pub const MAX_TEXT: usize = 1 << 20;
/// Substitutions, compound commands, wrappers and `sh -c` within each other.
pub const MAX_DEPTH: usize = 32;
/// Of one call. Whoever reads a script's calls holds them all to it together.
pub const MAX_PARTS: usize = 20_000;
/// Words that braces make.
const MAX_EXPANDED: usize = 1024;
/// Bytes read or copied, since `sh -c` and `eval` read text again and `cd` lengthens every later path.
const MAX_WORK: usize = 16 * MAX_TEXT;

pub struct Budget {
    work: usize,
    expanded: usize,
    pub depth: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { work: MAX_WORK, expanded: MAX_EXPANDED, depth: 0 }
    }
}

impl Budget {
    pub fn spend(&mut self, bytes: usize) -> Result<(), Reason> {
        take(&mut self.work, bytes)
    }

    pub fn left(&self) -> usize {
        self.work
    }

    pub fn expand(&mut self, words: usize) -> Result<(), Reason> {
        take(&mut self.expanded, words)
    }

    pub fn enter(&mut self) -> Result<(), Reason> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(Reason::TooDeep) } else { Ok(()) }
    }

    pub fn leave(&mut self) {
        self.depth -= 1;
    }
}

fn take(left: &mut usize, amount: usize) -> Result<(), Reason> {
    *left = left.checked_sub(amount).ok_or(Reason::TooLarge)?;
    Ok(())
}
