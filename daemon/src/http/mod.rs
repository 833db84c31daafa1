//! HTTP as every listener and client here needs it.

pub mod addresses;
pub mod body;
pub mod channel;
pub mod coding;
pub mod decoded_body;
pub mod errors;
pub mod headers;
pub mod keep_alive;
pub mod request_line;
pub mod server;
mod stall;
pub mod timed_body;

/// hyper's own limit of 100 is below what some real servers send.
pub const MAX_HEADERS: usize = 256;
