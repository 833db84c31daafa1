//! The files that admins write. The daemon never opens a path that a caller names, so they are read here.

mod guard;
mod rules;
mod secret;
mod source;
mod yaml;

pub use guard::{guard_yaml, read_guard};
pub use rules::{RulesDraft, rules_yaml};
pub use secret::{read_aws_key, read_secret, read_secrets};

use anyhow::{Context, Result, ensure};
use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

const MAX_FILE_MIB: usize = 16;

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn name_of(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let (name, limit) = (name_of(path), MAX_FILE_MIB << 20);
    let mut bytes = Vec::new();
    let mut read_from = |input: &mut dyn Read| input.take(limit as u64 + 1).read_to_end(&mut bytes);
    let outcome = if is_stdin(path) {
        read_from(&mut io::stdin())
    } else {
        File::open(path).and_then(|mut file| read_from(&mut file))
    };
    outcome.with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() <= limit, "{name} is larger than {MAX_FILE_MIB} MiB");
    Ok(bytes)
}

/// UTF-8, or the encoding that a byte-order mark names.
fn read_text(path: &Path) -> Result<String> {
    let bytes = read(path)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let is_foreign = |c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER;
    match text.lines().position(|line| line.contains(is_foreign)) {
        Some(index) => anyhow::bail!("{}:{}: this is not UTF-8 text; save the file as UTF-8", name_of(path), index + 1),
        None => Ok(text.into_owned()),
    }
}
