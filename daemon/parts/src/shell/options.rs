//! Tells a program's options from its operands, as `getopt_long` does.

use super::syntax::Pattern;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument<'a> {
    /// Its name has no dashes, so a short option's is one letter.
    Option {
        name: &'a str,
        value: Option<&'a str>,
    },
    Operand(&'a str),
}

pub struct Arguments<'a> {
    words: &'a [Pattern],
    /// The names of the options that take a value, between spaces. After a `?`, only one that is attached.
    valued: &'a str,
    /// What is left of `-abc`.
    letters: &'a str,
    options_ended: bool,
}

impl<'a> Arguments<'a> {
    pub fn new(words: &'a [Pattern], valued: &'a str) -> Self {
        Self { words, valued, letters: "", options_ended: false }
    }

    /// The words that have not been read.
    pub fn rest(&self) -> &'a [Pattern] {
        self.words
    }

    fn next_word(&mut self) -> Option<&'a str> {
        let (word, rest) = self.words.split_first()?;
        self.words = rest;
        Some(word)
    }

    fn short_option(&mut self) -> Argument<'a> {
        let (name, attached) = self.letters.split_at(self.letters.ceil_char_boundary(1));
        let takes_value = lists(self.valued, name);
        if !takes_value && !self.valued.split(' ').any(|valued| valued.strip_prefix('?') == Some(name)) {
            self.letters = attached;
            return Argument::Option { name, value: None };
        }
        self.letters = "";
        let value = if attached.is_empty() { takes_value.then(|| self.next_word()).flatten() } else { Some(attached) };
        Argument::Option { name, value }
    }
}

impl<'a> Iterator for Arguments<'a> {
    type Item = Argument<'a>;

    fn next(&mut self) -> Option<Argument<'a>> {
        if !self.letters.is_empty() {
            return Some(self.short_option());
        }
        let word = self.next_word()?;
        if self.options_ended || word == "-" || !word.starts_with('-') {
            return Some(Argument::Operand(word));
        }
        let Some(name) = word.strip_prefix("--") else {
            self.letters = &word[1..];
            return Some(self.short_option());
        };
        if name.is_empty() {
            self.options_ended = true;
            return self.next_word().map(Argument::Operand);
        }
        Some(match name.split_once('=') {
            Some((name, value)) => Argument::Option { name, value: Some(value) },
            None => Argument::Option { name, value: lists(self.valued, name).then(|| self.next_word()).flatten() },
        })
    }
}

/// Whether `name` is one of `names`, which stand between spaces.
pub fn lists(names: &str, name: &str) -> bool {
    !name.is_empty() && names.as_bytes().split(|byte| *byte == b' ').any(|listed| listed == name.as_bytes())
}
