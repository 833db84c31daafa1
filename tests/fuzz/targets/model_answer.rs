//! Each API's stream filter. The first byte picks the API, and `wipe` is denied.
#![no_main]

use toolgate_wire::model::unread::Spotter;
use toolgate_wire::model::{AnswerFilter, Api, Options, Step};
use toolgate_wire::{Refusal, Verdict};

const APIS: [Api; 11] = {
    use Api::*;
    [Chat, Responses, Anthropic, Gemini, Interactions, Converse, Ollama, Realtime, Cohere, Mistral, Vercel]
};
const OPTIONS: Options = Options { notice: true, max_held: 1 << 20 };

/// What the client gets, the calls that were judged, and whether the answer ended well.
fn drive<'a>(mut filter: AnswerFilter, mut pieces: impl Iterator<Item = &'a [u8]>) -> (Vec<u8>, Vec<String>, bool) {
    let (mut out, mut judged) = (Vec::new(), Vec::new());
    loop {
        match filter.poll(&mut out) {
            Ok(Step::NeedInput) => match pieces.next() {
                Some(piece) => filter.push(piece),
                None => filter.end(),
            },
            Ok(Step::Judge(call)) => {
                let refusal = Refusal { kind: "policy_denied", rule: None, message: "Refused.".into() };
                filter.resolve(if call.name == "wipe" { Verdict::Refuse(refusal) } else { Verdict::Allow });
                judged.push(call.name);
            }
            end => return (out, judged, end.is_ok()),
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, body)) = input.split_first() else { return };
    let api = APIS[usize::from(choice.wrapping_sub(b'0')) % APIS.len()];
    if matches!(api, Api::Responses | Api::Realtime) {
        drive(AnswerFilter::for_websocket(api, OPTIONS), body.split(|&byte| byte == b'\n'));
    }
    let filter = || AnswerFilter::for_body(api, OPTIONS);
    let (out, judged, ok) = drive(filter(), [body].into_iter());

    let (_, judged_again, _) = drive(filter().without_shortcuts(), [&out[..]].into_iter());
    assert!(!judged_again.contains(&"wipe".into()), "a denied call came out");
    let (split_out, split_judged, split_ok) = drive(filter(), body.chunks(3));
    assert_eq!((&judged, ok), (&split_judged, split_ok), "the split changed the verdicts");
    assert!(!ok || out == split_out, "the split changed the answer");

    let (mut late, (sent, rest)) = (filter(), body.split_at(body.len() / 2));
    late.push(sent);
    while let Ok(Step::Judge(_)) = late.poll(&mut Vec::<u8>::new()) {
        late.resolve(Verdict::Allow);
    }
    late.take_over();
    drive(late, [rest].into_iter());
    Spotter::default().sees_a_call(body);
});
