//! A credential, from a file or standard input: never from the command line, which other users can see.

use super::{is_stdin, name_of, read_text};
use crate::terminal::output;
use anyhow::{Result, ensure};
use nix::sys::termios::{self, LocalFlags, SetArg};
use std::{
    io::{self, IsTerminal},
    path::Path,
};

pub fn read_secret(path: &Path) -> Result<String> {
    let (name, secret) = (name_of(path), read_aws_key(path)?);
    ensure!(!secret.contains(['\r', '\n']), "{name} has several lines; it should hold the credential alone");
    Ok(secret)
}

/// It may have several lines.
pub fn read_aws_key(path: &Path) -> Result<String> {
    let text = if is_stdin(path) && io::stdin().is_terminal() { prompt()? } else { read_text(path)? };
    ensure!(!text.trim().is_empty(), "{} is empty; it should hold the credential", name_of(path));
    Ok(text.trim().into())
}

fn prompt() -> Result<String> {
    let (stdin, mut line) = (io::stdin(), String::new());
    let usual = termios::tcgetattr(&stdin)?;
    let mut silent = usual.clone();
    silent.local_flags.remove(LocalFlags::ECHO);
    termios::tcsetattr(&stdin, SetArg::TCSANOW, &silent)?;
    output::note("Type the credential, then Enter. It is not shown.");
    let outcome = stdin.read_line(&mut line);
    termios::tcsetattr(&stdin, SetArg::TCSANOW, &usual)?;
    outcome?;
    Ok(line)
}

/// A sidecar's list of secrets, without their values.
pub fn read_secrets(path: &Path) -> Result<Vec<toolgate_api::NewSecret>> {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Written {
        version: u32,
        secrets: Vec<toolgate_api::NewSecret>,
    }
    let source = super::source::Source::read(path)?;
    let Written { version, secrets } = source.parse()?;
    anyhow::ensure!(version == 1, source.place(&format!("version: this toolgatectl reads version 1, not {version}")));
    Ok(secrets)
}
