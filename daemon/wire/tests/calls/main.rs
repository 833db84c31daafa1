//! MCP and A2A through the crate's public interface.
#![cfg(test)]

mod answers;
mod replies;
mod requests;

use proptest::test_runner::{Config, RngSeed};
use toolgate_wire::request::{self, Calls, Head, Reading};

const WIPE: &str = r#"{"jsonrpc":"2.0","id":"x7","method":"tools/call","params":{"name":"wipe","arguments":{"a":1}}}"#;

fn calls_at(path: &str, body: &str) -> Calls {
    match request::read(&Head { path, ..Head::default() }, body.as_bytes()) {
        Ok(Reading::Calls(calls)) => calls,
        other => panic!("{body} gave {other:?}"),
    }
}

fn calls(body: &str) -> Calls {
    calls_at("/", body)
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, cases: 1000, ..Config::default() }
}
