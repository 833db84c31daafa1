//! The Toolgate daemon: all of its I/O. `docs/architecture.md` shows how the parts fit.

mod audit;
mod body;
mod budget;
mod ca;
mod coding;
mod config;
mod console;
mod control;
mod daemon;
mod egress;
mod gate;
mod http_server;
mod identity;
mod metrics;
mod proxy;
mod refusal;
mod seats;
pub mod service;
mod silence;
mod state;
mod store;
mod token;
mod tools;
