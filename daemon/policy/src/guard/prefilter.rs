//! Finds, in one pass, the few rules that could match a call.
//!
//! Most patterns cannot match without one of a few words. Those words hold no character that JSON escapes, so a word
//! in any key or string is also in the compact JSON, and the same goes for their percent-decodings.

use super::{RuleSet, candidates};
use aho_corasick::{AhoCorasick, AhoCorasickKind, BuildError};
use regex_syntax::hir::{Class, Hir, HirKind};
use std::{cmp::Reverse, collections::BTreeMap, ops::ControlFlow};

/// A longer word tells little more, and the automaton grows with it.
const MAX_WORD: usize = 24;
/// Up to this many bytes of words, the fastest automaton stays within a few MiB.
const MAX_DFA_BYTES: usize = 8 << 10;
/// The Kelvin sign and the long s: the only other characters that `(?i)` takes for an ASCII letter.
const ODD_CASES: [char; 2] = ['\u{212a}', '\u{17f}'];

/// In lower case. A match holds at least one of them.
type Words = Vec<Vec<u8>>;

pub struct Prefilter {
    automaton: AhoCorasick,
    rules_by_word: Vec<RuleSet>,
    /// The rules that need no word.
    always: RuleSet,
}

impl Prefilter {
    pub fn new<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<Self, BuildError> {
        let mut by_word = BTreeMap::from(ODD_CASES.map(|odd| (odd.to_string().into_bytes(), RuleSet::MAX)));
        let mut always = 0;
        for (at, pattern) in patterns.enumerate() {
            match regex_syntax::parse(pattern).ok().as_ref().and_then(needed) {
                Some(words) => words.into_iter().for_each(|word| *by_word.entry(word).or_default() |= 1 << at),
                None => always |= 1 << at,
            }
        }
        let is_small = by_word.keys().map(Vec::len).sum::<usize>() <= MAX_DFA_BYTES;
        let kind = if is_small { AhoCorasickKind::DFA } else { AhoCorasickKind::ContiguousNFA };
        let automaton = AhoCorasick::builder().ascii_case_insensitive(true).kind(Some(kind)).build(by_word.keys())?;
        Ok(Self { automaton, rules_by_word: by_word.into_values().collect(), always })
    }

    pub fn suspects(&self, tool: &str, compact: &str) -> RuleSet {
        let mut suspects = self.always;
        for text in [tool, compact] {
            let _ = candidates::with_decodings(text, &mut |text| {
                for word in self.automaton.find_overlapping_iter(text) {
                    suspects |= self.rules_by_word[word.pattern()];
                }
                ControlFlow::Continue(())
            });
        }
        suspects
    }
}

/// The parser has bounded the depth.
fn needed(hir: &Hir) -> Option<Words> {
    match hir.kind() {
        HirKind::Capture(group) => needed(&group.sub),
        HirKind::Repetition(repeat) if repeat.min > 0 => needed(&repeat.sub),
        HirKind::Alternation(branches) => Some(branches.iter().map(needed).collect::<Option<Vec<_>>>()?.concat()),
        HirKind::Concat(parts) => best_in_sequence(parts),
        HirKind::Literal(_) | HirKind::Class(_) => best_in_sequence(std::slice::from_ref(hir)),
        _ => None,
    }
}

fn best_in_sequence(parts: &[Hir]) -> Option<Words> {
    // A zero byte ends a run of known bytes, like any other byte that JSON escapes.
    let (mut known, mut choices) = (Vec::new(), Vec::new());
    for part in parts {
        match part.kind() {
            HirKind::Literal(literal) => known.extend(literal.0.to_ascii_lowercase()),
            HirKind::Class(class) => known.push(sole_letter(class).unwrap_or(0)),
            _ => {
                known.push(0);
                choices.extend(needed(part));
            }
        }
    }
    let runs = known.split(|&byte| byte < b' ' || byte == b'"' || byte == b'\\').filter(|run| !run.is_empty());
    choices.extend(runs.map(|run| vec![run[..run.len().min(MAX_WORD)].to_vec()]));
    choices.into_iter().max_by_key(|words| (words.iter().map(Vec::len).min(), Reverse(words.len())))
}

/// The letter, if the class is one letter in its cases.
fn sole_letter(class: &Class) -> Option<u8> {
    let Class::Unicode(class) = class else { return None };
    let members = class.iter().flat_map(|range| range.start()..=range.end());
    let mut letters = members.filter(|member| !ODD_CASES.contains(member)).map(|member| member.to_ascii_lowercase());
    let first = letters.next().filter(char::is_ascii_lowercase)?;
    letters.all(|letter| letter == first).then_some(first as u8)
}
