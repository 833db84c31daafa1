//! The Toolgate daemon: all of its I/O. A folder imports only those below it. `docs/architecture.md` follows a request.

// The rulebook's persistent maps nest deeply, and the compiler follows them to prove `Sync`.
#![recursion_limit = "256"]

// Start, reload and drain. It alone assembles the parts.
pub mod service;

// The admin console's pages and logins.
mod console;

// The admin API.
mod control;

// This host's part in a fleet. It dials NATS by itself.
mod fleet;
// The agents' port.
mod proxy;

// Built-in tools, MCP and A2A clients, and verdicts for stdio servers.
mod agent_api;

// The approval webhook, and OpenTelemetry.
mod export;

// The one way out: resolve, check, dial.
mod egress;

// Decisions, permits, replies, and what is remembered of each agent.
mod gate;

// Who is calling.
mod identity;

// Records, their snapshot, the store, and tokens.
mod state;

// Certificates.
mod ca;

// Bodies, codings, the server, keep-alives, and error responses.
mod http;

// Each agent's share of memory and descriptors, slots, and the idle timer.
mod limits;

// Metrics and the log.
mod telemetry;

// The audit trail.
mod audit;

// The config file.
mod config;

// Refusals and failures.
mod error;
