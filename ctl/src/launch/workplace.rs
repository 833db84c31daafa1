//! What `run` and `env` tell the daemon of where the agent works.

use super::account::Account;
use crate::terminal::output;
use nix::unistd::User;
use std::{env, path::PathBuf};
use toolgate_api::NewAgentToken;
use toolgate_policy::check_directory;

/// The workspace is the given one, or this directory. The home is that of `--user`, else of who ran sudo, else `$HOME`.
pub fn token_for(account: Option<&Account>, workspace: Option<PathBuf>) -> NewAgentToken {
    let home = account.map(|account| account.home.clone()).or_else(home_of_sudo).or_else(env::home_dir);
    let (workspace, home) = (told("workspace", workspace.or_else(|| env::current_dir().ok())), told("home", home));
    NewAgentToken { workspace, home, ..NewAgentToken::default() }
}

pub fn home_of_sudo() -> Option<PathBuf> {
    Some(User::from_name(&env::var("SUDO_USER").ok()?).ok()??.dir)
}

fn told(what: &str, path: Option<PathBuf>) -> Option<String> {
    let told = path.and_then(|path| check_directory(what, path.to_str()?).ok());
    if told.is_none() {
        output::note(format!("warning: the {what} is no absolute path in plain text, so to rules it is unknown"));
    }
    told
}
