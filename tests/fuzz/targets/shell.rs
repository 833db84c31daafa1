//! Any text is read as a shell line and as a patch without a crash, and no text before a command hides it.
#![no_main]

use serde_json::json;
use toolgate_parts::{Part, Tool, What};

fn parts(tool: &str, arguments: serde_json::Value) -> Vec<Part> {
    Tool::builtin(tool).unwrap().parts(&arguments).list
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    assert!(!parts("apply_patch", input.into()).is_empty());
    let line = parts("Bash", json!({"command": format!("{input}\n\nlast")}));
    let is_last = |part: &Part| match &part.what {
        What::Command(command) => command.program() == Some("last"),
        what => matches!(what, What::Unknown(_)),
    };
    // A here-document that is left open takes the rest.
    assert!(input.contains("<<") || line.iter().any(is_last));
    line.iter().for_each(|part| drop(part.summary()));
});
