//! What commands print: results on standard output, remarks on standard error.
//!
//! Nothing here lets a control character through, so text from agents and servers cannot drive the terminal.

use anyhow::{Context, Result};
use comfy_table::{ContentArrangement, presets};
use jiff::Timestamp;
use serde::Serialize;
use std::{
    fmt::Display,
    io::{self, Write},
};
use toolgate_api::UnreadApi;

/// A table's row, from values of any printable type.
macro_rules! cells {
    ($($value:expr),+ $(,)?) => { [$($value.to_string()),+] };
}
pub(crate) use cells;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` as JSON, or as `for_people` words it.
    pub fn show<T: Serialize>(self, value: &T, for_people: impl FnOnce(&T) -> String) -> Result<()> {
        print(&if self.json {
            safe_json(&serde_json::to_string_pretty(value)?)
        } else {
            safe_lines(&for_people(value))
        })
    }

    /// Prints one JSON array, a table, or what to do about an empty list.
    pub fn list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        when_empty: &str,
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        self.show(
            &items,
            |items| if items.is_empty() { when_empty.into() } else { table(header, items.iter().map(row)) },
        )
    }
}

/// Prints a line exactly as given. A reader that has left, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    print_while_read(text).map(drop)
}

/// Like [`print`], and says whether anyone still reads.
pub fn print_while_read(text: &str) -> Result<bool> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).context("cannot write to standard output"),
    }
}

/// A warning, a hint or an error, on standard error.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", safe_lines(&text.to_string()));
}

/// Foreign text as one line, with everything that could move, hide or reorder text spelled out.
pub fn safe(text: &str) -> String {
    escape(text, is_hidden, |c| c.escape_default().to_string())
}

fn safe_lines(text: &str) -> String {
    text.split('\n').map(safe).collect::<Vec<_>>().join("\n")
}

/// The same JSON value, with the characters that serde_json leaves raw escaped too.
pub fn safe_json(json: &str) -> String {
    let units = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    escape(json, |c| c != '\n' && is_hidden(c), units)
}

pub fn escape(text: &str, needs_it: impl Fn(char) -> bool, spell: impl Fn(char) -> String) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut escaped, c| {
        if needs_it(c) {
            escaped.push_str(&spell(c));
        } else {
            escaped.push(c);
        }
        escaped
    })
}

/// Controls, line separators, bidirectional marks, and characters that take no room.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{ffff}' | '\u{e0000}'..='\u{e007f}')
}

/// Aligned columns, wrapped to fit a terminal. Elsewhere a row is one line.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    columns(std::iter::once(header.map(String::from)).chain(rows))
}

/// Labels and their values, one pair to a line.
pub fn fields<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    columns(pairs.into_iter().map(|(label, value)| [label.into(), value]))
}

fn columns<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING);
    // A serial line, or a pty that nobody has sized, says that it has no columns.
    if table.width().is_some_and(|width| width > 0) {
        table.set_content_arrangement(ContentArrangement::Dynamic);
    }
    table.add_rows(rows.map(|row| row.map(|cell| safe(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// A table cell for a value that may be missing.
pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

pub fn yes_no(value: bool) -> &'static str {
    if value { "yes" } else { "no" }
}

pub fn on_off(value: bool) -> &'static str {
    if value { "on" } else { "off" }
}

/// "1 rule", "2 rules".
pub fn count<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    format!("{number} {noun}{}", if number == N::from(1) { "" } else { "s" })
}

pub fn unread_api(UnreadApi { org, host, path, answers, last_seen }: &UnreadApi) -> String {
    format!("{host}{path} in org {org}: NO RULE SEES its tool calls (answers: {answers}, last {})", time(*last_seen))
}

/// To the second, in UTC, as `--since` takes it.
pub fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2J\r\n\u{9b}\u{202e}\u{e0041}é网";

    #[test]
    fn foreign_text_stays_one_visible_line() {
        assert_eq!(safe(HOSTILE), r"a\u{1b}[2J\r\n\u{9b}\u{202e}\u{e0041}é网");
        assert_eq!(table(["TOOL"], [[HOSTILE.into()]]).lines().count(), 2);
    }

    #[test]
    fn escaped_json_keeps_its_value() {
        let json = safe_json(&serde_json::to_string(HOSTILE).unwrap());
        assert!(!json.chars().any(is_hidden), "{json}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }
}
