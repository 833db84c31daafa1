//! Parses a shell line, as bash would, into what matters for its parts.
//!
//! The common grammar is read in one pass (`commands`, `words`, `documents`), since tree-sitter takes longer over a short
//! line than the whole daemon may. It reads the rarer forms (`rare`). `tests/read/bash.rs` holds both to bash itself.

mod commands;
mod documents;
mod rare;
mod words;

use crate::{
    Reason,
    budget::{Budget, MAX_TEXT},
};
use std::{cell::OnceCell, rc::Rc};

/// In a [`Pattern`], these stand for expansions. A line that has such a character itself is not read.
pub const HOME: char = '\u{1c}';
pub const ONE_WORD: char = '\u{1d}';
pub const ANY_WORDS: char = '\u{1e}';
/// `<(…)`, which is the name of a pipe.
pub const PIPE_NAME: char = '\u{1f}';

pub fn is_expansion(letter: char) -> bool {
    matches!(letter, ONE_WORD | ANY_WORDS | PIPE_NAME)
}

fn is_reserved(byte: u8) -> bool {
    byte == 0 || (HOME as u8..=PIPE_NAME as u8).contains(&byte)
}

pub enum Node {
    Simple(Simple),
    Pipeline(Vec<Node>),
    /// Any compound command. Its branches and loops are taken to run once each, in order.
    Group {
        body: Vec<Node>,
        redirects: Vec<Redirect>,
        subshell: bool,
    },
    /// The list of a `for`.
    Words {
        words: Vec<Word>,
        text: Span,
    },
}

/// Part of the line.
#[derive(Clone)]
pub struct Span {
    line: Rc<str>,
    start: usize,
    end: usize,
}

pub struct Simple {
    pub assignments: Vec<Word>,
    pub words: Vec<Word>,
    pub redirects: Vec<Redirect>,
    pub text: Span,
}

/// A word without its quotes. A backslash marks each character that was quoted and would otherwise be special.
pub type Pattern = String;

#[derive(Default)]
pub struct Word {
    pub pattern: Pattern,
    /// Some of it is, so it stays a word even if it is empty.
    pub is_quoted: bool,
    /// What its substitutions run.
    pub runs: Vec<Node>,
}

pub struct Redirect {
    pub target: Target,
    pub is_stdin: bool,
    pub text: Span,
}

pub enum Target {
    Read(Word),
    Write(Word),
    ReadWrite(Word),
    Descriptor,
    HereString(Word),
    /// Filled in at the end of the line.
    Document(Rc<OnceCell<Document>>),
}

pub enum Document {
    Literal(String),
    Expanded(Word),
}

pub fn parse(line: &str, budget: &mut Budget) -> Result<Vec<Node>, Reason> {
    if line.len() > MAX_TEXT {
        return Err(Reason::TooLarge);
    }
    budget.spend(line.len())?;
    // Not `any`: with no early exit this is vectorized.
    if line.bytes().fold(false, |found, byte| found | is_reserved(byte)) {
        return Err(Reason::Syntax);
    }
    let mut reader =
        Reader { line: line.into(), text: line, at: 0, pending: Vec::new(), substitution: None, marks: None, budget };
    let nodes = reader.list()?;
    reader.read_documents()?;
    reader.require(reader.rest().is_empty())?;
    Ok(nodes)
}

struct Reader<'a> {
    line: Rc<str>,
    /// The line, up to the end of the here-document that is being read.
    text: &'a str,
    at: usize,
    pending: Vec<documents::Pending>,
    /// Within `$(…)`, whether that has had a here-document.
    substitution: Option<bool>,
    marks: Option<Rc<[rare::Mark]>>,
    budget: &'a mut Budget,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    #[inline]
    fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token.bytes().next() && self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    /// Takes text up to an ASCII byte for which `ends` holds.
    fn take_until(&mut self, ends: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.bytes().position(ends).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    fn require(&self, holds: bool) -> Result<(), Reason> {
        if holds { Ok(()) } else { Err(Reason::Syntax) }
    }

    fn expect(&mut self, token: &str) -> Result<(), Reason> {
        let found = self.eat(token);
        self.require(found)
    }

    fn span(&self, start: usize, end: usize) -> Span {
        Span { line: self.line.clone(), start, end }
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Reason>) -> Result<T, Reason> {
        self.budget.enter()?;
        let read = read(self)?;
        self.budget.leave();
        Ok(read)
    }
}

impl Span {
    pub fn as_str(&self) -> &str {
        self.line.get(self.start..self.end).unwrap_or_default()
    }
}

impl Node {
    fn subshell(body: Vec<Node>) -> Self {
        Self::Group { body, redirects: Vec::new(), subshell: true }
    }
}

/// Appends text in which nothing is special.
pub fn push_quoted(pattern: &mut Pattern, text: &str) {
    let mut from = 0;
    for (at, byte) in text.bytes().enumerate() {
        if matches!(byte, b'\\' | b'*' | b'?' | b'[' | b']' | b'{' | b'}' | b',' | b'~') {
            pattern.extend([&text[from..at], "\\"]);
            from = at;
        }
    }
    pattern.push_str(&text[from..]);
}

/// Whether the byte ends a word that is not quoted.
fn ends_word(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>')
}

fn in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The length of the `NAME=` or `NAME+=` that `text` starts with.
pub fn assignment(text: &str) -> Option<usize> {
    let name = text.bytes().position(|byte| !in_name(byte))?;
    let operator = ["=", "+="].into_iter().find(|operator| text[name..].starts_with(operator))?;
    (name > 0 && !text.starts_with(|first: char| first.is_ascii_digit())).then_some(name + operator.len())
}

/// A word that no shell has interpreted. `None` is one that is not known.
pub fn verbatim(text: Option<&str>) -> Pattern {
    let mut pattern = Pattern::new();
    match text.filter(|text| !text.bytes().any(is_reserved)) {
        Some(text) => push_quoted(&mut pattern, text),
        None => pattern.push(ANY_WORDS),
    }
    pattern
}
