//! Lists, pipelines, `if`, loops, simple commands and redirections.

use super::{Node, Reader, Redirect, Simple, Target, Word, assignment, ends_word, in_name, rare::Form};
use crate::Reason;

/// Reserved words that end a list.
const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];
/// Roughly what a command or a word costs to hold and to judge, beside its text.
const ITEM: usize = 128;

impl<'a> Reader<'a> {
    /// Reads up to whatever closes the list, and leaves that to the caller.
    pub(super) fn list(&mut self) -> Result<Vec<Node>, Reason> {
        let mut nodes = Vec::new();
        loop {
            self.skip_lines()?;
            if matches!(self.peek(), None | Some(b')' | b';')) || CLOSERS.contains(&self.keyword()) {
                return Ok(nodes);
            }
            let first = nodes.len();
            nodes.push(self.pipeline()?);
            while self.eat("&&") || self.eat("||") {
                self.skip_lines()?;
                nodes.push(self.pipeline()?);
            }
            let ends_case = self.rest().starts_with(";;") || self.rest().starts_with(";&");
            // There bash 5.2 loses a `;`, and makes one command of two.
            self.require(self.substitution != Some(true) || self.peek() != Some(b';'))?;
            if self.eat("&") {
                let background = nodes.split_off(first);
                nodes.push(Node::subshell(background));
            } else if ends_case || !(self.eat(";") || self.peek() == Some(b'\n')) {
                return Ok(nodes);
            }
        }
    }

    fn pipeline(&mut self) -> Result<Node, Reason> {
        while matches!(self.peek(), Some(b'!' | b't')) && (self.eat_keyword("!") || self.eat_time()) {}
        let first = self.command()?;
        if self.peek() != Some(b'|') || self.rest().starts_with("||") {
            return Ok(first);
        }
        let mut stages = vec![first];
        while !self.rest().starts_with("||") && (self.eat("|&") || self.eat("|")) {
            self.skip_lines()?;
            stages.push(self.command()?);
        }
        Ok(Node::Pipeline(stages))
    }

    fn eat_time(&mut self) -> bool {
        let found = self.eat_keyword("time");
        if found {
            self.eat_keyword("-p");
            self.eat_keyword("--");
        }
        found
    }

    pub(super) fn command(&mut self) -> Result<Node, Reason> {
        self.budget.spend(ITEM)?;
        let subshell = self.peek() == Some(b'(');
        let body = match self.keyword() {
            "" if self.rest().starts_with("((") => self.rare(Form::Arithmetic)?,
            "" if subshell => self.nested(|reader| reader.enclosed("(", ")"))?,
            "{" => self.nested(|reader| reader.enclosed("{", "}"))?,
            "if" => self.nested(Self::conditional)?,
            keyword @ ("while" | "until") => self.nested(|reader| reader.while_loop(keyword))?,
            keyword @ ("for" | "select") => self.nested(|reader| reader.for_loop(keyword))?,
            "[[" => self.rare(Form::Test)?,
            "case" => self.rare(Form::Case)?,
            "function" => return self.rare(Form::Function).map(Node::subshell),
            keyword if matches!(keyword, "coproc" | "!") || CLOSERS.contains(&keyword) => return Err(Reason::Syntax),
            _ => return self.simple(),
        };
        let mut redirects = Vec::new();
        self.skip_blanks();
        while let Some(redirect) = self.redirect()? {
            redirects.push(redirect);
            self.skip_blanks();
        }
        Ok(Node::Group { body, redirects, subshell })
    }

    fn enclosed(&mut self, open: &str, close: &str) -> Result<Vec<Node>, Reason> {
        self.expect(open)?;
        let body = self.list()?;
        self.require(close == ")" || self.keyword() == close)?;
        self.expect(close)?;
        Ok(body)
    }

    fn conditional(&mut self) -> Result<Vec<Node>, Reason> {
        let mut body = Vec::new();
        let mut keyword = "if";
        while self.eat_keyword(keyword) {
            body.extend(self.list()?);
            self.expect_keyword("then")?;
            body.extend(self.list()?);
            keyword = "elif";
        }
        if self.eat_keyword("else") {
            body.extend(self.list()?);
        }
        self.expect_keyword("fi")?;
        Ok(body)
    }

    fn while_loop(&mut self, keyword: &str) -> Result<Vec<Node>, Reason> {
        self.expect(keyword)?;
        let condition = self.list()?;
        self.loop_body(condition)
    }

    fn for_loop(&mut self, keyword: &str) -> Result<Vec<Node>, Reason> {
        let start = self.at;
        self.expect_keyword(keyword)?;
        let head = if self.rest().starts_with("((") {
            self.rare(Form::Arithmetic)?
        } else {
            let name = self.take_until(|byte| !in_name(byte));
            self.require(!name.is_empty())?;
            self.skip_lines()?;
            let mut words = Vec::new();
            if self.eat_keyword("in") {
                while self.at_word() {
                    self.budget.spend(ITEM)?;
                    words.push(self.word()?);
                    self.skip_blanks();
                }
            }
            vec![Node::Words { words, text: self.span(start, self.at) }]
        };
        self.skip_blanks();
        self.eat(";");
        self.skip_lines()?;
        self.loop_body(head)
    }

    fn loop_body(&mut self, mut head: Vec<Node>) -> Result<Vec<Node>, Reason> {
        self.require(self.keyword() == "do")?;
        head.extend(self.enclosed("do", "done")?);
        Ok(head)
    }

    fn simple(&mut self) -> Result<Node, Reason> {
        let (start, mut end) = (self.at, self.at);
        let (mut assignments, mut words, mut redirects) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            self.budget.spend(ITEM)?;
            if let Some(redirect) = self.redirect()? {
                redirects.push(redirect);
            } else if self.at_word() {
                let written = self.rest();
                let mut word = self.word()?;
                let name = assignment(written).or_else(|| assignment_to_item(written));
                if name == Some(written.len() - self.rest().len()) && self.peek() == Some(b'(') {
                    word.push_expansion(super::ONE_WORD, self.rare(Form::Array)?);
                    self.require(!self.at_word())?;
                }
                if words.is_empty() && name.is_some() {
                    assignments.push(word);
                } else {
                    self.require(!words.is_empty() || !could_assign(written, &word))?;
                    words.push(word);
                }
            } else if self.peek() == Some(b'(') && words.len() == 1 && assignments.is_empty() {
                self.at = start;
                return self.rare(Form::Function).map(Node::subshell);
            } else {
                self.require(end > start)?;
                return Ok(Node::Simple(Simple { assignments, words, redirects, text: self.span(start, end) }));
            }
            end = self.at;
            self.skip_blanks();
        }
    }

    fn redirect(&mut self) -> Result<Option<Redirect>, Reason> {
        let start = self.at;
        let descriptor = self.descriptor();
        // Bash joins the lines first, and an operator may be split over them.
        let split = ["\\\n<", "\\\n>", "\\\n\\", "&\\\n>", "&\\\n\\", "<<\\\n"];
        if self.peek().is_some_and(|byte| matches!(byte, b'\\' | b'&' | b'<')) {
            self.require(!split.iter().any(|split| self.rest().starts_with(split)))?;
        }
        let operators = ["<<<", "<<-", "<<", "<>", "<&", "<(", "<", ">>", ">|", ">&", ">(", ">", "&>>", "&>"];
        let could_be = matches!(self.peek(), Some(b'<' | b'>')) || descriptor.is_empty() && self.peek() == Some(b'&');
        let operator = if could_be { operators.into_iter().find(|operator| self.eat(operator)) } else { None };
        let Some(operator) = operator.filter(|operator| !operator.ends_with('(')) else {
            self.at = start;
            return Ok(None);
        };
        self.skip_blanks();
        self.require(self.at_word())?;
        let target = match operator {
            "<<" | "<<-" => self.announce_document(operator == "<<-")?,
            // What follows the dash at once is a word of its own.
            "<&" | ">&" if self.eat("-") => Target::Descriptor,
            _ => match (operator, self.word()?) {
                ("<&" | ">&", word) if is_number(word.pattern.trim_end_matches('-')) => Target::Descriptor,
                ("<<<", word) => Target::HereString(word),
                ("<>", word) => Target::ReadWrite(word),
                ("<" | "<&", word) => Target::Read(word),
                (_, word) => Target::Write(word),
            },
        };
        let is_stdin = operator.starts_with('<') && descriptor.bytes().all(|digit| digit == b'0');
        Ok(Some(Redirect { target, is_stdin, text: self.span(start, self.at) }))
    }

    /// Takes a number or a `{name}`, which is a descriptor if an operator follows.
    fn descriptor(&mut self) -> &'a str {
        let (start, rest) = (self.at, self.rest());
        if !self.eat("{") {
            return self.take_until(|byte| !byte.is_ascii_digit());
        }
        if self.take_until(|byte| !in_name(byte)).is_empty() || !self.eat("}") {
            self.at = start;
        }
        &rest[..self.at - start]
    }

    fn at_word(&self) -> bool {
        self.peek().is_some_and(|byte| !ends_word(byte)) || self.at_process_substitution()
    }

    /// The next word as it is written, if it is short enough to be a reserved one.
    fn keyword(&self) -> &'a str {
        let rest = self.rest();
        let mut bytes = rest.bytes().chain([b' ']).take("function ".len());
        bytes.position(ends_word).map_or("", |length| &rest[..length])
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        let found = self.keyword() == keyword && self.eat(keyword);
        self.skip_blanks();
        found
    }

    fn expect_keyword(&mut self, keyword: &str) -> Result<(), Reason> {
        let found = self.eat_keyword(keyword);
        self.require(found)
    }

    /// Also skips a comment, up to the end of its line.
    fn skip_blanks(&mut self) {
        loop {
            self.take_until(|byte| byte != b' ' && byte != b'\t');
            if !self.eat("\\\n") {
                break;
            }
        }
        if self.peek() == Some(b'#') {
            self.take_until(|byte| byte == b'\n');
        }
    }

    fn skip_lines(&mut self) -> Result<(), Reason> {
        self.skip_blanks();
        while self.eat("\n") {
            self.read_documents()?;
            self.skip_blanks();
        }
        Ok(())
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The length of `NAME[INDEX]=`, where the index is too plain to hide the end of the word.
fn assignment_to_item(written: &str) -> Option<usize> {
    let name = written.bytes().position(|byte| !in_name(byte)).filter(|&length| length > 0)?;
    let index = written[name..].strip_prefix('[')?;
    let length = index.bytes().position(|byte| !in_name(byte) && !b"$\"+-".contains(&byte))?;
    let operator = ["]=", "]+="].into_iter().find(|operator| index[length..].starts_with(operator))?;
    index[..length].matches('"').count().is_multiple_of(2).then_some(name + 1 + length + operator.len())
}

/// Whether bash might take this first word for more than a program: `a[1 + 1]=x`, or an assignment or a reserved word
/// that is broken over two lines.
fn could_assign(written: &str, word: &Word) -> bool {
    let name = written.bytes().position(|byte| !in_name(byte) && byte != b'+').unwrap_or(written.len());
    let broken = |at: usize| written.get(at..).is_some_and(|rest| rest.starts_with("\\\n"));
    let reserved = matches!(word.pattern.as_str(), "!" | "{" | "}" | "[[") && broken(1);
    name > 0 && (written[name..].starts_with('[') || broken(name) && !is_whole(written, name)) || reserved
}

/// Whether the word ends with the line that is continued at `at`, as in `make\` before an indented line.
fn is_whole(written: &str, at: usize) -> bool {
    let is_reserved =
        matches!(&written[..at], "if" | "while" | "until" | "for" | "select" | "case" | "time" | "coproc");
    written[at + 2..].starts_with([' ', '\t']) && !is_reserved && !CLOSERS.contains(&&written[..at])
}
