//! The commands that put an agent on this host behind the daemon.

pub mod env;
mod variables;
