//! Responses on a WebSocket: one answer after another, and several at once in lanes.

use serde_json::{Value, json};
use toolgate_wire::model::Api;
use toolgate_wire::model::join::{Joiner, Next};

use super::turns::Turn;
use super::{Frames, plan};
use crate::vendor::Framing;
use crate::{OPTIONS, client, policy};

const API: Api = Api::Responses;
const WIPE: Option<&str> = Some("wipe");

struct Socket {
    joiner: Joiner,
    out: Frames,
    further: Vec<Value>,
}

fn in_lane(lane: &str, turn: Turn) -> Vec<Value> {
    let mut events = turn.events(API);
    events.iter_mut().for_each(|event| event["stream_id"] = lane.into());
    events
}

impl Socket {
    fn new() -> Self {
        Self { joiner: Joiner::for_websocket(API, OPTIONS), out: Vec::new(), further: Vec::new() }
    }

    fn ask(&mut self, lane: &str) {
        let request = json!({"type": "response.create", "stream_id": lane, "store": false, "input": "Go."});
        self.joiner.expect(plan(API, &request, 3));
    }

    fn hear(&mut self, events: impl IntoIterator<Item = Value>) {
        for event in events {
            self.joiner.push(event.to_string().as_bytes());
            loop {
                match self.joiner.poll(&mut self.out).unwrap() {
                    Next::Judge(call) => self.joiner.resolve(policy(&call), true),
                    Next::Further(request) => self.further.push(serde_json::from_slice(&request).unwrap()),
                    Next::Abandoned => {}
                    Next::NeedInput | Next::Done => break,
                }
            }
        }
    }

    /// The id and the number of items of each answer that has ended in a lane.
    fn answers(&self, lane: &str) -> Vec<(String, usize)> {
        let events = client::events(Framing::Socket, &self.out);
        assert!(events.iter().all(|event| event["stream_id"].is_string() && event["type"] != "error"));
        let ends = events.iter().filter(|event| event["stream_id"] == lane && event["type"] == "response.completed");
        let read =
            |response: &Value| (response["id"].as_str().unwrap().into(), response["output"].as_array().unwrap().len());
        ends.map(|end| read(&end["response"])).collect()
    }
}

#[test]
fn each_answer_carries_on_by_itself_from_the_servers_copy() {
    let mut socket = Socket::new();
    for turns in [&[Turn(1, None)][..], &[Turn(2, WIPE), Turn(3, Some("read"))], &[Turn(4, WIPE), Turn(5, None)]] {
        socket.ask("a");
        socket.hear(turns.iter().flat_map(|&turn| in_lane("a", turn)));
        assert_eq!(socket.joiner.kept(), 0);
    }
    assert_eq!(socket.answers("a"), [("turn_1".into(), 2), ("turn_2".into(), 6), ("turn_4".into(), 5)]);
    let expected = json!({"type": "response.create", "stream_id": "a", "store": false,
        "input": [Turn(2, WIPE).refusal(API)], "previous_response_id": "turn_2"});
    assert_eq!(socket.further[0], expected);
}

#[test]
fn lanes_do_not_mix() {
    let mut socket = Socket::new();
    ["a", "b"].into_iter().for_each(|lane| socket.ask(lane));
    for (a, b) in [(Turn(1, WIPE), Turn(2, WIPE)), (Turn(3, Some("read")), Turn(4, WIPE))] {
        socket.hear(in_lane("a", a).into_iter().zip(in_lane("b", b)).flat_map(<[Value; 2]>::from));
        socket.joiner.keep_alive(&mut socket.out);
    }
    socket.hear(in_lane("b", Turn(5, None)));
    assert_eq!([socket.answers("a"), socket.answers("b")], [[("turn_1".into(), 6)], [("turn_2".into(), 8)]]);
}

#[test]
fn an_answer_with_a_request_behind_it_or_after_another_message_stops() {
    let mut socket = Socket::new();
    ["a", "a"].into_iter().for_each(|lane| socket.ask(lane));
    socket.hear([Turn(1, WIPE), Turn(2, WIPE), Turn(3, None)].into_iter().flat_map(|turn| in_lane("a", turn)));
    socket.ask("a");
    socket.joiner.expect(plan(API, &json!({"type": "response.steer"}), 3));
    socket.hear(in_lane("a", Turn(4, WIPE)));
    assert_eq!(socket.answers("a"), [("turn_1".into(), 3), ("turn_2".into(), 5), ("turn_4".into(), 3)]);
}

#[test]
fn an_error_or_a_close_in_place_of_a_further_round_ends_the_answer() {
    let mut socket = Socket::new();
    socket.ask("a");
    socket.hear(
        in_lane("a", Turn(1, WIPE)).into_iter().chain([json!({"type": "error", "stream_id": "a", "status": 429})]),
    );
    socket.ask("a");
    socket.hear(in_lane("a", Turn(2, WIPE)));
    assert_eq!(socket.joiner.abandon_all(&mut socket.out), 1);
    assert_eq!(socket.answers("a"), [("turn_1".into(), 3), ("turn_2".into(), 3)]);
}
