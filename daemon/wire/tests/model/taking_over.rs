//! A first rule arrives while an answer streams.

use serde_json::json;
use toolgate_wire::Verdict;
use toolgate_wire::model::{AnswerFilter, Api, FilterError, Step};

use crate::vendor::{self, Framing, Piece, WIRES, call};
use crate::{OPTIONS, Run, client, drive, sse};

/// The client gets the first `sent` bytes as they are, and then the filter's output.
fn take_over(api: Api, body: &[u8], sent: usize) -> Run {
    let mut filter = AnswerFilter::for_body(api, OPTIONS);
    filter.push(&body[..sent]);
    while let Step::Judge(_) = filter.poll(&mut Vec::<u8>::new()).unwrap() {
        filter.resolve(Verdict::Allow);
    }
    filter.take_over();
    let mut run = drive(filter, &[&body[sent..]], true);
    run.frames.insert(0, body[..sent].to_vec());
    run
}

fn wires() -> impl Iterator<Item = (Api, Framing)> {
    WIRES.into_iter().filter(|wire| wire.1 != Framing::Socket)
}

#[test]
fn allowed_calls_arrive_whole_wherever_the_filter_takes_over() {
    let pieces = [Piece::Text("Now.".into()), call("a", "read"), call("b", "list")];
    for wire in wires() {
        let body = vendor::answer(wire, &pieces, 9).concat();
        for sent in (0..body.len()).step_by(23) {
            let run = take_over(wire.0, &body, sent);
            assert_eq!(run.result, Ok(()), "{wire:?} after {sent}");
            assert_eq!(
                client::read(wire, &run.frames),
                client::read(wire, std::slice::from_ref(&body)),
                "{wire:?} after {sent}"
            );
        }
    }
}

#[test]
fn a_call_that_follows_is_removed_and_one_that_has_begun_is_an_error() {
    for wire in wires().filter(|wire| wire.1 != Framing::Document) {
        let frames = vendor::answer(wire, &[call("a", "read"), call("b", "wipe")], 9);
        let is_wipe = |frame: &Vec<u8>| match wire.1 {
            Framing::Array => frame.windows(4).any(|word| word == b"wipe"),
            framing => json!(client::events(framing, std::slice::from_ref(frame))).to_string().contains("wipe"),
        };
        let (body, start) = (frames.concat(), frames.iter().position(is_wipe).unwrap());
        let before = frames[..start].concat().len();
        for sent in (0..before).step_by(31).chain([before]) {
            let run = take_over(wire.0, &body, sent);
            assert_eq!(client::read(wire, &run.frames).calls, [call("a", "read")], "{wire:?} after {sent}");
        }
        let run = take_over(wire.0, &body, before + 20);
        assert!(matches!(run.result, Err(FilterError::TooLate(_))), "{wire:?}");
        assert!(!run.bytes().ends_with(&body[body.len() - 30..]), "{wire:?}");
    }
}

#[test]
fn a_gemini_call_that_has_begun_gets_its_other_pieces() {
    let part = |function| json!({"candidates": [{"content": {"parts": [{"functionCall": function}]}}]});
    let rest = json!({"partialArgs": [{"jsonPath": "$.path", "stringValue": "/read"}]});
    for (name, is_allowed) in [("read", true), ("wipe", false)] {
        let (first, second) = (sse(&[part(json!({"name": name, "willContinue": true}))]), sse(&[part(rest.clone())]));
        let run = take_over(Api::Gemini, format!("{first}{second}").as_bytes(), first.len());
        assert_eq!((run.result.is_ok(), run.text().ends_with(&second)), (is_allowed, is_allowed));
        assert_eq!(run.judged[0].arguments, json!({"path": "/read"}));
    }
}
