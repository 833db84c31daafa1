//! Splits a rule's command into words, with a shell's quotes.

use super::{Fault, glob::Glob};

pub const MAX_WORDS: usize = 32;

pub struct Written {
    /// The byte at which it starts.
    pub at: usize,
    /// What was quoted is escaped.
    pub glob: String,
    pub is_pipe: bool,
}

pub fn split(text: &str) -> Result<Vec<Written>, Fault> {
    let mut words = Vec::new();
    let mut letters = text.char_indices().peekable();
    while let Some(&(at, first)) = letters.peek() {
        if first.is_whitespace() || first == '|' {
            words.extend((first == '|').then(|| Written { at, glob: "|".into(), is_pipe: true }));
            letters.next();
            continue;
        }
        let mut glob = String::new();
        while let Some((here, letter)) = letters.next_if(|(_, letter)| !letter.is_whitespace() && *letter != '|') {
            match letter {
                '\'' | '"' => {
                    let end = letters.find(|(_, next)| *next == letter);
                    let (end, _) = end.ok_or_else(|| Fault::new(here, "this quote is not closed"))?;
                    glob += &Glob::escape(&text[here + 1..end]);
                }
                '\\' => glob += &Glob::escape(&letters.next().map_or('\\', |(_, next)| next).to_string()),
                ';' | '&' | '(' | ')' | '`' => {
                    return Err(Fault::new(here, "each command of a line is judged by itself, so give one"));
                }
                '<' | '>' => {
                    return Err(Fault::new(here, "a redirection is judged as local:read or local:write, by its path"));
                }
                '$' if text[here..].starts_with("$HOME") && glob.is_empty() => {
                    letters.nth("HOME".len() - 1);
                    glob.push('~');
                }
                '$' => return Err(Fault::new(here, "a rule expands no variable. * stands for any word")),
                letter => glob.push(letter),
            }
        }
        if words.len() == MAX_WORDS {
            return Err(Fault::new(at, format!("a rule's command has at most {MAX_WORDS} words")));
        }
        // `[` is a program, and `{}` is find's.
        let glob = if ["[", "[[", "{}"].contains(&glob.as_str()) { Glob::escape(&glob) } else { glob };
        words.push(Written { at, glob, is_pipe: false });
    }
    Ok(words)
}

/// The word as a rule must write it to mean just that.
pub fn quote(word: &str) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_./=+:@%,~".contains(letter);
    word.chars().flat_map(|letter| (!is_plain(letter)).then_some('\\').into_iter().chain([letter])).collect()
}
