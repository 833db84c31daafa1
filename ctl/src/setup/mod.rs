//! The commands that set a daemon up in one step. Each is safe to repeat.

pub mod init;
pub mod sidecar;
