//! A filtered reply lists no denied tool, however the bytes are split.
#![no_main]

use toolgate_wire::mcp::{ListedTool, Observer, ReplyFilter, RequestId};

#[derive(Default)]
struct HidesWipe {
    hidden: usize,
}

impl Observer for HidesWipe {
    fn lists(&mut self, tool: &ListedTool) -> bool {
        self.hidden += usize::from(tool.name == "wipe");
        tool.name != "wipe"
    }

    fn answered(&mut self, _: &RequestId, _: bool) {}

    fn endpoint(&mut self, _: &str) {}
}

fn filter(reply: &[u8], piece: usize) -> (Vec<u8>, usize) {
    let (mut filter, mut observer, mut out) = (ReplyFilter::new(usize::MAX), HidesWipe::default(), Vec::new());
    reply.chunks(piece).for_each(|piece| filter.push(piece, &mut observer, &mut out).unwrap());
    filter.end(&mut observer, &mut out);
    (out, observer.hidden)
}

libfuzzer_sys::fuzz_target!(|reply: &[u8]| {
    let (out, hidden) = filter(reply, usize::MAX);
    assert_eq!(filter(&out, usize::MAX).1, 0, "a denied tool is still listed");
    assert_eq!(filter(reply, 3).1, hidden, "the split changed what is hidden");
});
