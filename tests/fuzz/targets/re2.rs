//! The translator refuses a pattern with a position, or writes one that compiles. The input is a pattern, a line feed
//! and a text.
#![no_main]

use serde_json::{Value, json};
use toolgate_api::Surface;
use toolgate_policy::Guard;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (pattern, text) = input.split_once('\n').unwrap_or((input, ""));
    // A longer one may rightly be too deep, and takes long to compile.
    if pattern.is_empty() || pattern.len() > 60 {
        return;
    }
    let config = json!({"enabled": true, "rules": [{"id": "r", "pattern": pattern}]});
    match Guard::compile(&serde_json::from_value(config).unwrap()) {
        Ok(guard) => drop(guard.check(Surface::Mcp, text, || &Value::Null, "null")),
        Err(error) => assert!(["at character", "is too large"].iter().any(|start| error.message.starts_with(start))),
    }
});
