//! Follows a model's WebSocket far enough to know whether its server took the outputs of removed calls.

use crate::gate::AgentState;
use memchr::memmem;
use serde::Deserialize;
use serde_json::json;
use std::collections::VecDeque;
use toolgate_wire::model::Owed;

/// Messages of each kind that the server has not answered yet.
const MAX_UNANSWERED: usize = 256;
const INJECT: &str = "response.inject";

#[derive(Default)]
pub struct Debts {
    /// Requests that carry outputs, with their lanes.
    paying: VecDeque<(Option<String>, Vec<Owed>)>,
    /// The server answers injections in order. Those of the client are `None`.
    injected: VecDeque<Option<Owed>>,
}

#[derive(Deserialize)]
struct Label {
    #[serde(rename = "type")]
    kind: String,
    stream_id: Option<String>,
}

impl Debts {
    /// Call this as the message is sent. `paid` is what was added to it.
    pub fn client_sends(&mut self, message: &[u8], paid: Vec<Owed>) {
        if paid.is_empty() && memmem::find(message, INJECT.as_bytes()).is_none() {
            return;
        }
        match serde_json::from_slice::<Label>(message) {
            Ok(label) if label.kind == INJECT => push(&mut self.injected, None),
            Ok(label) if !paid.is_empty() => push(&mut self.paying, (label.stream_id, paid)),
            _ => {}
        }
    }

    /// The message that gives a running response the output that it waits for.
    pub fn inject(&mut self, owed: Owed) -> String {
        let message = json!({"type": INJECT, "response_id": owed.continuation, "input": [owed.output]});
        push(&mut self.injected, Some(owed));
        message.to_string()
    }

    /// Returns whether the message answers one of ours, which the client would not expect.
    pub fn server_sent(&mut self, message: &[u8], outputs: &AgentState) -> bool {
        if self.paying.is_empty() && self.injected.is_empty() {
            return false;
        }
        let Ok(Label { kind, stream_id }) = serde_json::from_slice(message) else { return false };
        match kind.as_str() {
            "response.created" | "error" => {
                let answered = self.paying.iter().position(|(lane, _)| *lane == stream_id);
                if let Some((_, paid)) = answered.and_then(|at| self.paying.remove(at)).filter(|_| kind != "error") {
                    outputs.accepted(&paid);
                }
                false
            }
            "response.inject.created" | "response.inject.failed" => {
                let Some(ours) = self.injected.pop_front().flatten() else { return false };
                if kind.ends_with("created") {
                    outputs.accepted(&[ours]);
                }
                true
            }
            _ => false,
        }
    }
}

fn push<T>(unanswered: &mut VecDeque<T>, item: T) {
    unanswered.drain(..usize::from(unanswered.len() == MAX_UNANSWERED));
    unanswered.push_back(item);
}
