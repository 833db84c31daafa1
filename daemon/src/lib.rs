//! The Toolgate daemon: all of its I/O. `docs/architecture.md` shows how the parts fit.

pub mod audit;
pub mod metrics;
pub mod token;
