//! One simple command: its own part, its files, and whatever it starts.

use super::{
    Input, Shell, expand,
    syntax::{self, Pattern},
    wrappers::{self, Started},
};
use crate::{Command, Kind, Part, Reason, What, Word, patch};
use std::{borrow::Cow, rc::Rc};

/// A simple command whose words have been expanded.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub assignments: &'a [Pattern],
    pub words: &'a [Pattern],
    /// The programs in its substitutions.
    pub substituted: &'a [String],
    pub text: &'a str,
}

impl Shell<'_> {
    /// A command's files follow it directly.
    pub(super) fn invoke(&mut self, invocation: Invocation, redirected: Vec<Part>) -> Result<(), Reason> {
        let Invocation { assignments, words, substituted, text } = invocation;
        if assignments.is_empty() && words.is_empty() {
            return redirected.into_iter().try_for_each(|file| self.push(file));
        }
        self.budget.spend(words.iter().map(|word| word.len() + size_of::<Word>()).sum())?;
        let mut command = Command {
            assignments: assignments.iter().map(|word| expand::assignment(word)).collect(),
            words: words.iter().map(|word| expand::word(word)).collect(),
            fed_by: [self.input.feeders(), substituted].concat(),
            runs_input: false,
        };
        let program = command.program().unwrap_or_default().to_owned();
        let arguments = words.get(1..).unwrap_or_default();
        let started = wrappers::started(&program, arguments);
        command.runs_input = started.iter().any(|started| self.is_fed(started));
        self.push(Part::new(text, What::Command(command)))?;
        redirected.into_iter().try_for_each(|file| self.push(file))?;

        // A command that it starts notes its own words.
        let handed_on = match &started[..] {
            [Started::Command { words: Cow::Borrowed(words), .. }] => words.len(),
            _ => 0,
        };
        let is_path = words.first().is_some_and(|program| program.contains('/'));
        self.possible_reads(assignments, text)?;
        self.possible_reads(words.get(usize::from(!is_path)..words.len() - handed_on).unwrap_or_default(), text)?;
        self.known_operands(&program, arguments, text)?;
        match program.as_str() {
            "cd" | "pushd" | "popd" => self.change_directory(&program, arguments),
            "apply_patch" | "applypatch" => self.patch(arguments, text),
            // These run it in the same shell, so a `cd` lasts.
            "eval" | "command" | "builtin" => started.into_iter().try_for_each(|it| self.start(it, invocation)),
            _ => started.into_iter().try_for_each(|it| self.subshell(|shell| shell.start(it, invocation))),
        }
    }

    /// Whether what is started is code that another program, or a variable, supplies.
    fn is_fed(&self, started: &Started) -> bool {
        match started {
            Started::Command { .. } => false,
            Started::Line(words) => words.iter().any(|word| word.contains(syntax::is_expansion)),
            Started::Input { is_stdin } | Started::ForeignInput { is_stdin } => {
                !is_stdin || matches!(self.input, Input::Pipe(_) | Input::Computed(_))
            }
        }
    }

    fn start(&mut self, started: Started, by: Invocation) -> Result<(), Reason> {
        let unknown = |reason| Part::unknown(by.text, Some(Kind::Shell), reason);
        self.budget.enter()?;
        match (started, self.input.clone()) {
            (Started::Command { words, directory }, _) => {
                if let Some(directory) = directory {
                    self.enter_directory(directory)?;
                }
                let (assignments, words) = wrappers::split_assignments(&words);
                self.invoke(Invocation { assignments, words, ..by }, Vec::new())?;
            }
            (Started::Line(words), _) => match expand::line(&words.join(" ")) {
                Some(line) => self.line(&line)?,
                None if wrappers::sets_up_environment(by.text) => {}
                None => self.push(unknown(Reason::Computed))?,
            },
            (Started::ForeignInput { .. }, _) | (Started::Input { is_stdin: true }, Input::Other) => {}
            (Started::Input { is_stdin: true }, Input::Text(text)) => {
                self.with_input(Some(Input::Other), |shell| shell.line(&text))?;
            }
            (Started::Input { is_stdin: true }, Input::Computed(_)) => self.push(unknown(Reason::Computed))?,
            (Started::Input { .. }, _) => self.push(unknown(Reason::Piped))?,
        }
        self.budget.leave();
        Ok(())
    }

    fn patch(&mut self, arguments: &[Pattern], text: &str) -> Result<(), Reason> {
        let patch = match (arguments.first(), &self.input) {
            (Some(word), _) => expand::line(word).map(Rc::from),
            (None, Input::Text(patch)) => Some(patch.clone()),
            (None, _) => None,
        };
        let Some((patch, directory)) = patch.zip(self.directory.literal()) else {
            return self.push(Part::unknown(text, Some(Kind::Write), Reason::Computed));
        };
        self.budget.spend(patch.len())?;
        patch::writes(&patch, &directory).try_for_each(|part| {
            self.budget.spend(directory.rest.len())?;
            self.push(part)
        })
    }
}
