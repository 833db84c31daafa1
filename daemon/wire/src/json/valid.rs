//! JSON whose syntax serde_json has checked. Walking it again needs only its quotes and brackets.

use serde_json::value::RawValue;

/// One value, with no space around it.
#[derive(Clone, Copy, Debug)]
pub struct Valid<'a>(pub(super) &'a str);

impl<'a> From<&'a RawValue> for Valid<'a> {
    fn from(raw: &'a RawValue) -> Self {
        Self(raw.get())
    }
}

impl<'a> Valid<'a> {
    pub fn text(self) -> &'a str {
        self.0
    }

    /// A string's content, if it has no escape.
    pub fn plain_string(self) -> Option<&'a str> {
        self.0.strip_prefix('"')?.strip_suffix('"').filter(|content| !content.as_bytes().contains(&b'\\'))
    }

    /// An array's items, or an object's keys and values in turn.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        let inside = self.0.strip_prefix(['[', '{']).and_then(|rest| rest.strip_suffix([']', '}']));
        let mut rest = inside.unwrap_or_default();
        std::iter::from_fn(move || {
            let start = rest.bytes().position(|byte| !is_between_values(byte))?;
            let (part, after) = rest.split_at_checked(value_end(rest.as_bytes(), start))?;
            rest = after;
            part.get(start..).map(Self)
        })
    }

    /// An object's keys, with their quotes, and its values.
    pub fn members(self) -> impl Iterator<Item = (Self, Self)> {
        let mut parts = self.parts();
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }
}

fn is_between_values(byte: u8) -> bool {
    matches!(byte, b',' | b':' | b' ' | b'\t' | b'\n' | b'\r')
}

/// `at` is where a value starts.
pub(super) fn value_end(text: &[u8], mut at: usize) -> usize {
    let mut depth = 0_usize;
    while let Some(&byte) = text.get(at) {
        match byte {
            b'"' => at = string_end(text, at + 1) - 1,
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth > 0 => depth -= 1,
            b']' | b'}' => break,
            _ if depth == 0 && is_between_values(byte) => break,
            _ => {}
        }
        at += 1;
    }
    at
}

/// `at` is just after the opening quote.
pub(super) fn string_end(text: &[u8], mut at: usize) -> usize {
    // Source code has an escape on every line, so the search is for quotes alone.
    while let Some(rest) = text.get(at..)
        && let Some(quote) = memchr::memchr(b'"', rest)
    {
        at += quote + 1;
        if rest[..quote].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 0 {
            return at;
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::string_end;

    /// Every text of up to nine such bytes, from every start.
    #[test]
    fn a_string_ends_where_a_plain_walk_ends_it() {
        let plain = |text: &[u8], mut at: usize| loop {
            match text.get(at) {
                None => return text.len(),
                Some(b'"') => return at + 1,
                Some(byte) => at += 1 + usize::from(*byte == b'\\'),
            }
        };
        for number in 0..3_usize.pow(9) {
            let text: Vec<_> = (0..9).map(|digit| b"a\\\""[number / 3_usize.pow(digit) % 3]).collect();
            (0..=9).for_each(|at| assert_eq!(string_end(&text, at), plain(&text, at), "{text:?} from {at}"));
        }
    }
}
