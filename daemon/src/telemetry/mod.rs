//! What an operator sees of a running daemon.

pub mod logging;
pub mod metrics;
mod unread;
