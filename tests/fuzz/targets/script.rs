//! Any text is read as a script without a crash, and a call before it is never lost.
#![no_main]

use toolgate_parts::{Part, Tool, What};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let parts = Tool::builtin("exec").unwrap().parts(&format!("tools.first();\n{input}").into()).list;
    let is_first = |part: &Part| match &part.what {
        What::Call(call) => call.name == "first",
        what => matches!(what, What::Unknown(_)),
    };
    assert!(parts.iter().any(is_first));
});
