//! A shell's patterns for file names.

use crate::{Path, Reach};
use std::borrow::Cow;

/// No file's name is longer, and it bounds the matching.
const MAX_NAME: usize = 255;

/// Whether a shell's `pattern` could match one file `name`. It has `*`, `?`, `[…]` and `\`, and a leading dot is matched
/// only by a dot.
pub fn glob_matches(pattern: &str, name: &str) -> bool {
    if name.starts_with('.') && !pattern.starts_with('.') {
        return false;
    }
    if pattern.len() > MAX_NAME {
        return true;
    }
    let (mut pattern, mut name) = (pattern, name);
    // Where to go on if the last `*` has to take one more character.
    let mut retry = None;
    loop {
        if let Some(rest) = pattern.strip_prefix('*') {
            (pattern, retry) = (rest, Some((rest, name)));
            continue;
        }
        let Some((letter, rest)) = first(name) else { return pattern.is_empty() };
        (pattern, name) = match (take(pattern, letter), retry) {
            (Some(pattern), _) => (pattern, rest),
            (None, Some((pattern, name))) => *retry.insert((pattern, first(name).map_or("", |(_, rest)| rest))),
            (None, None) => return false,
        };
    }
}

fn first(text: &str) -> Option<(char, &str)> {
    let mut letters = text.chars();
    Some((letters.next()?, letters.as_str()))
}

/// The rest of `pattern`, if its first item matches `letter`.
fn take(pattern: &str, letter: char) -> Option<&str> {
    match first(pattern)? {
        ('?', rest) => Some(rest),
        ('\\', rest) => rest.strip_prefix(letter),
        ('[', rest) if rest.contains(']') => take_set(rest, letter),
        (literal, rest) => (literal == letter).then_some(rest),
    }
}

fn take_set(set: &str, letter: char) -> Option<&str> {
    let (negated, set) = set.strip_prefix(['!', '^']).map_or((false, set), |set| (true, set));
    // What a class such as `[:alpha:]` holds depends on the locale.
    if set.starts_with("[:") {
        return set.split_once(":]]").map(|(_, rest)| rest);
    }
    let end = set.match_indices(']').map(|(at, _)| at).find(|&at| at > 0)?;
    let members: Vec<char> = set[..end].chars().collect();
    let in_range = members.windows(3).any(|range| range[1] == '-' && (range[0]..=range[2]).contains(&letter));
    ((in_range || members.contains(&letter)) != negated).then(|| &set[end + 1..])
}

/// Where the first `*`, `?` or `[…]` is.
pub fn first_wildcard(pattern: &str) -> Option<usize> {
    if !pattern.bytes().any(|byte| matches!(byte, b'*' | b'?' | b'[')) {
        return None;
    }
    let last_bracket = pattern.rfind(']').unwrap_or(0);
    unescaped(pattern)
        .find(|&(at, byte)| matches!(byte, b'*' | b'?') || byte == b'[' && at < last_bracket)
        .map(|it| it.0)
}

/// The bytes that no backslash escapes, with their places.
pub fn unescaped(pattern: &str) -> impl Iterator<Item = (usize, u8)> {
    let mut escaped = false;
    pattern.bytes().enumerate().filter(move |&(_, byte)| {
        let plain = !escaped && byte != b'\\';
        escaped = !escaped && byte == b'\\';
        plain
    })
}

pub fn unescape(pattern: &str) -> Cow<'_, str> {
    if !pattern.contains('\\') {
        return pattern.into();
    }
    let mut letters = pattern.chars();
    std::iter::from_fn(|| letters.next().and_then(|it| if it == '\\' { letters.next() } else { Some(it) })).collect()
}

/// The files that `pattern` names, seen from `directory`. A glob is its literal folder and the names after it.
pub fn locate(directory: &Path, pattern: &str) -> (Path, Reach) {
    let join = |literal: &str| match literal.starts_with('~') {
        true => directory.join_expanding(&unescape(literal)),
        false => directory.join(&unescape(literal)),
    };
    let Some(wildcard) = first_wildcard(pattern) else { return (join(pattern), Reach::Itself) };
    let (folder, names) = pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    let names = Path::default().join(names).rest;
    // In `a/*/../b` the wildcard cancels out.
    let (up, names) =
        names.split_at(names.split('/').take_while(|name| *name == "..").count().saturating_mul(3).min(names.len()));
    let folder = join(folder).join(up);
    match first_wildcard(names) {
        Some(_) => (folder, Reach::Matching(names.split('/').map(Into::into).collect())),
        None => (folder.join(&unescape(names)), Reach::Itself),
    }
}
