//! A rule's conditions, as flags and in words.

use toolgate_api::{Conditions, HostConditions};

/// How many conditions a table's cell spells out.
const IN_A_CELL: usize = 3;

#[derive(clap::Args)]
#[command(next_help_heading = "Conditions")]
pub struct Flags {
    /// Only this command, such as 'git push --force'. Repeat it for any of several
    #[arg(long, value_name = "WORDS")]
    command: Vec<String>,
    /// Only files that match, such as '~/.ssh/**' or '$WORKSPACE/**'. Repeat it for any of several; '!GLOB' excepts
    #[arg(long, value_name = "GLOB")]
    path: Vec<String>,
    /// Only if the arguments compare so, by == != < <= > >= like matches or host. Repeat it for all of several
    #[arg(long = "where", id = "where", value_name = "FIELD OP VALUE")]
    arguments: Vec<String>,
    /// Only once the run has this label. Repeat it for any of several
    #[arg(long, value_name = "LABEL")]
    after: Vec<String>,
}

impl From<Flags> for Conditions {
    fn from(Flags { command, path, arguments, after }: Flags) -> Self {
        Self { command, path, arguments, after }
    }
}

/// Each condition, after the word for its kind.
pub fn of_policy(Conditions { command, path, arguments, after }: &Conditions) -> Vec<(&'static str, &str)> {
    labelled([("command", command), ("path", path), ("where", arguments), ("after", after)])
}

pub fn of_host_rule(HostConditions { method, path, after }: &HostConditions) -> Vec<(&'static str, &str)> {
    labelled([("method", method), ("path", path), ("after", after)])
}

fn labelled<'a, const N: usize>(lists: [(&'static str, &'a Vec<String>); N]) -> Vec<(&'static str, &'a str)> {
    lists.into_iter().flat_map(|(label, texts)| texts.iter().map(move |text| (label, text.as_str()))).collect()
}

/// `None` for no conditions.
pub fn whole(conditions: Vec<(&str, &str)>) -> Option<String> {
    let worded: Vec<_> = conditions.iter().map(|(label, text)| format!("{label} '{text}'")).collect();
    (!worded.is_empty()).then(|| worded.join(", "))
}

pub fn brief(mut conditions: Vec<(&str, &str)>) -> String {
    let more = conditions.split_off(conditions.len().min(IN_A_CELL)).len();
    let shown = whole(conditions).unwrap_or("-".into());
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}
