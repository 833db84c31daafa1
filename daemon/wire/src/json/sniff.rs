//! Tells from a body's first bytes whether any common server could read it as a JSON object or array.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sniff {
    /// An object or array has opened. More bytes may still show that it is none: `[INFO] started`.
    MaybeJson,
    /// Final: no call can be read from this body, whatever follows.
    NotJson,
    /// Only whitespace or comments so far.
    Undecided,
}

/// Reads a body in every Unicode form at once, because Python and Jackson detect the form by themselves.
#[derive(Clone, Debug, Default)]
pub struct Sniffer {
    readings: [Opening; FORMS.len()],
    last_four: u32,
    seen: usize,
}

impl Sniffer {
    /// Takes the next bytes, after any content coding has been undone.
    pub fn feed(&mut self, decoded: &[u8]) -> Sniff {
        for &byte in decoded {
            if self.readings.iter().any(|reading| reading.state == State::Json) || self.verdict() == Sniff::NotJson {
                break;
            }
            self.last_four = self.last_four << 8 | u32::from(byte);
            self.seen = self.seen.wrapping_add(1);
            for (form, reading) in FORMS.iter().zip(&mut self.readings) {
                if reading.state != State::Dead && self.seen.is_multiple_of(form.width) {
                    reading.step(form.unit(self.last_four));
                }
            }
            // No wide form of JSON starts this way, so a short first chunk need not wait for a second.
            if self.seen == 1 && !matches!(byte, 0 | 0xFE | 0xFF) && self.readings[0].state == State::Dead {
                self.readings = [self.readings[0]; FORMS.len()];
            }
        }
        self.verdict()
    }

    fn verdict(&self) -> Sniff {
        let alive = self.readings.iter().filter(|reading| reading.state != State::Dead);
        match alive.map(|reading| reading.opened).max() {
            None => Sniff::NotJson,
            Some(true) => Sniff::MaybeJson,
            Some(false) => Sniff::Undecided,
        }
    }
}

/// A whole body as text, in each form in which it may be JSON. The text is borrowed only if it is valid UTF-8.
pub fn texts(body: &[u8]) -> impl Iterator<Item = Cow<'_, str>> {
    let mut sniffer = Sniffer::default();
    sniffer.feed(body);
    let first_units = |form: Form| {
        let mut reading = Opening::default();
        form.units(body).find(|&unit| reading.step(unit));
        reading
    };
    // The sniffer stops at the first form that looks like JSON, which may leave the others unfinished.
    let alive = FORMS.into_iter().zip(sniffer.readings).filter(|(_, reading)| reading.state != State::Dead);
    alive.filter(move |&(form, reading)| reading.state == State::Json || first_units(form).state == State::Json).map(
        |(form, _)| match form.width {
            1 => str::from_utf8(body).map_or_else(|_| String::from_utf8_lossy(body), Cow::Borrowed),
            _ => form.units(body).map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect(),
        },
    )
}

#[derive(Clone, Copy)]
struct Form {
    width: usize,
    little_endian: bool,
}

const FORMS: [Form; 5] = [
    Form { width: 1, little_endian: false },
    Form { width: 2, little_endian: false },
    Form { width: 2, little_endian: true },
    Form { width: 4, little_endian: false },
    Form { width: 4, little_endian: true },
];

impl Form {
    /// The code unit that ends with the last byte read.
    fn unit(self, last_four: u32) -> u32 {
        let unused = 32 - 8 * self.width;
        if self.little_endian {
            (last_four << unused >> unused).swap_bytes() >> unused
        } else {
            last_four << unused >> unused
        }
    }

    fn units(self, body: &[u8]) -> impl Iterator<Item = u32> {
        let join = |bytes: &[u8]| bytes.iter().fold(0, |unit, &byte| unit << 8 | u32::from(byte));
        body.chunks_exact(self.width).map(move |bytes| self.unit(join(bytes)))
    }
}

/// Follows the most lenient parsers (comments, single quotes, bare words) up to the first object's first key.
#[derive(Clone, Copy, Debug, Default)]
struct Opening {
    state: State,
    comment: Comment,
    arrays: usize,
    opened: bool,
    /// An item is no JSON literal, so no parser that reads many values gets past this array.
    bare_word: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Outside,
    BeforeItem,
    InItem,
    AfterItem,
    BeforeKey,
    InKey,
    AfterKey,
    Json,
    Dead,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Comment {
    #[default]
    None,
    Slash,
    Line,
    LineAfterCr,
    Block,
    BlockAfterStar,
}

impl Opening {
    /// Returns whether the answer is final.
    fn step(&mut self, unit: u32) -> bool {
        let letter = char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER);
        self.comment = match (self.comment, letter) {
            (Comment::None, '/') => Comment::Slash,
            (Comment::None, _) => return self.token(letter),
            (Comment::Slash, '/') => Comment::Line,
            (Comment::Slash, '*') => Comment::Block,
            (Comment::Slash, _) => return self.settle(State::Dead),
            (Comment::Line | Comment::LineAfterCr, '\n') | (Comment::BlockAfterStar, '/') => Comment::None,
            // Parsers disagree on whether a lone CR ends a comment, so anything may follow.
            (Comment::LineAfterCr, _) => return self.settle(State::Json),
            (Comment::Line, '\r') => Comment::LineAfterCr,
            (Comment::Line, _) => Comment::Line,
            (_, '*') => Comment::BlockAfterStar,
            _ => Comment::Block,
        };
        false
    }

    fn token(&mut self, letter: char) -> bool {
        use State::*;
        let space = matches!(letter, '\t'..='\r' | ' ' | '\u{1e}' | '\u{feff}');
        let word =
            letter.is_ascii_alphanumeric() || matches!(letter, '_' | '$' | '-' | '+' | '.' | '\u{80}'..='\u{f4}');
        let next = match (self.state, letter) {
            (InItem, _) if space => AfterItem,
            (InKey, _) if space => AfterKey,
            (state, _) if space => state,
            // The bytes of a UTF-8 byte order mark.
            (Outside, '\u{ef}' | '\u{bb}' | '\u{bf}') => Outside,
            (Outside | BeforeItem, '{') => BeforeKey,
            (Outside | BeforeItem, '[') => {
                self.arrays = self.arrays.saturating_add(1);
                BeforeItem
            }
            (BeforeItem | InItem | AfterItem, ']') => {
                self.arrays = self.arrays.saturating_sub(1);
                match self.arrays {
                    0 if self.bare_word => Dead,
                    0 => Outside,
                    _ => AfterItem,
                }
            }
            (BeforeItem | InItem | AfterItem, ',') => BeforeItem,
            (BeforeItem | BeforeKey, '"' | '\'') | (BeforeKey, '}') | (InKey | AfterKey, ':' | '=') => Json,
            (BeforeItem | InItem, _) if word => {
                self.bare_word |= letter.is_alphabetic() && !"true false null NaN Infinity E".contains(letter);
                InItem
            }
            (BeforeKey | InKey, _) if word => InKey,
            _ => Dead,
        };
        self.settle(next)
    }

    fn settle(&mut self, state: State) -> bool {
        self.state = state;
        self.opened |= state != State::Outside;
        matches!(state, State::Json | State::Dead)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sniff(body: &[u8]) -> Sniff {
        let whole = Sniffer::default().feed(body);
        let mut sniffer = Sniffer::default();
        let bytewise = body.iter().map(|byte| sniffer.feed(&[*byte])).last();
        assert_eq!(bytewise.unwrap_or(Sniff::Undecided), whole);
        whole
    }

    #[test]
    fn what_a_lenient_parser_reads_is_held() {
        for text in
            ["{", "[", "{}", " \r\n{\"a", "\u{feff}[{\"a", "/* * */ // x\n{a :", "{'a", "[1, [2], {\"", "[] {\""]
        {
            assert_eq!(sniff(text.as_bytes()), Sniff::MaybeJson, "{text}");
            for form in &FORMS[1..] {
                let bytes = |letter: char| form.unit(letter.into()).to_be_bytes()[4 - form.width..].to_vec();
                let wide: Vec<u8> = text.chars().flat_map(bytes).collect();
                assert_eq!(sniff(&wide), Sniff::MaybeJson, "{text} in {} bytes", form.width);
            }
        }
        for text in ["", "  \n", "/* open", "\u{feff}"] {
            assert_eq!(sniff(text.as_bytes()), Sniff::Undecided, "{text}");
        }
    }

    #[test]
    fn other_uploads_stream() {
        let bodies: [&[u8]; 13] = [
            b"a",
            b"0032want",
            b"\x1f\x8b\x08\0",
            b"\0\0\0\0\0",
            b"\0\0\0 ftyp",
            b"\xff\xd8\xff\xe0",
            b"{\\rtf1",
            b"{{ name }}",
            b"{\0\x01\x02\x03",
            b"[INFO] started",
            b"[2026-01-01 10:00] up",
            b"[core]\nname = 1",
            b"// Copyright\npackage main",
        ];
        for body in bodies {
            assert_eq!(sniff(body), Sniff::NotJson, "{}", body.escape_ascii());
        }
    }
}
