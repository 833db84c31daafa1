//! The framer loses no byte, and finds the same data however the bytes are split.
#![no_main]

use toolgate_wire::sse::{Event, Framer};

fn frame(stream: &[u8], piece: usize) -> (Vec<u8>, Vec<Vec<u8>>) {
    let (mut framer, mut raw, mut data) = (Framer::new(usize::MAX), Vec::new(), Vec::new());
    let mut keep = |event: Event| {
        raw.extend(event.raw);
        data.extend(event.data().map(Vec::from));
    };
    for piece in stream.chunks(piece) {
        framer.push(piece);
        while let Some(event) = framer.next_event().unwrap() {
            keep(event);
        }
    }
    framer.finish().map(keep);
    (raw, data)
}

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let whole = frame(stream, usize::MAX);
    assert_eq!(whole.0, stream);
    assert_eq!(whole, frame(stream, 1));
    assert_eq!(whole, frame(stream, 7));
});
