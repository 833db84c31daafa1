//! What a call does, piece by piece.

use crate::{Command, Kind, Path, Reach};
use serde_json::Value;
use url::Url;

/// How much of a part's text is kept to be quoted.
const MAX_QUOTE: usize = 300;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parts {
    /// The kind of the call as a whole. A script has none.
    pub kind: Option<Kind>,
    /// May be empty: a poll, a comment, or a script that calls nothing.
    pub list: Vec<Part>,
    /// Where a literal `cd` leaves the shell, for a tool whose next call starts there.
    pub last_cd: Option<Path>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// As the agent wrote it, cut short if it is long. It may hold a secret.
    pub text: String,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq)]
pub enum What {
    Command(Command),
    Read(File),
    Write(File),
    /// One address. A web search has none.
    Fetch(Option<String>),
    Call(Call),
    Unknown(Unknown),
}

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// `None` for a redirection whose target is not literal: it meets no rule on paths, but still needs an allow.
    pub path: Option<Path>,
    pub reach: Reach,
    /// False where it is only inferred from a command's words. That meets only deny and ask rules on paths.
    pub definite: bool,
}

/// A script's `tools.NAME(…)`. Its own parts come from its own [`Tool`](crate::Tool).
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: String,
    /// What the script computes is a value for which [`is_unknown`](crate::is_unknown) holds.
    pub arguments: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unknown {
    /// `None` in a script, where it could be a call to any tool.
    pub kind: Option<Kind>,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// `eval "$x"`, `sh -c "$x"`, or an argument that a script computes.
    Computed,
    /// A shell that takes its commands from a pipe.
    Piped,
    /// A syntax error, or a form that the reader does not understand.
    Syntax,
    /// An argument is missing or has the wrong type.
    Argument,
    /// `tools[name]`, or `tools` passed on as a value.
    Tools,
    TooLarge,
    TooDeep,
}

impl Reason {
    /// Completes "it cannot be read, because …".
    pub fn text(self) -> &'static str {
        match self {
            Self::Computed => "what it does is computed when it runs",
            Self::Piped => "the shell takes its commands from a pipe",
            Self::Syntax => "its syntax is wrong or unusual",
            Self::Argument => "an argument is missing or has the wrong type",
            Self::Tools => "it uses `tools` other than as tools.NAME(…)",
            Self::TooLarge => "it is too large",
            Self::TooDeep => "it is nested too deeply",
        }
    }
}

impl Part {
    pub(crate) fn new(text: &str, what: What) -> Self {
        let kept = &text[..text.floor_char_boundary(MAX_QUOTE)];
        Self { text: if kept.len() < text.len() { format!("{kept}…") } else { kept.into() }, what }
    }

    pub(crate) fn unknown(text: &str, kind: Option<Kind>, reason: Reason) -> Self {
        Self::new(text, What::Unknown(Unknown { kind, reason }))
    }

    /// `None` for a script's call, and for what is unknown in a script.
    pub fn kind(&self) -> Option<Kind> {
        match &self.what {
            What::Command(_) => Some(Kind::Shell),
            What::Read(_) => Some(Kind::Read),
            What::Write(_) => Some(Kind::Write),
            What::Fetch(_) => Some(Kind::Fetch),
            What::Call(_) => None,
            What::Unknown(unknown) => unknown.kind,
        }
    }

    /// What the audit trail may keep: the program with its subcommand, the path, the host, or the tool's name. `None`
    /// where that is not known, and for a possible read, which is just an argument.
    pub fn summary(&self) -> Option<String> {
        match &self.what {
            What::Command(command) => command.summary(),
            What::Read(File { definite: false, .. }) | What::Unknown(_) => None,
            What::Read(file) | What::Write(file) => file.path.as_ref().map(Path::to_string),
            What::Fetch(url) => Url::parse(url.as_ref()?).ok()?.host_str().map(Into::into),
            What::Call(call) => Some(call.name.clone()),
        }
    }
}
