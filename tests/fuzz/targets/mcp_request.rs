//! A call that a plain JSON parser finds is found or refused, and the sniffer never lets one stream through.
#![no_main]

use serde_json::Value;
use toolgate_wire::json::{Sniff, Sniffer};
use toolgate_wire::request::{self, Head, Reading, Target};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let reading = request::read(&Head::default(), body);
    if let Ok(Reading::Calls(_)) = reading {
        let mut sniffer = Sniffer::default();
        assert!(body.chunks(3).all(|piece| sniffer.feed(piece) != Sniff::NotJson));
    }
    let messages = match serde_json::from_slice(body) {
        Ok(Value::Array(batch)) => batch,
        single => single.into_iter().collect(),
    };
    for call in messages.iter().filter(|message| message["method"] == "tools/call") {
        let (Some(name), Ok(reading)) = (call["params"]["name"].as_str(), &reading) else { continue };
        let Reading::Calls(found) = reading else { panic!("a call passed unread") };
        assert!(found.calls.iter().any(|found| found.target == Target::Tool(name.into())));
    }
});
