//! Generated rounds, for every API that can be joined, in every framing.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use toolgate_wire::model::{AnswerFilter, Api, Options};

use super::turns::{Turn, wires};
use super::{APIS, Frames, Talk, WAITING};
use crate::vendor::{self, Framing, Piece, WIRES};
use crate::{NOTICE, OPTIONS, drive};

fn rounds(names: &'static [&'static str]) -> impl Strategy<Value = Vec<Vec<Piece>>> {
    let piece = (prop::option::weighted(0.7, prop::sample::select(names)), "[a-c {}\"\\\\é😀]{1,8}");
    prop::collection::vec(prop::collection::vec(piece, 0..4), 4).prop_map(|rounds| {
        let mut ids = 0..;
        let mut piece = |(name, text): (Option<&str>, String)| match name {
            Some(name) => {
                Piece::Call { id: format!("c{}", ids.next().unwrap()), name: name.into(), arguments: json!([text]) }
            }
            None => Piece::Text(text),
        };
        rounds.into_iter().map(|round| round.into_iter().map(&mut piece).collect()).collect()
    })
}

fn joinable() -> impl Iterator<Item = (Api, Framing)> {
    WIRES.into_iter().filter(|wire| APIS.contains(&wire.0))
}

fn names(round: &[Piece]) -> Vec<&str> {
    round.iter().filter_map(|piece| if let Piece::Call { name, .. } = piece { Some(&**name) } else { None }).collect()
}

fn split(framing: Framing, frames: Frames, size: usize) -> Frames {
    if framing == Framing::Socket { frames } else { frames.concat().chunks(size).map(<[u8]>::to_vec).collect() }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, max_shrink_iters: 64, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_client_gets_every_rounds_text_and_the_last_rounds_calls(
        rounds in rounds(&["wipe", "wipe", "wipe", "wipe", "wipe", "wipe", "read", "slow", "shell"]),
        max_rounds in 0..4_usize, size in 1..400_usize, notice: bool, keep_alive: bool,
    ) {
        let goes_on = |round: &&Vec<Piece>| !names(round).is_empty() && names(round).iter().all(|name| *name == "wipe");
        let further = rounds.iter().take_while(goes_on).count().min(max_rounds);
        let played = rounds[..=further].concat();
        let is_allowed = |piece: &&Piece| matches!(piece, Piece::Call { name, .. } if name == "read" || name == "slow");
        let allowed = Vec::from_iter(played.iter().filter(is_allowed).cloned());
        let text = String::from_iter(played.iter().map(|piece| if let Piece::Text(text) = piece { text } else { "" }));
        for wire in joinable() {
            let talk = Talk { max_rounds, keep_alive, options: Options { notice, ..OPTIONS }, ..Talk::new(wire) };
            let frames = rounds.iter().map(|round| split(wire.1, vendor::answer(wire, round, 5), size));
            let heard = talk.hear(&frames.collect::<Vec<_>>());
            let read = heard.read();
            prop_assert_eq!(heard.further.len(), further, "{:?}", wire);
            prop_assert_eq!(&read.calls, &allowed, "{:?}", wire);
            prop_assert_eq!(&read.finish, vendor::finish(wire.0, !allowed.is_empty()), "{:?}", wire);
            prop_assert!(!json!(heard.events()).to_string().contains("wipe"), "{:?}", wire);
            let notices = if notice { names(&played).len() - allowed.len() } else { 0 };
            prop_assert_eq!(read.text.matches(NOTICE).count(), notices, "{:?}", wire);
            let waits = names(&played).iter().filter(|name| **name == "slow" && wire.1 != Framing::Document).count();
            prop_assert_eq!(read.text.matches(WAITING).count(), waits, "{:?}", wire);
            prop_assert_eq!(read.text.replace(NOTICE, "").replace(WAITING, "").replace('\n', ""), text.clone(), "{:?}", wire);
        }
    }

    #[test]
    fn an_answer_that_does_not_carry_on_is_the_filters_own(rounds in rounds(&["read", "edit", "shell"]), size in 1..400_usize) {
        for wire in joinable() {
            let frames = split(wire.1, vendor::answer(wire, &rounds[0], 5), size);
            let new = if wire.1 == Framing::Socket { AnswerFilter::for_websocket } else { AnswerFilter::for_body };
            let (heard, run) = (Talk::new(wire).hear(std::slice::from_ref(&frames)), drive(new(wire.0, OPTIONS), &frames, false));
            prop_assert_eq!((heard.frames, heard.further.len(), heard.joined.len()), (run.frames, 0, 0), "{:?}", wire);
        }
    }

    #[test]
    fn a_further_round_that_is_cut_anywhere_costs_nothing_that_was_sent(cut: prop::sample::Index) {
        for wire in wires() {
            let second = Turn(2, Some("wipe")).frames(wire).concat();
            let heard = Talk::new(wire).hear(&[Turn(1, Some("wipe")).frames(wire), vec![second[..cut.index(second.len())].to_vec()]]);
            let read = heard.read();
            prop_assert!(read.text.contains(&format!("Text 1.\n\n{NOTICE}")), "{:?}: {}", wire, read.text);
            prop_assert_eq!((read.calls, read.finish), (vec![], vendor::finish(wire.0, false).into()), "{:?}", wire);
        }
    }

    #[test]
    fn damage_never_panics_or_lets_a_refused_call_through(
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"{}[]\",:\n\r\\09-\0\xff"[..])), 1..4),
        round in 0..2_usize,
    ) {
        for wire in wires() {
            let mut rounds = [Turn(1, Some("wipe")), Turn(2, Some("wipe")), Turn(3, None)].map(|turn| turn.frames(wire));
            for (at, byte) in &damage {
                let frame: &mut Vec<u8> = at.get_mut(&mut rounds[round]);
                *at.get_mut(frame) = *byte;
            }
            let wiping = |frames: &Frames| String::from_utf8_lossy(&frames.concat()).matches("wipe").count();
            let alone = rounds.iter().map(|frames| wiping(&drive(AnswerFilter::for_body(wire.0, OPTIONS), frames, false).frames));
            let heard = Talk { keep_alive: true, ..Talk::new(wire) }.hear(&rounds);
            prop_assert!(wiping(&heard.frames) == 0 || alone.sum::<usize>() > 0, "{:?}", wire);
        }
    }
}
