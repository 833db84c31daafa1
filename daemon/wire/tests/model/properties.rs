//! Generated answers, for every API in every framing.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use toolgate_wire::model::{AnswerFilter, Api, FilterError, Options};

use crate::vendor::{self, Framing, Piece, WIRES};
use crate::{NOTICE, OPTIONS, client, drive};

fn pieces() -> impl Strategy<Value = Vec<Piece>> {
    let text = "([a-c {}\"\\\\\n\u{2028}é😀]|tool_calls|tool_use|functionCall|data: ){1,8}";
    let name = prop::sample::select(vec!["wipe", "read", "edit"]);
    let piece = (prop::option::weighted(0.6, name), text);
    prop::collection::vec(piece, 0..5).prop_map(|pieces| {
        let piece = |(number, (name, text)): (usize, (Option<&str>, String))| match name {
            Some(name) => {
                Piece::Call { id: format!("c{number}"), name: name.into(), arguments: json!({name: [text, 1.5]}) }
            }
            None => Piece::Text(text),
        };
        pieces.into_iter().enumerate().map(piece).collect()
    })
}

fn filter((api, framing): (Api, Framing), notice: bool) -> AnswerFilter {
    let new = if framing == Framing::Socket { AnswerFilter::for_websocket } else { AnswerFilter::for_body };
    new(api, Options { notice, ..OPTIONS })
}

fn split(framing: Framing, frames: &[Vec<u8>], sizes: &[usize]) -> Vec<Vec<u8>> {
    if framing == Framing::Socket {
        return frames.to_vec();
    }
    let body = frames.concat();
    let mut rest = body.as_slice();
    let pieces = sizes.iter().cycle().map(|&size| rest.split_off(..size.min(rest.len())).unwrap().to_vec());
    pieces.take_while(|piece| !piece.is_empty()).collect()
}

fn survivors(pieces: &[Piece]) -> Vec<Piece> {
    let survivor = |piece: &Piece| match piece.clone() {
        Piece::Call { id, name, .. } if name == "edit" => {
            Some(Piece::Call { id, name, arguments: json!({"edited": true}) })
        }
        Piece::Call { name, .. } if name == "read" => Some(piece.clone()),
        _ => None,
    };
    pieces.iter().filter_map(survivor).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_denied_call_comes_out_and_every_allowed_one_is_whole(
        pieces in pieces(), step in 4..30_usize, sizes in prop::collection::vec(1..90_usize, 1..6), notice: bool, keep_alive: bool,
    ) {
        for wire in WIRES {
            let frames = vendor::answer(wire, &pieces, step);
            let (sent, run) = (client::read(wire, &frames), drive(filter(wire, notice), &split(wire.1, &frames, &sizes), keep_alive));
            prop_assert_eq!(&run.result, &Ok(()), "{:?}", wire);
            let (read, allowed) = (client::read(wire, &run.frames), survivors(&pieces));
            prop_assert!(!json!(client::events(wire.1, &run.frames)).to_string().contains("wipe"), "{:?}", wire);
            prop_assert_eq!(&read.calls, &allowed, "{:?}", wire);
            prop_assert_eq!(&read.finish, vendor::finish(wire.0, !allowed.is_empty()), "{:?}", wire);
            let judged = run.judged.iter().cloned().map(|call| Piece::Call { id: call.id.unwrap(), name: call.name, arguments: call.arguments });
            prop_assert_eq!(judged.collect::<Vec<_>>(), sent.calls.clone(), "{:?}", wire);
            let notices = if notice { sent.calls.len() - allowed.len() } else { 0 };
            prop_assert_eq!(read.text.matches(NOTICE).count(), notices, "{:?}", wire);
            prop_assert_eq!(read.text.replace(NOTICE, "").replace('\n', ""), sent.text.replace('\n', ""), "{:?}", wire);
            if sent.calls.is_empty() {
                prop_assert_eq!(run.bytes(), frames.concat(), "{:?}", wire);
            }
        }
    }

    #[test]
    fn neither_the_split_nor_the_shortcut_shows(
        pieces in pieces(), sizes in prop::collection::vec(1..40_usize, 1..6), notice: bool, dress in 0..4_usize,
    ) {
        for wire in WIRES {
            let mut frames = vendor::answer(wire, &pieces, 12);
            for frame in frames.iter_mut().filter(|_| wire.1 != Framing::Aws) {
                let (plain, dressed) = [("", ""), ("all", r"\u0061ll"), ("alls\":", "ALL_\u{17f}\":"), ("onCall\":", "on_call\":")][dress];
                *frame = String::from_utf8_lossy(frame).replace(&format!("_c{plain}"), &format!("_c{dressed}")).replace(plain, dressed).into();
            }
            let plain = drive(filter(wire, notice).without_shortcuts(), &frames, false);
            let quick = drive(filter(wire, notice), &split(wire.1, &frames, &sizes), false);
            prop_assert_eq!((quick.text(), quick.judged, quick.owed, quick.result), (plain.text(), plain.judged, plain.owed, plain.result), "{:?}", wire);
        }
    }

    #[test]
    fn a_cut_answer_never_gives_up_half_a_call(pieces in pieces(), cut: prop::sample::Index) {
        for wire in WIRES.into_iter().filter(|wire| wire.1 != Framing::Socket) {
            let frames = vendor::answer(wire, &pieces, 9);
            let body = frames.concat();
            let run = drive(filter(wire, true), &[&body[..cut.index(body.len())]], false);
            let whole = drive(filter(wire, true), &frames, false);
            prop_assert!(whole.judged.starts_with(&run.judged), "{:?}", wire);
            prop_assert!(!run.text().contains("wipe") && !matches!(run.result, Err(FilterError::TooLarge { .. })), "{:?}", wire);
            prop_assert!(run.text().matches("read").count() == 0 || run.judged.iter().any(|call| call.name == "read"), "{:?}", wire);
        }
    }

    #[test]
    fn damage_never_panics(pieces in pieces(), damage in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"{}[]\",:\n\r\\0-\0\xff"[..])), 1..4)) {
        for wire in WIRES {
            let mut frames = vendor::answer(wire, &pieces, 9);
            for (at, byte) in &damage {
                let frame: &mut Vec<u8> = at.get_mut(&mut frames);
                *at.get_mut(frame) = *byte;
            }
            let run = drive(filter(wire, true), &frames, true);
            prop_assert!(run.judged.len() <= 4 * pieces.len(), "{:?}", wire);
        }
    }
}
