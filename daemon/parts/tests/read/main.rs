//! Calls in, parts out.

mod bash;
mod limits;
mod script;
mod shell;
mod tools;

use serde_json::{Value, json};
use toolgate_parts::{File, Part, Parts, Reach, Tool, What, Word};

fn parts(tool: &str, arguments: Value) -> Parts {
    Tool::builtin(tool).unwrap_or_else(|| unreachable!("{tool}")).parts(&arguments)
}

fn line(command: &str) -> Vec<Part> {
    parts("Bash", json!({"command": command})).list
}

/// All but the plain possible reads, which nearly every word is.
fn shown(parts: &[Part]) -> String {
    let is_plain = |part: &&Part| matches!(part.what, What::Read(File { definite: false, reach: Reach::Itself, .. }));
    parts.iter().filter(|part| !is_plain(part)).map(show).collect::<Vec<_>>().join("; ")
}

fn show(part: &Part) -> String {
    let word = |word: &Word| match word {
        Word::Literal(text) if text.contains(' ') || text.is_empty() => format!("'{text}'"),
        Word::Literal(text) | Word::Glob(text) => text.clone(),
        Word::Unknown { prefix, suffix, splits } => format!("{prefix}{}{suffix}", if *splits { "??" } else { "?" }),
    };
    let file = |verb: &str, file: &File| {
        let reach = match &file.reach {
            Reach::Itself => String::new(),
            Reach::Below => " and below".into(),
            Reach::Matching(names) => format!(" matching {}", names.join("/")),
        };
        let path = file.path.as_ref().map_or("?".into(), ToString::to_string);
        format!("{}{verb} {path}{reach}", if file.definite { "" } else { "may " })
    };
    match &part.what {
        What::Command(command) => {
            command.assignments.iter().chain(&command.words).map(word).collect::<Vec<_>>().join(" ")
        }
        What::Read(read) => file("read", read),
        What::Write(written) => file("write", written),
        What::Fetch(url) => format!("fetch {}", url.as_deref().unwrap_or("nothing")),
        What::Call(call) => format!("{} {}", call.name, call.arguments).replace(r#""\u0000unknown""#, "?"),
        What::Unknown(unknown) => format!("{:?}", unknown.reason),
    }
}

/// Reports every row that differs.
#[track_caller]
fn check(rows: &[(&str, &str)], read: impl Fn(&str) -> String) {
    let results = rows.iter().map(|(input, expected)| (input, expected, read(input)));
    let wrong = results.filter(|(_, expected, got)| got != *expected);
    let wrong: String =
        wrong.map(|(input, expected, got)| format!("{input}\n  expected {expected}\n  got      {got}\n")).collect();
    assert!(wrong.is_empty(), "\n{wrong}");
}
