//! A voucher says that a call which comes by again has been paid for: a model's call when the agent runs it, or an MCP
//! call that its server turned away or wants input for.

use super::Call;
use super::decide::{CallDecision, Demand};
use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use toolgate_api::{Callee, Surface};
use toolgate_policy::Rulebook;
use toolgate_wire::json::Checked;

/// Long enough for an agent to ask its user first.
const VALID_FOR: Duration = Duration::from_secs(600);
/// Twice the calls that one answer may hold.
const MAX_PER_AGENT: usize = 8192;

#[derive(Clone, Default)]
pub struct Paid {
    /// Each `ask` rule that was satisfied, and by whom.
    pub approvals: Vec<(String, String)>,
    /// The rules whose quotas were charged.
    pub charged_to: Vec<String>,
}

impl Paid {
    pub fn is_something(&self) -> bool {
        !self.approvals.is_empty() || !self.charged_to.is_empty()
    }

    pub fn approver(&self, rule: &str) -> Option<&str> {
        self.approvals.iter().find(|(approved, _)| approved == rule).map(|(_, actor)| actor.as_str())
    }

    pub fn merge(&mut self, other: &Self) {
        self.approvals.extend_from_slice(&other.approvals);
        self.charged_to.extend_from_slice(&other.charged_to);
    }
}

pub struct Voucher {
    callee: Callee,
    fingerprint: Vec<u8>,
    issued: Instant,
    pub paid: Paid,
    /// The client sends its own arguments again, and not those that an admin approved.
    pub edit: Option<Value>,
}

impl Voucher {
    /// `sent` names the server, and the arguments as the client sent them. It ends when the one that it `renews` would have.
    pub fn receipt(callee: &Callee, sent: String, paid: &Paid, edit: Option<Value>, renews: Option<&Self>) -> Self {
        let issued = renews.map_or_else(Instant::now, |voucher| voucher.issued);
        Self { callee: callee.clone(), fingerprint: sent.into(), issued, paid: paid.clone(), edit }
    }

    /// Makes a receipt good for the same call with this `requestState`.
    pub fn for_repeat(self, state: &str) -> Self {
        Self { fingerprint: repeat_fingerprint(&self.fingerprint, state), ..self }
    }

    /// For a model's call, and for the calls in it if it is a script.
    pub fn all_of<'a>(
        call: &'a CallDecision,
        arguments: &'a Checked,
        paid: &'a Paid,
    ) -> impl Iterator<Item = Self> + 'a {
        let is_due = matches!(call.callee, Callee::Model { .. }) && paid.is_something();
        let scripted = call.demands.iter().filter_map(|demand| demand.scripted.as_ref());
        let calls =
            is_due.then(|| scripted.map(|(callee, value)| (callee, value)).chain([(&call.callee, arguments.value())]));
        calls.into_iter().flatten().map(|(callee, arguments)| Self {
            callee: callee.clone(),
            fingerprint: fingerprint(arguments),
            issued: Instant::now(),
            paid: paid.clone(),
            edit: None,
        })
    }
}

#[derive(Default)]
pub struct Vouchers(Mutex<VecDeque<Voucher>>);

impl Vouchers {
    pub fn keep(&self, voucher: Voucher) {
        let mut all = self.0.lock();
        while all.pop_front_if(|oldest| oldest.issued.elapsed() >= VALID_FOR).is_some() {}
        if all.len() == MAX_PER_AGENT {
            all.pop_front();
        }
        all.push_back(voucher);
    }

    /// A voucher serves once, for the same tool and arguments, under the rule that issued it.
    pub fn redeem(
        &self,
        rulebook: &Rulebook,
        call: &CallDecision,
        sent: impl FnOnce() -> String,
        as_sent: &Call,
    ) -> Option<Voucher> {
        if call.callee.surface() == Surface::Model || self.0.lock().is_empty() {
            return None;
        }
        let fingerprint = fingerprint(as_sent.arguments.value());
        let repeat = repeat_fingerprint(sent().as_bytes(), as_sent.state.as_deref().unwrap_or_default());
        let fits = |Voucher { callee, paid, issued, fingerprint: own, .. }: &Voucher| {
            // An unknown alias may stand for any server. That will do for a count, but an admin approved one server.
            let is_approved = |rule| {
                paid.approver(rule).is_some() && (*callee == call.callee || rulebook.same_server(callee, &call.callee))
            };
            let is_it = match callee {
                Callee::Model { .. } => *own == fingerprint && rulebook.same_tool(callee, &call.callee),
                _ => *own == repeat && *callee == call.callee,
            };
            is_it
                && issued.elapsed() < VALID_FOR
                && call.demands.iter().any(|Demand { rule, .. }| paid.charged_to.contains(rule) || is_approved(rule))
        };
        let mut all = self.0.lock();
        all.iter().position(fits).and_then(|at| all.remove(at))
    }
}

fn repeat_fingerprint(sent: &[u8], state: &str) -> Vec<u8> {
    digest(&SHA256, &[sent, b"\0", state.as_bytes()].concat()).as_ref().to_vec()
}

/// The same for the same arguments, in whatever order an agent wrote their keys.
fn fingerprint(arguments: &Value) -> Vec<u8> {
    let mut sorted = if arguments.is_null() { serde_json::json!({}) } else { arguments.clone() };
    sorted.sort_all_objects();
    digest(&SHA256, sorted.to_string().as_bytes()).as_ref().to_vec()
}
