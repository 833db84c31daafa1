//! The files that a patch in Codex's format changes.

use crate::{File, Kind, Part, Path, Reach, Reason, What};

const HEADERS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

/// Readers differ in the blanks that they allow around a header, so every line that one could take for a header is one.
pub fn writes<'a>(patch: &'a str, directory: &'a Path) -> impl Iterator<Item = Part> {
    let headers = patch.lines().map(str::trim).filter_map(|line| {
        let name = HEADERS.iter().find_map(|header| line.strip_prefix(header))?;
        let path = Some(directory.join_expanding(name.trim()));
        Some(Part::new(line, What::Write(File { path, reach: Reach::Itself, definite: true })))
    });
    let mut headers = headers.peekable();
    let unreadable = headers.peek().is_none().then(|| Part::unknown(patch, Some(Kind::Write), Reason::Syntax));
    headers.chain(unreadable)
}
