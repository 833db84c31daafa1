//! The joiner, driven as the daemon drives it. `wipe` is refused in a way that carries on, and `shell` in one that
//! does not. `slow` waits for an approval, and gets it.

mod properties;
mod replays;
mod requests;
mod rounds;
mod sockets;
mod turns;

use std::sync::Arc;

use serde_json::{Value, json};
use toolgate_wire::model::join::{self, Joined, Joiner, Next, Plan};
use toolgate_wire::model::{Api, FilterError, Options};

use crate::vendor::Framing;
use crate::{OPTIONS, client, policy};

const WAITING: &str = "A call waits for approval.";
const APIS: [Api; 6] = [Api::Chat, Api::Responses, Api::Anthropic, Api::Gemini, Api::Interactions, Api::Ollama];

type Frames = Vec<Vec<u8>>;

struct Talk {
    wire: (Api, Framing),
    request: Value,
    max_rounds: usize,
    options: Options,
    keep_alive: bool,
}

#[derive(Debug)]
struct Heard {
    wire: (Api, Framing),
    frames: Frames,
    further: Vec<Value>,
    joined: Vec<Arc<Joined>>,
    result: Result<(), FilterError>,
}

fn plan(api: Api, request: &Value, rounds: usize) -> Option<Plan> {
    let path = match api {
        Api::Chat => "/v1/chat/completions",
        Api::Interactions => "/v1beta/interactions",
        _ => "/v1/responses",
    };
    Plan::read(api, path, request.to_string().as_bytes(), rounds)
}

fn history_key(api: Api) -> &'static str {
    match api {
        Api::Gemini => "contents",
        Api::Responses | Api::Interactions => "input",
        _ => "messages",
    }
}

fn user(api: Api, text: &str) -> Value {
    match api {
        Api::Gemini => json!({"role": "user", "parts": [{"text": text}]}),
        Api::Interactions => json!({"type": "user_input", "content": [{"type": "text", "text": text}]}),
        _ => json!({"role": "user", "content": text}),
    }
}

impl Talk {
    fn new(wire: (Api, Framing)) -> Self {
        let request = json!({"model": "m", history_key(wire.0): [user(wire.0, "Go.")]});
        Self { wire, request, max_rounds: 3, options: OPTIONS, keep_alive: false }
    }

    fn with(mut self, fields: Value) -> Self {
        self.request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self
    }

    /// A further request fails if there is no round left for it.
    fn hear(&self, rounds: &[Frames]) -> Heard {
        let (api, socket) = (self.wire.0, self.wire.1 == Framing::Socket);
        let mut joiner = if socket { Joiner::for_websocket } else { Joiner::for_body }(api, self.options);
        joiner.expect(plan(api, &self.request, self.max_rounds));
        let (mut frames, mut further, mut rounds) = (Vec::new(), Vec::new(), rounds.iter());
        let mut pieces = rounds.next().unwrap().iter();
        let result = loop {
            let next = joiner.poll(&mut frames);
            if self.keep_alive && next.is_ok() {
                joiner.keep_alive(&mut frames);
            }
            match next {
                Ok(Next::NeedInput) => match pieces.next() {
                    Some(piece) => joiner.push(piece),
                    None if socket => break Ok(()),
                    None => joiner.end(),
                },
                Ok(Next::Judge(call)) => {
                    if call.name == "slow" {
                        joiner.say(WAITING, &mut frames).unwrap();
                    }
                    joiner.resolve(policy(&call), call.name == "wipe");
                }
                Ok(Next::Further(request)) => {
                    assert!(joiner.held() > 0, "keep-alives have to cover the wait");
                    further.push(serde_json::from_slice(&request).unwrap());
                    match rounds.next() {
                        Some(round) => pieces = round.iter(),
                        None => assert!(joiner.abandon(&mut frames)),
                    }
                }
                Ok(Next::Abandoned) => {}
                Ok(Next::Done) => break Ok(()),
                Err(error) => break Err(error),
            }
        };
        let joined = joiner.take_joined().into_iter().map(Arc::new).collect();
        Heard { wire: self.wire, frames, further, joined, result }
    }
}

impl Heard {
    fn read(&self) -> client::Reading {
        assert_eq!(self.result, Ok(()), "{:?}", self.wire);
        client::read(self.wire, &self.frames)
    }

    fn events(&self) -> Vec<Value> {
        client::events(self.wire.1, &self.frames)
    }

    fn restore(&self, request: &Value) -> Option<Value> {
        let find = |key| self.joined.iter().find(|joined| joined.keys().contains(&key)).cloned();
        join::restore(self.wire.0, request.to_string().as_bytes(), find)
            .map(|bytes| serde_json::from_slice(&bytes).unwrap())
    }
}
