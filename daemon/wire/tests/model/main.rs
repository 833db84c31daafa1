//! The model filters, driven as the daemon drives them. Unless a test says otherwise, `wipe` is refused.
#![cfg(test)]

mod cases;
mod client;
mod evasions;
mod history;
mod join;
mod other_vendors;
mod properties;
mod requests;
mod sloppy;
mod taking_over;
mod vendor;

use serde_json::Value;
use toolgate_wire::model::{AnswerFilter, Api, FilterError, ModelCall, Options, Owed, Step};
use toolgate_wire::{Refusal, Verdict};

const NOTICE: &str = "A rule refused this tool.";
const OPTIONS: Options = Options { notice: true, max_held: 1 << 20 };

fn policy(call: &ModelCall) -> Verdict {
    match call.name.as_str() {
        "wipe" | "shell" => Verdict::Refuse(Refusal { kind: "policy_denied", rule: None, message: NOTICE.into() }),
        "edit" => Verdict::Edit(serde_json::json!({"edited": true})),
        _ => Verdict::Allow,
    }
}

#[derive(Debug, PartialEq)]
struct Run {
    frames: Vec<Vec<u8>>,
    judged: Vec<ModelCall>,
    owed: Vec<Owed>,
    result: Result<(), FilterError>,
}

impl Run {
    fn bytes(&self) -> Vec<u8> {
        self.frames.concat()
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes()).unwrap()
    }
}

fn drive(mut filter: AnswerFilter, pieces: &[impl AsRef<[u8]>], keep_alive: bool) -> Run {
    let (mut frames, mut judged, mut pieces) = (Vec::new(), Vec::new(), pieces.iter());
    let result = loop {
        let step = filter.poll(&mut frames);
        if keep_alive && step.is_ok() {
            filter.keep_alive(&mut frames);
        }
        match step {
            Ok(Step::NeedInput) => match pieces.next() {
                Some(piece) => filter.push(piece.as_ref()),
                None => filter.end(),
            },
            Ok(Step::Judge(call)) => {
                filter.resolve(policy(&call));
                judged.push(call);
            }
            Ok(Step::Done) => break Ok(()),
            Err(error) => break Err(error),
        }
    };
    Run { frames, judged, owed: filter.take_owed(), result }
}

fn run(api: Api, body: impl AsRef<[u8]>) -> Run {
    drive(AnswerFilter::for_body(api, OPTIONS), &[body], false)
}

fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}
