//! JavaScript's strings.

use std::str::Chars;

/// The value of a string's or a template's text. `None` where it is not plain text, as with half a surrogate pair.
pub fn cooked(written: &str) -> Option<String> {
    let mut units = Vec::with_capacity(written.len());
    let mut letters = written.chars();
    while let Some(letter) = letters.next() {
        let letter = match letter {
            '\r' => line_break(&mut letters),
            '\\' => match letters.next()? {
                '\r' => {
                    line_break(&mut letters);
                    continue;
                }
                '\n' | '\u{2028}' | '\u{2029}' => continue,
                'u' if letters.as_str().starts_with('{') => {
                    let (digits, rest) = letters.as_str()[1..].split_once('}')?;
                    letters = rest.chars();
                    char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
                }
                kind @ ('u' | 'x') => {
                    let (digits, rest) = letters.as_str().split_at_checked(if kind == 'u' { 4 } else { 2 })?;
                    letters = rest.chars();
                    units.push(u16::from_str_radix(digits, 16).ok()?);
                    continue;
                }
                '0' if !letters.as_str().starts_with(|next: char| next.is_ascii_digit()) => '\0',
                '0'..='9' => return None,
                'b' => '\u{8}',
                'f' => '\u{c}',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\u{b}',
                other => other,
            },
            other => other,
        };
        units.extend_from_slice(letter.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}

/// A template reads CR and CRLF as LF.
fn line_break(after_return: &mut Chars) -> char {
    if after_return.as_str().starts_with('\n') {
        after_return.next();
    }
    '\n'
}

/// The value of a template's text under `String.raw`.
pub fn raw(written: &str) -> String {
    written.replace("\r\n", "\n").replace('\r', "\n")
}
