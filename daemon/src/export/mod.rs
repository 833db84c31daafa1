//! What the daemon tells other systems.

mod webhook;

pub use webhook::announce_approvals;
