//! Runs tree-sitter, with a bound on its work.

use crate::{Reason, budget::Budget};
use std::{cell::Cell, ops::ControlFlow};
use tree_sitter::{Language, ParseOptions, ParseState, Parser, Tree};

/// The text is handed over in pieces, so that each byte that a scanner reads again is counted.
const PIECE: usize = 64;
/// What a byte, and the hundred steps between two reports of progress, cost beside a byte that is only copied.
const BYTE: usize = 2;
const STEPS: usize = 16 << 10;
/// A text may cost this much for each of its bytes, which keeps the time linear.
const PER_BYTE: usize = 1024;

/// Gives up at the first syntax error, where tree-sitter would search for a way to recover.
pub fn parse(language: &Language, text: &str, budget: &mut Budget) -> Result<Tree, Reason> {
    // Scanners pass characters to C's `isdigit`, which takes only bytes. To both grammars a letter does as well.
    let ascii: Vec<u8> = text.bytes().map(|byte| if byte.is_ascii() { byte } else { b'Z' }).collect();
    let allowed = (STEPS + PER_BYTE * text.len()).min(budget.left());
    let spent = Cell::new(0);
    let afford = |cost: usize| {
        spent.set(spent.get() + cost);
        spent.get() <= allowed
    };
    let mut read = |at: usize, _| {
        let rest = ascii.get(at..).filter(|_| afford(BYTE * PIECE)).unwrap_or_default();
        &rest[..rest.len().min(PIECE)]
    };
    let mut progress = |state: &ParseState| {
        if afford(STEPS) && !state.has_error() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let mut parser = Parser::new();
    parser.set_language(language).map_err(|_| Reason::Syntax)?;
    let tree = parser.parse_with_options(&mut read, None, Some(ParseOptions::new().progress_callback(&mut progress)));
    budget.spend(spent.get().min(allowed))?;
    if spent.get() > allowed {
        return Err(Reason::TooLarge);
    }
    tree.filter(|tree| !tree.root_node().has_error()).ok_or(Reason::Syntax)
}
