//! Shell completions and manual pages, written from the command line's own definition.

use super::Cli;
use crate::terminal::output;
use anyhow::{Context, Result};
use clap::CommandFactory;
use std::{fs, path::Path};

pub fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "toolgatectl", &mut script);
    output::print(String::from_utf8(script)?.trim_end())
}

pub fn manpages(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), dir))
        .with_context(|| format!("cannot write to {}", dir.display()))
}
