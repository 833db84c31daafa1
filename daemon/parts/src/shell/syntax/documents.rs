//! Here-documents.

use super::{Document, Reader, Target, Word, words::Quoting};
use crate::{Reason, glob::unescape};
use std::{cell::OnceCell, mem, rc::Rc};

/// A here-document whose text starts on the next line.
pub(super) struct Pending {
    delimiter: String,
    quoted: bool,
    strips_tabs: bool,
    document: Rc<OnceCell<Document>>,
}

impl Reader<'_> {
    pub(super) fn announce_document(&mut self, strips_tabs: bool) -> Result<Target, Reason> {
        let (start, rest) = (self.at, self.rest());
        let delimiter = unescape(&self.word()?.pattern).into_owned();
        let written = &rest[..self.at - start];
        self.require(!written.contains(['$', '`', '\n', '(']))?;
        let (quoted, document) = (written.contains(['\'', '"', '\\']), Rc::new(OnceCell::new()));
        self.pending.push(Pending { delimiter, quoted, strips_tabs, document: document.clone() });
        self.substitution = self.substitution.map(|_| true);
        Ok(Target::Document(document))
    }

    pub(super) fn read_documents(&mut self) -> Result<(), Reason> {
        for pending in mem::take(&mut self.pending) {
            let start = self.at;
            let end = self.skip_document(&pending)?;
            let body = &self.text[start..end];
            self.budget.spend(body.len())?;
            let mut document = if pending.quoted || memchr::memchr3(b'$', b'`', b'\\', body.as_bytes()).is_none() {
                Document::Literal(body.into())
            } else {
                Document::Expanded(self.expanded(start, end)?)
            };
            if pending.strips_tabs {
                let (Document::Literal(text) | Document::Expanded(Word { pattern: text, .. })) = &mut document;
                *text = text.split_inclusive('\n').map(|line| line.trim_start_matches('\t')).collect();
            }
            pending.document.get_or_init(|| document);
        }
        Ok(())
    }

    /// Moves past the delimiter's line, and returns where that line starts. Bash also takes the end of the text for it.
    fn skip_document(&mut self, pending: &Pending) -> Result<usize, Reason> {
        let mut joined = String::new();
        let mut start = self.at;
        while !self.rest().is_empty() {
            let rest = self.rest();
            let mut line = &rest[..memchr::memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len())];
            self.at += rest.len().min(line.len() + 1);
            if !pending.quoted && (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
                joined.push_str(&line[..line.len() - 1]);
                continue;
            }
            if !joined.is_empty() {
                joined.push_str(line);
                line = &joined;
            }
            let stripped = if pending.strips_tabs { line.trim_start_matches('\t') } else { line };
            if line == pending.delimiter || stripped == pending.delimiter {
                return Ok(start);
            }
            // Some versions of bash end both the document and the substitution at `EOF)`.
            let could_close = stripped.strip_prefix(&pending.delimiter).is_some_and(|rest| rest.contains(')'));
            self.require(!(self.substitution.is_some() && could_close))?;
            joined.clear();
            start = self.at;
        }
        Ok(self.at)
    }

    fn expanded(&mut self, start: usize, end: usize) -> Result<Word, Reason> {
        let outer = (self.text, self.at);
        (self.text, self.at) = (&self.text[..end], start);
        let mut word = Word::default();
        self.expanding_text(&mut word, Quoting::Document)?;
        (self.text, self.at) = outer;
        Ok(word)
    }
}
