//! Quotes, escapes and expansions.

use super::{
    ANY_WORDS, HOME, Node, ONE_WORD, PIPE_NAME, Reader, Word, ends_word, in_name, is_reserved, parse, push_quoted,
    rare::Form,
};
use crate::Reason;
use std::mem;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quoting {
    None,
    Double,
    Document,
}

impl Word {
    pub(super) fn push_expansion(&mut self, kind: char, runs: Vec<Node>) {
        self.pattern.push(kind);
        self.runs.extend(runs);
    }
}

impl Reader<'_> {
    pub(super) fn word(&mut self) -> Result<Word, Reason> {
        let mut word = Word::default();
        let mut quoted_in_braces = false;
        loop {
            let bare = self.take_until(|byte| ends_word(byte) || matches!(byte, b'\\' | b'\'' | b'"' | b'$' | b'`'));
            word.pattern.push_str(bare);
            if matches!(self.peek(), Some(b'\\' | b'\'' | b'"' | b'$')) && !self.at_parameter() {
                word.is_quoted = true;
                let open = bare.rsplit_once('{').map(|(_, open)| open);
                quoted_in_braces |= open.is_some_and(|open| !open.contains(['}', ',']));
            }
            match self.peek() {
                Some(b'\\') => self.escape(&mut word),
                Some(b'\'') => {
                    self.at += 1;
                    push_quoted(&mut word.pattern, self.take_until(|byte| byte == b'\''));
                    self.expect("'")?;
                }
                Some(b'"') => self.double_quoted(&mut word)?,
                Some(b'$' | b'`') => self.expansion(&mut word, Quoting::None)?,
                Some(b'<' | b'>') if self.at_process_substitution() => self.expansion(&mut word, Quoting::None)?,
                // With a quote in it, `{1..3}` is no sequence, but the pattern would not show that.
                _ => return self.require(!quoted_in_braces || !word.pattern.contains("..")).map(|()| word),
            }
        }
    }

    fn at_parameter(&self) -> bool {
        self.rest().strip_prefix('$').is_some_and(|rest| !rest.starts_with(['\'', '"']))
    }

    pub(super) fn at_process_substitution(&self) -> bool {
        self.rest().starts_with("<(") || self.rest().starts_with(">(")
    }

    fn escape(&mut self, word: &mut Word) {
        let rest = &self.rest()[1..];
        let escaped = &rest[..rest.ceil_char_boundary(1)];
        self.at += 1 + escaped.len();
        match escaped {
            "\n" => {}
            "" => push_quoted(&mut word.pattern, "\\"),
            escaped => push_quoted(&mut word.pattern, escaped),
        }
    }

    fn double_quoted(&mut self, word: &mut Word) -> Result<(), Reason> {
        self.expect("\"")?;
        self.expanding_text(word, Quoting::Double)?;
        self.expect("\"")
    }

    /// The inside of double quotes, or of a here-document whose delimiter has none.
    pub(super) fn expanding_text(&mut self, word: &mut Word, quoting: Quoting) -> Result<(), Reason> {
        let is_special = |byte| matches!(byte, b'\\' | b'$' | b'`') || byte == b'"' && quoting == Quoting::Double;
        loop {
            push_quoted(&mut word.pattern, self.take_until(is_special));
            match self.rest().as_bytes() {
                [] | [b'"', ..] => return Ok(()),
                [b'\\', next, ..] if is_special(*next) || *next == b'\n' => self.escape(word),
                [b'\\', ..] => {
                    self.at += 1;
                    push_quoted(&mut word.pattern, "\\");
                }
                _ => self.expansion(word, quoting)?,
            }
        }
    }

    /// Reads what starts with `$`, a backquote, `<(` or `>(`.
    pub(super) fn expansion(&mut self, word: &mut Word, quoting: Quoting) -> Result<(), Reason> {
        let unknown = if quoting == Quoting::None { ANY_WORDS } else { ONE_WORD };
        match self.rest().as_bytes() {
            [b'`', ..] => word.push_expansion(unknown, self.backquoted(quoting)?),
            [b'<', ..] => word.push_expansion(PIPE_NAME, self.substitution()?),
            [b'>', ..] => {
                let fed = Node::Pipeline(vec![Node::subshell(Vec::new()), Node::subshell(self.substitution()?)]);
                word.push_expansion(PIPE_NAME, vec![fed]);
            }
            [_, b'(', b'(', ..] => word.push_expansion(ONE_WORD, self.arithmetic()?),
            [_, b'(', ..] => word.push_expansion(unknown, self.substitution()?),
            [_, b'{', ..] => self.parameter(word, unknown)?,
            // Bash parses this as an expansion, and then does not expand it as one.
            [_, b'$', b'{' | b'(', ..] => return Err(Reason::Syntax),
            // Bash joins the lines first, so this could be any expansion.
            [_, b'[', ..] | [_, b'\\', b'\n', ..] => return Err(Reason::Syntax),
            [_, b'\'', ..] if quoting == Quoting::None => self.ansi_c_quoted(word)?,
            [_, b'"', ..] if quoting == Quoting::None => self.at += 1,
            [_, special @ (b'0'..=b'9' | b'*' | b'@' | b'#' | b'?' | b'-' | b'$' | b'!'), ..] => {
                self.at += 2;
                word.pattern.push(match special {
                    b'@' => ANY_WORDS,
                    b'#' | b'?' | b'$' | b'!' => ONE_WORD,
                    _ => unknown,
                });
            }
            _ => {
                self.at += 1;
                let name = self.take_until(|byte| !in_name(byte));
                let goes_on = self.rest().strip_prefix("\\\n").is_some_and(|rest| !rest.starts_with([' ', '\t']));
                self.require(!goes_on)?;
                word.pattern.push(match name {
                    "" => '$',
                    "HOME" => HOME,
                    _ => unknown,
                });
            }
        }
        Ok(())
    }

    fn substitution(&mut self) -> Result<Vec<Node>, Reason> {
        self.at += 2;
        // A here-document that was announced outside starts after the line on which the substitution ends.
        let outer = (mem::take(&mut self.pending), self.substitution.replace(false));
        let body = self.nested(Self::list)?;
        self.require(self.pending.is_empty())?;
        (self.pending, self.substitution) = outer;
        self.expect(")")?;
        Ok(vec![Node::subshell(body)])
    }

    fn backquoted(&mut self, quoting: Quoting) -> Result<Vec<Node>, Reason> {
        self.at += 1;
        let mut line = String::new();
        loop {
            line.push_str(self.take_until(|byte| byte == b'`' || byte == b'\\'));
            if !self.eat("\\") {
                break;
            }
            match self.peek() {
                Some(b'\n') => self.at += 1,
                Some(next) if matches!(next, b'$' | b'`' | b'\\') || next == b'"' && quoting == Quoting::Double => {
                    self.at += 1;
                    line.push(next.into());
                }
                _ => line.push('\\'),
            }
        }
        self.expect("`")?;
        Ok(vec![Node::subshell(self.nested(|reader| parse(&line, reader.budget))?)])
    }

    fn arithmetic(&mut self) -> Result<Vec<Node>, Reason> {
        let start = self.at;
        self.at += "$((".len();
        self.take_until(|byte| !in_name(byte) && !b" $+-*/%".contains(&byte));
        if self.eat("))") {
            return Ok(Vec::new());
        }
        self.at = start;
        self.rare(Form::Arithmetic)
    }

    fn parameter(&mut self, word: &mut Word, unknown: char) -> Result<(), Reason> {
        let (start, rest) = (self.at, self.rest());
        self.at += "${".len();
        let inside = self.take_until(|byte| matches!(byte, b'}' | b'{' | b'(' | b'`' | b'\\' | b'\'' | b'"' | b'\n'));
        // `${ list; }` runs commands, and `${name@P}` runs those in the value.
        self.require(!inside.starts_with([' ', '\t', '|']) && !inside.ends_with("@P") && !rest.starts_with("${\n"))?;
        let mut runs = Vec::new();
        if inside.contains("$[") || !self.eat("}") {
            self.at = start;
            runs = self.rare(Form::Parameter)?;
        }
        let kind = match &rest[..self.at - start] {
            "${HOME}" | "${HOME:?}" => HOME,
            whole if whole.contains('@') => ANY_WORDS,
            _ => unknown,
        };
        word.push_expansion(kind, runs);
        Ok(())
    }

    fn ansi_c_quoted(&mut self, word: &mut Word) -> Result<(), Reason> {
        self.at += "$'".len();
        loop {
            push_quoted(&mut word.pattern, self.take_until(|byte| byte == b'\'' || byte == b'\\'));
            if !self.eat("\\") {
                return self.expect("'");
            }
            match self.ansi_c_escape()? {
                Some(letter) => push_quoted(&mut word.pattern, letter.encode_utf8(&mut [0; 4])),
                None => word.pattern.push(ONE_WORD),
            }
        }
    }

    /// `None` for a byte that is not text by itself.
    fn ansi_c_escape(&mut self) -> Result<Option<char>, Reason> {
        const NAMED: (&[u8], &[u8]) = (b"abeEfnrtv\\'\"?", b"\x07\x08\x1b\x1b\x0c\n\r\t\x0b\\'\"?");
        let next = self.peek().ok_or(Reason::Syntax)?;
        if let Some(index) = NAMED.0.iter().position(|name| *name == next) {
            self.at += 1;
            return Ok(Some(NAMED.1[index].into()));
        }
        let (skip, radix, most) = match next {
            b'0'..=b'7' => (0, 8, 3),
            b'x' => (1, 16, 2),
            b'u' => (1, 16, 4),
            b'U' => (1, 16, 8),
            b'c' => return Err(Reason::Syntax),
            _ => return Ok(Some('\\')),
        };
        let digits = &self.rest()[skip..];
        let length = digits.chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
        let code = u32::from_str_radix(&digits[..length], radix).map_err(|_| Reason::Syntax)?;
        self.at += skip + length;
        // A NUL cuts the string short, which matters unless the string ends there, as in `read -d $'\0'`.
        if code % 256 == 0 && (code == 0 || radix == 8) {
            self.require(self.peek() == Some(b'\''))?;
        }
        let is_text = u8::try_from(code).map_or(most > 3, |byte| !is_reserved(byte) && (byte.is_ascii() || most > 3));
        Ok(char::from_u32(code).filter(|_| is_text))
    }
}
