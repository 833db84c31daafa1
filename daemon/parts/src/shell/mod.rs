//! The parts of a shell line.

mod expand;
mod files;
mod invoke;
mod operands;
mod options;
mod syntax;
mod wrappers;

use crate::{
    Kind, Part, Path, Reason, What,
    budget::{Budget, MAX_PARTS},
};
use files::{Directory, History};
use invoke::Invocation;
use operands::Access;
use std::{mem, rc::Rc};
use syntax::{Document, Node, Pattern, Redirect, Simple, Target};

/// Linux takes no longer path.
const MAX_PATH: usize = 4096;
/// How many programs are remembered as feeding one command.
const MAX_FEEDERS: usize = 16;

/// Follows a line as a shell would, and notes what it does.
pub struct Shell<'a> {
    parts: &'a mut Vec<Part>,
    budget: &'a mut Budget,
    directory: Directory,
    history: History,
    input: Input,
}

/// What a command's standard input is.
#[derive(Clone, Default)]
enum Input {
    /// A file, or whatever the agent gives it.
    #[default]
    Other,
    /// The output of these programs.
    Pipe(Rc<[String]>),
    Text(Rc<str>),
    /// Text that has the output of these programs in it, or a variable.
    Computed(Rc<[String]>),
}

impl<'a> Shell<'a> {
    pub fn new(directory: Option<Path>, parts: &'a mut Vec<Part>, budget: &'a mut Budget) -> Self {
        Self { parts, budget, directory: Directory::new(directory), history: History::default(), input: Input::Other }
    }

    /// Where a literal `cd` has left the shell.
    pub fn last_cd(self) -> Option<Path> {
        self.directory.literal().filter(|_| self.history.previous.is_some())
    }

    pub fn read_line(&mut self, line: &str) {
        self.or_unknown(line, |shell| shell.line(line));
    }

    /// A program and its arguments, which no shell interprets. `None` is a word that is not known.
    pub fn read_words<'w>(&mut self, words: impl Iterator<Item = Option<&'w str>> + Clone) {
        let text = words.clone().map(|word| word.unwrap_or("…")).collect::<Vec<_>>().join(" ");
        let words: Vec<Pattern> = words.map(syntax::verbatim).collect();
        let invocation = Invocation { assignments: &[], words: &words, substituted: &[], text: &text };
        self.or_unknown(&text, |shell| shell.invoke(invocation, Vec::new()));
    }

    fn or_unknown(&mut self, text: &str, read: impl FnOnce(&mut Self) -> Result<(), Reason>) {
        let depth = self.budget.depth;
        if let Err(reason) = read(self) {
            self.budget.depth = depth;
            self.parts.push(Part::unknown(text, Some(Kind::Shell), reason));
        }
    }

    fn push(&mut self, part: Part) -> Result<(), Reason> {
        self.parts.push(part);
        if self.parts.len() > MAX_PARTS { Err(Reason::TooLarge) } else { Ok(()) }
    }

    fn line(&mut self, line: &str) -> Result<(), Reason> {
        let nodes = syntax::parse(line, self.budget)?;
        self.nodes(nodes)
    }

    fn nodes(&mut self, nodes: Vec<Node>) -> Result<(), Reason> {
        nodes.into_iter().try_for_each(|node| self.node(node))
    }

    fn node(&mut self, node: Node) -> Result<(), Reason> {
        match node {
            Node::Simple(simple) => self.simple(simple),
            Node::Pipeline(stages) => self.pipeline(stages),
            Node::Group { body, redirects, subshell } => {
                let (input, files) = self.redirect(redirects)?;
                self.parts.extend(files);
                self.with_input(
                    input,
                    |shell| if subshell { shell.subshell(|it| it.nodes(body)) } else { shell.nodes(body) },
                )
            }
            Node::Words { words, text } => {
                let words = self.expand(words)?;
                self.possible_reads(&words, text.as_str())
            }
        }
    }

    fn pipeline(&mut self, stages: Vec<Node>) -> Result<(), Reason> {
        let (mut input, mut feeders) = (None, self.input.feeders().to_vec());
        for stage in stages {
            let first = self.parts.len();
            self.with_input(input, |shell| shell.subshell(|shell| shell.node(stage)))?;
            self.add_programs(first, &mut feeders);
            input = Some(Input::Pipe(feeders.as_slice().into()));
        }
        Ok(())
    }

    fn subshell(&mut self, read: impl FnOnce(&mut Self) -> Result<(), Reason>) -> Result<(), Reason> {
        let outer = (self.directory.clone(), mem::take(&mut self.history));
        let read = read(self);
        (self.directory, self.history) = outer;
        read
    }

    fn with_input(
        &mut self,
        input: Option<Input>,
        read: impl FnOnce(&mut Self) -> Result<(), Reason>,
    ) -> Result<(), Reason> {
        let outer = input.map(|input| mem::replace(&mut self.input, input));
        let read = read(self);
        if let Some(outer) = outer {
            self.input = outer;
        }
        read
    }

    /// Adds the programs of the parts from `first` on.
    fn add_programs(&self, first: usize, programs: &mut Vec<String>) {
        for part in &self.parts[first..] {
            if let What::Command(command) = &part.what
                && let Some(program) = command.program().filter(|program| program.len() < 256)
                && programs.len() < MAX_FEEDERS
                && !programs.iter().any(|known| known == program)
            {
                programs.push(program.into());
            }
        }
    }

    fn programs_since(&self, first: usize) -> Vec<String> {
        let mut programs = Vec::new();
        self.add_programs(first, &mut programs);
        programs
    }

    fn substitute(&mut self, word: syntax::Word) -> Result<Pattern, Reason> {
        self.nodes(word.runs)?;
        Ok(word.pattern)
    }

    fn expand(&mut self, words: Vec<syntax::Word>) -> Result<Vec<Pattern>, Reason> {
        let mut expanded = Vec::with_capacity(words.len());
        for word in words {
            let is_quoted = word.is_quoted;
            expand::braces(self.substitute(word)?, is_quoted, &mut expanded, self.budget)?;
        }
        Ok(expanded)
    }

    fn simple(&mut self, Simple { assignments, words, redirects, text }: Simple) -> Result<(), Reason> {
        let first = self.parts.len();
        let assignments = assignments.into_iter().map(|word| self.substitute(word)).collect::<Result<Vec<_>, _>>()?;
        let words = self.expand(words)?;
        let substituted = self.programs_since(first);
        let (input, files) = self.redirect(redirects)?;
        let invocation =
            Invocation { assignments: &assignments, words: &words, substituted: &substituted, text: text.as_str() };
        self.with_input(input, |shell| shell.invoke(invocation, files))
    }

    /// Returns what becomes of standard input, and the parts for the files.
    fn redirect(&mut self, redirects: Vec<Redirect>) -> Result<(Option<Input>, Vec<Part>), Reason> {
        let (mut stdin, mut files) = (None, Vec::new());
        for Redirect { target, is_stdin, text } in redirects {
            let (first, text) = (self.parts.len(), text.as_str());
            let input = match target {
                Target::Descriptor => Input::Pipe(self.input.feeders().into()),
                Target::Read(word) => self.open(word, &[Access::Read], text, &mut files)?,
                Target::Write(word) => self.open(word, &[Access::Write], text, &mut files)?,
                Target::ReadWrite(word) => self.open(word, &[Access::Read, Access::Write], text, &mut files)?,
                Target::HereString(word) => self.text_input(word, first)?,
                Target::Document(document) => match Rc::into_inner(document).and_then(|cell| cell.into_inner()) {
                    Some(Document::Literal(text)) => Input::Text(text.into()),
                    Some(Document::Expanded(word)) => self.text_input(word, first)?,
                    None => return Err(Reason::Syntax),
                },
            };
            if is_stdin {
                stdin = Some(input);
            }
        }
        Ok((stdin, files))
    }

    fn text_input(&mut self, word: syntax::Word, first: usize) -> Result<Input, Reason> {
        let text = expand::line(&self.substitute(word)?);
        Ok(text.map_or_else(|| Input::Computed(self.programs_since(first).into()), |text| Input::Text(text.into())))
    }
}

impl Input {
    fn feeders(&self) -> &[String] {
        match self {
            Self::Pipe(programs) | Self::Computed(programs) => programs,
            Self::Other | Self::Text(_) => &[],
        }
    }
}
