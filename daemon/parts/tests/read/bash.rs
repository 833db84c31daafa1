//! Holds the shell reader to bash itself, on generated lines.
//!
//! The lines are harmless. They have no `/`, so they name no program and no file outside a temporary folder, and `PATH`
//! is empty, so each command ends in a handler that notes its words.

use crate::{line, shown};
use proptest::{
    prelude::*,
    sample::{Index, select},
    strategy::ValueTree,
    test_runner::TestRunner,
};
use std::{fs, io, process};
use toolgate_parts::{File, Part, What, Word};

const PRELUDE: &str = r#"exec 9>&1; set -f; PATH=$LOG/none FUNCNEST=3 v='x  y' e=
command_not_found_handle() { printf '%s\0' "$@" > "$LOG/$BASHPID"; }
"#;

const PIECES: &[&str] = &[
    "a",
    "-f",
    "b=c",
    "é",
    "1",
    "'q r'",
    "'$(p9)'",
    "'\\'",
    "\"s t\"",
    "\"\\\"\\a\\$\"",
    "\"'\"",
    "''",
    "\\ ",
    "\\;",
    "\\'",
    "a\\\nb",
    "$'\\x41\\n\\''",
    "$'\\\\'",
    "$\"u\"",
    "$v",
    "\"$v\"",
    "${e}",
    "${v%y}",
    "\"${e:-\"w\"}\"",
    "$((1+2))",
    "$(((1) << 2))",
    "{a,b}",
    "{1..3}",
    "{,c}",
    "{}",
    "a#",
    "*",
    "[a]",
    "\"#\"",
    "$?",
    "!",
    "=",
];
const NOISE: &[&str] = &[
    " ",
    "\n",
    "\\",
    "\\\n",
    "'",
    "\"",
    "`",
    "$",
    "(",
    ")",
    "{",
    "}",
    "[",
    "]",
    "#",
    ";",
    "&",
    "|",
    "<",
    ">",
    "\t",
    "\r",
    "=",
    "$(",
    "${",
    "))",
    " ]]",
    ";;",
    "<<E",
    "\nE\n",
    " p8 ",
    "; p8; ",
    "$(p8)",
    "`p8`",
    "<(p8)",
    " <>j ",
    "; {p8,a} ",
    " esac",
    ",",
    "-",
    "2",
];
/// `@` is a line within the line.
const FORMS: &[&str] = &[
    "@; @",
    "@ && @",
    "@ || @",
    "@\n@",
    "@ & @",
    "{ @; } | { @; }",
    "( @ )",
    "{ @; } > o",
    "@ # p9 '\n@",
    "if @; then @; else @; fi",
    "for x in a $( @); do @; done",
    "while @; do @; break; done",
    "for ((i = 0; i < 1; i++)); do @; done",
    "case a in b|c) p7;; a) @;; esac",
    "case $( @) in\n*) @\nesac",
    "f() { @; }; f",
    "[[ -z $( @) && a == a* ]] && @",
    "(( 1 + $( @) )) && @",
    "x=(a $( @)); @",
    "X=$( @) p1",
    "p1 $( @)",
    "p1 \"a$( @)b\"",
    "p1 <( @) a",
    "p1 ${e:-$( @)}",
    "p1 \"${e:-\"$( @)\"}\"",
    "p1 `p2 a`; @",
    "p1 \"`p2 \\\"a\\\" \\`p3\\``\"; @",
    "p1 <<E\n a $(p2) `p3` \\$(p9) '$(p4)'\nE\n@",
    "p1 <<'E' | p2\n$(p9)\n E\nE\n@",
    "p1 <<-E && p2\n\t$(p3)\n\tE\n@",
    "p1 <<< $( @)",
    "eval 'p1 a;' p2; @",
];

fn lines() -> impl Strategy<Value = String> {
    let word = prop::collection::vec(select(PIECES), 1..3).prop_map(|pieces| pieces.concat());
    let program = select(&["p1", "p2", "'p'3", "\\p4", "X=1 p5", "2>&1 p6"][..]);
    let redirect = select(&["", "", "", " >o", " 2>>'n m' a", " &>k", " >&2"][..]);
    let simple = (program, prop::collection::vec(word, 0..4), redirect)
        .prop_map(|(program, words, redirect)| format!("{program} {}{redirect}", words.join(" ")));
    simple.prop_recursive(3, 8, 2, |inner| {
        (select(FORMS), [inner.clone(), inner.clone(), inner]).prop_map(|(form, inner)| {
            let mut pieces = form.split('@');
            let first = pieces.next().unwrap_or_default().to_owned();
            pieces.zip(inner).fold(first, |line, (piece, inner)| line + &inner + piece)
        })
    })
}

fn damaged_lines() -> impl Strategy<Value = String> {
    // A damaged loop might not end.
    let lines = lines().prop_filter("has a loop", |line| !line.contains("while") && !line.contains("for (("));
    (lines, prop::collection::vec((any::<Index>(), 0..3usize, select(NOISE)), 1..4)).prop_map(|(mut line, edits)| {
        for (place, removed, noise) in edits {
            let start = line.floor_char_boundary(place.index(line.len() + 1));
            line.replace_range(start..line.floor_char_boundary(start + removed / 2), noise);
        }
        line
    })
}

/// The commands that bash runs, and the files that it makes.
fn run(line: &str) -> io::Result<(Vec<Vec<String>>, Vec<String>)> {
    let (log, work) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let mut bash = process::Command::new("/bin/bash");
    bash.env_clear().env("LOG", log.path()).env("HOME", work.path()).env("LC_ALL", "C.UTF-8").current_dir(&work);
    bash.args(["--norc", "-c", &format!("{PRELUDE}{line}")]).stdin(process::Stdio::null()).output()?;
    let words = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).split_terminator('\0').map(Into::into).collect();
    let commands = fs::read_dir(&log)?.map(|entry| fs::read(entry?.path()).map(words)).collect::<io::Result<_>>()?;
    let files =
        fs::read_dir(&work)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect::<io::Result<_>>()?;
    Ok((commands, files))
}

fn could_become(words: &[Word], ran: &[String]) -> bool {
    match (words, ran) {
        ([], ran) => ran.is_empty(),
        ([Word::Unknown { splits: true, .. } | Word::Glob(_), rest @ ..], ran) => {
            (0..=ran.len()).any(|taken| could_become(rest, &ran[taken..]))
        }
        ([word, rest @ ..], [first, others @ ..]) => word.could_be(first) && could_become(rest, others),
        (_, []) => false,
    }
}

/// Returns how many of the lines were read with nothing unknown.
fn hold_to_bash(lines: impl Strategy<Value = String>, count: usize) -> usize {
    let mut runner = TestRunner::deterministic();
    let lines = (0..count).filter_map(|_| Some(lines.new_tree(&mut runner).ok()?.current()));
    let is_known = |parts: &[Part]| {
        parts.iter().all(|part| match &part.what {
            What::Command(command) => command.words.is_empty() || command.program().is_some(),
            what => !matches!(what, What::Unknown(_)),
        })
    };
    let mut wrong = Vec::new();
    let read = lines.map(|text| (line(&text), text)).filter(|(parts, _)| is_known(parts)).map(|(parts, text)| {
        assert!(!text.contains('/'));
        let (commands, files) = run(&text).unwrap_or_else(|error| unreachable!("{error}"));
        let has_command = |ran: &&Vec<String>| {
            parts.iter().any(|part| matches!(&part.what, What::Command(command) if could_become(&command.words, ran)))
        };
        let has_file = |name: &&String| {
            let is_named = |file: &File| file.path.as_ref().is_none_or(|path| path.rest == **name);
            parts.iter().any(|part| matches!(&part.what, What::Write(file) if is_named(file)))
        };
        let missed = (commands.iter().find(|ran| !has_command(ran)), files.iter().find(|name| !has_file(name)));
        if missed != (None, None) {
            wrong.push(format!("{text:?}\n  missed {missed:?}\n  read   {:?}", shown(&parts)));
        }
    });
    let read = read.count();
    wrong.sort_by_key(String::len);
    assert!(wrong.is_empty(), "{} lines, such as\n{}", wrong.len(), wrong[..wrong.len().min(20)].join("\n"));
    read
}

/// `PROPTEST_CASES` asks for more.
fn cases() -> usize {
    ProptestConfig::default().cases as usize
}

#[test]
fn all_that_bash_runs_and_writes_is_a_part() {
    let read = hold_to_bash(lines(), cases());
    assert!(read * 100 >= cases() * 85, "only {read} were read");
}

#[test]
fn a_damaged_line_is_unknown_or_read_as_bash_reads_it() {
    let read = hold_to_bash(damaged_lines(), 2 * cases());
    assert!(read * 2 >= cases(), "only {read} were read");
}
