//! From a word as it was parsed to the words that a program gets.

use super::syntax::{ANY_WORDS, HOME, Pattern, is_expansion};
use crate::{
    Reason, Word,
    budget::Budget,
    glob::{first_wildcard, unescape, unescaped},
};
use std::{borrow::Cow, ops::Range};

/// A longer `{1..n}` stands for any words.
const MAX_SEQUENCE: u64 = 64;

/// Appends the words that the braces in `pattern` make of it.
pub fn braces(pattern: Pattern, is_quoted: bool, words: &mut Vec<Pattern>, budget: &mut Budget) -> Result<(), Reason> {
    if !pattern.contains('{') {
        words.push(pattern);
        return Ok(());
    }
    let mut open = vec![pattern];
    while let Some(pattern) = open.pop() {
        let Some((place, choices)) = first_braces(&pattern) else {
            words.extend(Some(pattern).filter(|pattern| is_quoted || !pattern.is_empty()));
            continue;
        };
        budget.expand(choices.len())?;
        budget.spend(choices.len() * pattern.len())?;
        open.extend(
            choices.iter().rev().map(|choice| [&pattern[..place.start], choice, &pattern[place.end..]].concat()),
        );
    }
    Ok(())
}

/// The leftmost braces that hold a list or a sequence, and its items.
fn first_braces(pattern: &str) -> Option<(Range<usize>, Vec<String>)> {
    // For each open brace, where it and its commas are.
    let mut open: Vec<Vec<usize>> = Vec::new();
    let mut first: Option<Vec<usize>> = None;
    for (at, byte) in unescaped(pattern) {
        match (byte, open.last_mut()) {
            (b'{', _) => open.push(vec![at]),
            (b',', Some(cuts)) => cuts.push(at),
            (b'}', Some(_)) => {
                let mut cuts = open.pop()?;
                let expands = cuts.len() > 1 || sequence(&pattern[cuts[0] + 1..at]).is_some();
                if expands && first.as_ref().is_none_or(|first| cuts[0] < first[0]) {
                    cuts.push(at);
                    first = Some(cuts);
                }
            }
            _ => {}
        }
    }
    let cuts = first?;
    let items: Vec<String> = cuts.windows(2).map(|cut| pattern[cut[0] + 1..cut[1]].into()).collect();
    let items = if let [only] = &items[..] { sequence(only)?.collect() } else { items };
    Some((cuts[0]..cuts.last()? + 1, items))
}

/// `1..9`, `01..10..2` or `a..f`.
fn sequence(text: &str) -> Option<impl Iterator<Item = String>> {
    let mut ends = Some(text).filter(|text| text.len() < 64)?.splitn(3, "..");
    let (from, to) = (ends.next()?, ends.next()?);
    let number = |text: &str| text.trim_start_matches(['\r', '\x0b', '\x0c']).parse::<i64>().ok();
    let step = ends.next().map_or(Some(1), number)?.unsigned_abs().max(1);
    let letter = |end: &str| end.parse::<char>().ok().filter(char::is_ascii_alphabetic).map(|it| i64::from(it as u8));
    let letters = letter(from).zip(letter(to));
    let (first, last) = letters.or_else(|| number(from).zip(number(to)))?;
    let is_padded = |end: &str| end.trim_start_matches('-').starts_with('0') && end.trim_start_matches('-').len() > 1;
    let width = if is_padded(from) || is_padded(to) { from.len().max(to.len()) } else { 0 };
    let steps = first.abs_diff(last) / step;
    // Between `Z` and `a` lie characters that bash goes on to interpret.
    let is_known = steps < MAX_SEQUENCE && (letters.is_none() || (first < 91) == (last < 91));
    Some((0..=if is_known { steps } else { 0 }).map(move |index| {
        let item = i128::from(first) + i128::from(index * step) * if last < first { -1 } else { 1 };
        match (is_known, letters) {
            (false, _) => ANY_WORDS.into(),
            (true, Some(_)) => char::from(item as u8).into(),
            (true, None) => format!("{item:0width$}"),
        }
    }))
}

pub fn word(pattern: &str) -> Word {
    if pattern.bytes().all(|byte| byte >= b' ' && !matches!(byte, b'\\' | b'*' | b'?' | b'[')) {
        return Word::Literal(pattern.into());
    }
    match (pattern.find(is_expansion), first_wildcard(pattern)) {
        (None, Some(_)) => Word::Glob(pattern.replace(HOME, "~")),
        (None, None) => Word::Literal(text(pattern)),
        (Some(first), wildcard) => {
            let after = pattern.rsplit(is_expansion).next().unwrap_or_default();
            let suffix = if first_wildcard(after).is_some() { String::new() } else { text(after) };
            let prefix = text(&pattern[..first.min(wildcard.unwrap_or(first))]);
            Word::Unknown { prefix, suffix, splits: pattern.contains(ANY_WORDS) }
        }
    }
}

/// The value of an assignment is neither split nor matched against files.
pub fn assignment(pattern: &str) -> Word {
    match (pattern.split_once(is_expansion), pattern.rsplit_once(is_expansion)) {
        (Some((prefix, _)), Some((_, suffix))) => {
            Word::Unknown { prefix: text(prefix), suffix: text(suffix), splits: false }
        }
        _ => Word::Literal(text(pattern)),
    }
}

fn text(pattern: &str) -> String {
    unescape(pattern).replace(HOME, "~")
}

/// The word as a line for another shell, if it is literal.
pub fn line(pattern: &str) -> Option<String> {
    (!pattern.contains(is_expansion)).then(|| unescape(pattern).replace(HOME, "${HOME}"))
}

/// The folder of a word in which only the last name is not literal, such as `~/.ssh/$name`.
pub fn folder(pattern: &str) -> Option<&str> {
    let (folder, _) = pattern.rsplit_once('/')?;
    (!folder.contains(is_expansion)).then(|| &pattern[..=folder.len()])
}

/// The word as a glob in which only a leading `~` is a home, if it is literal.
pub fn path(pattern: &str) -> Option<Cow<'_, str>> {
    if !pattern.bytes().any(|byte| byte == HOME as u8 || is_expansion(byte.into())) {
        return Some(pattern.into());
    }
    let rest = pattern.trim_start_matches('/').strip_prefix(HOME)?;
    let is_literal = (rest.is_empty() || rest.starts_with('/')) && !rest.contains(|it| it == HOME || is_expansion(it));
    is_literal.then(|| format!("~{rest}").into())
}
