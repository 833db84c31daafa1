//! Rules on what a call does, as an admin writes them and an agent meets them.

mod admin;
mod calls;
mod requests;

use crate::proxy::{CHAT, SSE, assert_fields, call_chunk, events, last_chunks};
use toolgate_tests::*;

const NO_FORCE: &str = "policy add no-force --deny local:shell --command 'git push --force' --command 'git push -f'";
const KEYS: &str = "policy add keys --deny local:read --path ~/.ssh/**";
const STAY_IN: &str = "policy add stay-in --deny local:write --path /** --path !$WORKSPACE/**";

/// Runs `toolgatectl` with a line's words. Single quotes keep words together.
async fn ctl(gate: &Toolgate, line: &str) -> Output {
    let pieces = line.split('\'').enumerate();
    let words =
        pieces.flat_map(|(at, piece)| if at % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() });
    gate.ctl(&words.collect::<Vec<_>>()).await
}

async fn set_up(gate: &Toolgate, lines: &[&str]) {
    for line in lines {
        ctl(gate, line).await.ok();
    }
}

/// Adds the agent `coder`, which works in /src/app.
async fn coder(gate: &Toolgate) -> Client {
    let added = ctl(gate, "--json agent add coder --workspace /src/app --home /home/dev").await.json();
    gate.client().with_token(added["token"].as_str().unwrap())
}

/// Makes the call that its request spells.
struct Model(Origin);

impl Model {
    async fn start() -> Self {
        let answer = |seen: &Seen| {
            let call = &seen.json()["call"];
            respond(SSE, full(call_chunk(0, call[0].as_str().unwrap(), &call[1].to_string()) + &last_chunks()))
        };
        Self(Origin::start(Transport::Tls, answer).await)
    }

    /// What the agent is told, if the call does not reach it.
    async fn calls(&self, agent: &Client, tool: &str, arguments: Value) -> Result<(), String> {
        let request = json!({"model": "m", "messages": [], "call": [tool, arguments]});
        let events = events(&agent.post(&self.0.url(CHAT), request.to_string()).await.expect(200, "").text());
        let deltas = || events.iter().map(|event| &event["choices"][0]["delta"]);
        let said = deltas().filter_map(|delta| delta["content"].as_str()).collect();
        if deltas().any(|delta| delta["tool_calls"].is_array()) { Ok(()) } else { Err(said) }
    }

    async fn runs(&self, agent: &Client, command: &str) -> Result<(), String> {
        self.calls(agent, "Bash", json!({ "command": command })).await
    }
}

#[track_caller]
fn assert_told(answer: Result<(), String>, words: &[&str]) {
    let said = answer.expect_err("the call was let through");
    assert!(words.iter().all(|word| said.contains(word)), "{words:?} in {said}");
}
