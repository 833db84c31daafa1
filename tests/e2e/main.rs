//! The real binaries, with real sockets, on loopback.
#![cfg(test)]

mod admin_access;
mod admin_agents;
mod admin_api;
mod agent_removal;
mod approval_watch;
mod conditions;
mod crashes;
mod host;
mod host_confine;
mod logging;
mod proxy;
mod rollout;
mod runs;
mod secrets;
mod shares;
mod store_faults;
mod surfaces;
mod tools;
