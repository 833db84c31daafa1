//! A simple command, with its quoting removed and its braces expanded.

use crate::path::last_name;

/// Programs whose first operand is a subcommand. Of any other it may be a secret.
#[rustfmt::skip]
const WITH_SUBCOMMANDS: &[&str] = &[
    "apk", "apt", "apt-get", "aws", "az", "bazel", "brew", "buf", "bun", "bundle", "cabal", "cargo", "composer",
    "conda", "dart", "deno", "dnf", "docker", "docker-compose", "dotnet", "flutter", "gcloud", "gem", "gh", "git",
    "glab", "go", "gradle", "gradlew", "hatch", "helm", "hg", "jj", "just", "kubectl", "make", "mix", "mvn", "mvnw",
    "nix", "npm", "npx", "pdm", "pip", "pip3", "pipenv", "pipx", "pnpm", "podman", "poetry", "pre-commit", "pulumi",
    "rails", "rake", "ruff", "rustup", "sbt", "stack", "svn", "swift", "systemctl", "terraform", "tofu", "twine", "uv",
    "uvx", "yarn", "zig",
];
const MAX_BEFORE_SUBCOMMAND: usize = 8;
/// Options that are sure to take the next word as their value.
const TAKE_A_VALUE: [(&str, &[&str]); 7] = [
    ("git", &["-C", "-c", "-m", "-am", "-F", "--message", "--git-dir", "--work-tree"]),
    ("gh", &["-R", "--repo", "--title", "--body"]),
    ("npm", &["--prefix", "-w", "--workspace"]),
    ("make", &["-C", "-f"]),
    ("cargo", &["-p", "--package", "--manifest-path"]),
    ("docker", &["-H", "--context"]),
    ("kubectl", &["-n", "--namespace", "--context"]),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Command {
    /// Each `NAME=value` before the program, as one word.
    pub assignments: Vec<Word>,
    /// The program, then its arguments. Empty where the command only assigns.
    pub words: Vec<Word>,
    /// The base names of the programs whose output reaches it, by a pipe or by a substitution in its words.
    pub fed_by: Vec<String>,
    /// It runs what it is fed as code: `… | sh`, `… | python3`, `bash <(…)`, `sh -c "$(…)"`, `eval "$(…)"`.
    pub runs_input: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Word {
    /// A leading `~` or `$HOME` is written `~`.
    Literal(String),
    /// A pattern that the shell replaces with file names, in the syntax of [`glob_matches`](crate::glob_matches).
    Glob(String),
    /// Has an expansion. `prefix` and `suffix` are the literal text around the unknown stretch, and may be empty.
    /// If it `splits`, it may become any number of words, of which only the first has the prefix.
    Unknown { prefix: String, suffix: String, splits: bool },
}

impl Command {
    /// The program's base name, where that is literal: `python` for `"$VENV"/bin/python` too.
    pub fn program(&self) -> Option<&str> {
        self.words.first()?.base_name()
    }

    /// Some of the program's options that take the next word as their value.
    pub fn options_with_values(&self) -> &'static [&'static str] {
        let program = self.program();
        TAKE_A_VALUE.iter().find(|(name, _)| Some(*name) == program).map_or(&[], |(_, options)| options)
    }

    pub fn has_subcommands(&self) -> bool {
        self.program().is_some_and(|program| WITH_SUBCOMMANDS.contains(&program))
    }

    /// The word that is known to be a subcommand, and its position: `status` in `git -C src status -s`.
    pub fn subcommand(&self) -> Option<(usize, &str)> {
        let mut words = self.words.iter().map(Word::literal).enumerate().skip(1).take(MAX_BEFORE_SUBCOMMAND);
        let (at, word) = loop {
            match words.next().and_then(|(at, word)| Some((at, word?)))? {
                (_, option) if self.options_with_values().contains(&option) => drop(words.next()),
                (_, option) if option.starts_with('-') => {}
                operand => break operand,
            }
        };
        let is_name = word.len() <= 24
            && word.starts_with(|first: char| first.is_ascii_lowercase())
            && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-_:".contains(&byte));
        (is_name && self.has_subcommands()).then_some((at, word))
    }

    /// The program as it was written, with its subcommand.
    pub fn summary(&self) -> Option<String> {
        let program = self.words.first()?.literal()?;
        Some(self.subcommand().map_or_else(|| program.into(), |(_, subcommand)| format!("{program} {subcommand}")))
    }
}

impl Word {
    pub fn literal(&self) -> Option<&str> {
        match self {
            Self::Literal(text) => Some(text),
            _ => None,
        }
    }

    /// Whether this word, or one of those that it becomes, could be `text`.
    pub fn could_be(&self, text: &str) -> bool {
        match self {
            Self::Literal(literal) => literal == text,
            Self::Glob(pattern) => crate::glob_matches(pattern, text),
            Self::Unknown { splits: true, .. } => true,
            Self::Unknown { prefix, suffix, .. } => {
                text.strip_prefix(prefix).is_some_and(|rest| rest.ends_with(suffix))
            }
        }
    }

    pub(crate) fn base_name(&self) -> Option<&str> {
        match self {
            Self::Literal(text) => Some(last_name(text)),
            Self::Glob(_) => None,
            Self::Unknown { suffix, .. } => suffix.rsplit_once('/').map(|(_, name)| name),
        }
    }
}
