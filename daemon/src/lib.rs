//! The Toolgate daemon: all of its I/O. `docs/architecture.md` shows how the parts fit.

mod agent_api;
mod audit;
mod ca;
mod config;
mod console;
mod control;
mod daemon;
mod egress;
mod error;
mod gate;
mod http;
mod identity;
mod limits;
mod proxy;
pub mod service;
mod state;
mod telemetry;
