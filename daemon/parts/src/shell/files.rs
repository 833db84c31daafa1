//! The directory in force, and the files that a line names from there.

use super::{
    Input, MAX_PATH, Shell, expand,
    operands::{self, Access},
    syntax::{self, PIPE_NAME, Pattern},
};
use crate::{Base, File, Part, Path, Reach, Reason, What, glob};
use std::rc::Rc;

#[derive(Clone)]
pub struct Directory {
    path: Rc<Path>,
    /// After `cd "$dir"`, `path` is only the last one that was known.
    is_literal: bool,
}

/// For `cd -` and `popd`.
#[derive(Default)]
pub struct History {
    pub previous: Option<Directory>,
    pushed: Vec<Directory>,
}

impl Directory {
    pub fn new(path: Option<Path>) -> Self {
        Self { is_literal: path.is_some(), path: path.unwrap_or_default().into() }
    }

    pub fn literal(&self) -> Option<Path> {
        self.is_literal.then(|| Path::clone(&self.path))
    }

    /// The files that a word names, and whether that is more than a guess.
    fn locate(&self, word: &str) -> Option<(Path, Reach, bool)> {
        let Some(pattern) = expand::path(word) else {
            let folder = expand::folder(word).filter(|folder| folder.len() < word.len())?;
            return self.locate(folder).map(|(path, reach, _)| (path, reach, false));
        };
        let is_sure = self.is_literal || pattern.starts_with(['/', '~']);
        // In `cd "$dir"; cd ..` that would lead away from the last known directory, and not back to it.
        if !is_sure && pattern.starts_with("..") {
            return None;
        }
        let (path, reach) = glob::locate(&self.path, &pattern);
        Some((path, reach, is_sure))
    }
}

impl Shell<'_> {
    pub(super) fn change_directory(&mut self, program: &str, arguments: &[Pattern]) -> Result<(), Reason> {
        let target = arguments.iter().find(|word| *word == "-" || !word.starts_with('-')).map(String::as_str);
        let (here, lost) = (self.directory.clone(), Directory { is_literal: false, ..self.directory.clone() });
        match (program, target) {
            ("cd", None) => self.enter_directory("~")?,
            ("popd", None) => self.directory = self.history.pushed.pop().unwrap_or(lost),
            (_, Some("-")) => self.directory = self.history.previous.take().unwrap_or(lost),
            ("cd" | "pushd", Some(target)) if !target.starts_with('+') => self.enter_directory(target)?,
            _ => self.directory = lost,
        }
        if program == "pushd" {
            self.history.pushed.push(here.clone());
        }
        self.history.previous = Some(here);
        Ok(())
    }

    pub(super) fn enter_directory(&mut self, word: &str) -> Result<(), Reason> {
        self.budget.spend(self.directory.path.rest.len())?;
        match self.directory.locate(word) {
            Some((path, reach, true)) => {
                self.directory = Directory { path: path.into(), is_literal: reach == Reach::Itself }
            }
            _ => self.directory.is_literal = false,
        }
        Ok(())
    }

    /// Notes a redirection to or from a file, and returns what reading from that gives.
    pub(super) fn open(
        &mut self,
        word: syntax::Word,
        accesses: &[Access],
        text: &str,
        files: &mut Vec<Part>,
    ) -> Result<Input, Reason> {
        let first = self.parts.len();
        let mut input = Input::Other;
        for word in self.expand(vec![word])? {
            if word.strip_prefix(PIPE_NAME) == Some("") {
                input = Input::Pipe(self.programs_since(first).into());
                continue;
            }
            let located = self.directory.locate(&word);
            if let Some((path, ..)) = located.as_ref().filter(|(path, _, is_sure)| *is_sure && is_descriptor(path)) {
                input = if path.name() == "null" { Input::Other } else { Input::Pipe(self.input.feeders().into()) };
                continue;
            }
            for &access in accesses {
                let definite = matches!(located, Some((_, Reach::Itself, true)));
                if !definite {
                    files.push(self.file(access, File { path: None, reach: Reach::Itself, definite: true }, text)?);
                }
                if let Some((path, reach, _)) = located.clone() {
                    files.push(self.file(access, File { path: Some(path), reach, definite }, text)?);
                }
            }
        }
        Ok(input)
    }

    pub(super) fn possible_reads(&mut self, words: &[Pattern], text: &str) -> Result<(), Reason> {
        let names = words.iter().filter(|word| !word.contains('\n')).flat_map(|word| operands::candidates(word));
        names.into_iter().try_for_each(|name| self.possible(Access::Read, name, false, text))
    }

    pub(super) fn known_operands(&mut self, program: &str, arguments: &[Pattern], text: &str) -> Result<(), Reason> {
        let operands = operands::known(program, arguments);
        operands.iter().try_for_each(|operand| self.possible(operand.access, &operand.pattern, operand.recursive, text))
    }

    fn possible(&mut self, access: Access, word: &str, recursive: bool, text: &str) -> Result<(), Reason> {
        // Escapes may double its length.
        let located = if word.len() <= 2 * MAX_PATH { self.directory.locate(word) } else { None };
        let Some((path, reach, _)) = located.filter(|(path, ..)| !is_descriptor(path)) else { return Ok(()) };
        // Of `~/$name`, not all of `~` is meant.
        let recursive = recursive && !word.contains(syntax::is_expansion);
        let reach = match reach {
            Reach::Itself if recursive => Reach::Below,
            Reach::Matching(names) if recursive => Reach::Matching([names, vec!["**".into()]].concat()),
            reach => reach,
        };
        let part = self.file(access, File { path: Some(path), reach, definite: false }, text)?;
        self.push(part)
    }

    fn file(&mut self, access: Access, file: File, text: &str) -> Result<Part, Reason> {
        self.budget.spend(self.directory.path.rest.len())?;
        Ok(Part::new(text, if access == Access::Read { What::Read(file) } else { What::Write(file) }))
    }
}

fn is_descriptor(path: &Path) -> bool {
    let is_numbered = |folder| path.rest.strip_prefix(folder).is_some_and(|number: &str| number.parse::<u32>().is_ok());
    path.base == Base::Root
        && (matches!(path.rest.as_str(), "dev/null" | "dev/stdin" | "dev/stdout" | "dev/stderr" | "dev/tty")
            || is_numbered("dev/fd/")
            || is_numbered("proc/self/fd/"))
}
