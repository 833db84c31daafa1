//! A rule's conditions: read and checked once, when it is saved, and then tried on the parts of a call.

mod command;
mod comparison;
mod decimal;
mod glob;
mod paths;
mod request;
mod truth;
mod words;
mod workplace;

pub(crate) use command::{CommandPattern, first_words, is_option};
pub(crate) use comparison::{Comparison, check_field, host_of};
pub(crate) use glob::Glob;
pub use request::{RequestCondition, RequestLine};
pub use truth::Doubt;
pub(crate) use truth::Truth;
pub(crate) use words::quote;
pub(crate) use workplace::{Location, MAX_PATH};
pub use workplace::{Workplace, check_directory};

use crate::validate::{Invalid, quoted};
use paths::Paths;
use toolgate_api::{Action, LocalKind, Policy};

/// In each list of one rule.
pub const MAX_CONDITIONS: usize = 256;
const MAX_TEXT: usize = 1024;

pub(crate) struct Condition {
    pub commands: Vec<CommandPattern>,
    pub paths: Option<Paths>,
    pub comparisons: Vec<Comparison>,
}

impl Condition {
    pub fn new(policy: &Policy) -> Result<Self, Invalid> {
        let (when, refuses) = (&policy.when, policy.action != Action::Allow);
        check_list("command", &when.command)?;
        check_list("path", &when.path)?;
        check_list("where", &when.arguments)?;
        check_kinds(policy)?;
        let comparisons = each("where", &when.arguments, comparison::EXAMPLE, Comparison::new)?;
        for (later, comparison) in comparisons.iter().enumerate() {
            if let Some(earlier) = comparisons[..later].iter().position(|other| other.excludes(comparison)) {
                let [one, other] = [earlier, later].map(|at| quoted(&when.arguments[at]));
                let fix = "All of a rule's comparisons must hold: for either of them, write two rules";
                let message = format!("{other} could never hold together with {one}. {fix}");
                return Err(Invalid::new(format!("when.where[{later}]"), message));
            }
        }
        Ok(Self {
            commands: each("command", &when.command, command::EXAMPLE, |text| CommandPattern::new(text, refuses))?,
            paths: (!when.path.is_empty()).then(|| Paths::new(&when.path)).transpose()?,
            comparisons,
        })
    }
}

/// Refuses a condition on something that the rule's calls never have.
fn check_kinds(Policy { tool, action, when, .. }: &Policy) -> Result<(), Invalid> {
    let (has_command, has_path, allows) = (!when.command.is_empty(), !when.path.is_empty(), *action == Action::Allow);
    let (list, problem) = match LocalKind::named(tool) {
        _ if (has_command || has_path) && tool.starts_with(crate::rulebook::A2A) => {
            let list = if has_path { "path" } else { "command" };
            (list, "a send has no command or path. Compare a field, like where 'message.role == user'".into())
        }
        Some(kind) if has_command && kind != LocalKind::Shell => {
            ("command", format!("{tool} runs no command. Write it like: local:shell with command 'git push'"))
        }
        Some(LocalKind::Fetch) if has_path => {
            ("path", format!("{tool} names no file. Compare its address, like where 'url host example.com'"))
        }
        kind if allows && has_path && (has_command || kind == Some(LocalKind::Shell)) => {
            let fix = "Write two rules, like local:shell with command 'cat', and local:write with path '/tmp/**'";
            ("path", format!("a command and the files that it redirects are allowed one by one. {fix}"))
        }
        _ => return Ok(()),
    };
    Err(Invalid::new(format!("when.{list}"), format!("could never hold: {problem}")))
}

/// What is wrong in a condition's text.
pub(crate) struct Fault {
    /// In bytes, from 0.
    at: usize,
    problem: String,
}

impl Fault {
    pub fn new(at: usize, problem: impl Into<String>) -> Self {
        Self { at, problem: problem.into() }
    }

    /// The same, in a text that has this many more bytes before it.
    fn after(self, bytes: usize) -> Self {
        Self { at: self.at + bytes, ..self }
    }

    pub fn describe(&self, text: &str) -> String {
        let position = text[..text.floor_char_boundary(self.at)].chars().count() + 1;
        format!("at character {position}: {}", self.problem)
    }
}

fn check_list(list: &str, texts: &[String]) -> Result<(), Invalid> {
    if texts.len() > MAX_CONDITIONS {
        let message = format!("has {} entries, and a rule takes {MAX_CONDITIONS}. Split the rule", texts.len());
        return Err(Invalid::new(format!("when.{list}"), message));
    }
    let bad = |at, problem: String| Err(Invalid::new(format!("when.{list}[{at}]"), problem));
    texts.iter().enumerate().try_for_each(|(at, text)| match text.find(char::is_control) {
        _ if text.len() > MAX_TEXT => bad(at, format!("is longer than {MAX_TEXT} bytes")),
        Some(byte) => bad(at, format!("{} {}", quoted(text), Fault::new(byte, "a control character").describe(text))),
        None => Ok(()),
    })
}

fn each<T>(
    list: &str,
    texts: &[String],
    example: &str,
    read: impl Fn(&str) -> Result<T, Fault>,
) -> Result<Vec<T>, Invalid> {
    let read_one = |(at, text): (usize, &String)| {
        let read = if text.trim().is_empty() { Err(Fault::new(0, "it is empty")) } else { read(text) };
        read.map_err(|fault| {
            Invalid::new(format!("when.{list}[{at}]"), format!("{} {}. {example}", quoted(text), fault.describe(text)))
        })
    };
    texts.iter().enumerate().map(read_one).collect()
}

/// A list of path globs as those that it covers, and those that it excepts with `!`.
fn split_exceptions<T>(
    texts: &[String],
    example: &str,
    read: impl Fn(&str) -> Result<T, Fault>,
) -> Result<(Vec<T>, Vec<T>), Invalid> {
    let globs = each("path", texts, example, |text| match text.strip_prefix('!') {
        _ if text.trim() != text => Err(Fault::new(text.trim_end().len() % text.len(), "a space at one end")),
        Some(excepted) => read(excepted).map_err(|fault| fault.after(1)),
        None => read(text),
    })?;
    let is_undone_by = |text: &str, excepted: &str| {
        let below = excepted.strip_suffix("**").filter(|folder| folder.ends_with('/'));
        text == excepted || ["/**", "**"].contains(&excepted) || below.is_some_and(|folder| text.starts_with(folder))
    };
    let exceptions = || texts.iter().filter_map(|text| text.strip_prefix('!'));
    // In a deny, `~` is every user's home and `!~` only the agent's, so those two leave something.
    let leaves_some = |text: &String| text.starts_with('~') || !exceptions().any(|other| is_undone_by(text, other));
    if !texts.is_empty() && !texts.iter().filter(|text| !text.starts_with('!')).any(leaves_some) {
        let message = "could never hold: its exceptions leave no path. For all but some, write '/**' and '!/tmp/**'";
        return Err(Invalid::new("when.path", message));
    }
    let (mut covered, mut excepted) = (Vec::new(), Vec::new());
    for (text, glob) in texts.iter().zip(globs) {
        if text.starts_with('!') { excepted.push(glob) } else { covered.push(glob) }
    }
    Ok((covered, excepted))
}
