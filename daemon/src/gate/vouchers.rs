//! A call in a model's answer comes by again when the agent runs it. A voucher says that it has been paid for.

use super::arguments::Arguments;
use crate::identity::{AgentKey, Caller};
use parking_lot::Mutex;
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};
use toolgate_api::{Callee, Surface};
use toolgate_policy::Rulebook;

/// Long enough for an agent to ask its user first.
const VALID_FOR: Duration = Duration::from_secs(600);
const MAX_PER_AGENT: usize = 256;

#[derive(Default)]
pub struct Paid {
    pub approved_by: Option<String>,
    /// The rule whose quota was charged.
    pub charged_to: Option<String>,
}

struct Voucher {
    callee: Callee,
    fingerprint: Vec<u8>,
    issued: Instant,
    paid: Paid,
}

#[derive(Default)]
pub struct Vouchers(Mutex<HashMap<AgentKey, VecDeque<Voucher>>>);

impl Vouchers {
    pub fn issue(&self, caller: &Caller, callee: &Callee, arguments: &Arguments, paid: Paid) {
        if !matches!(callee, Callee::Model { .. }) || (paid.approved_by.is_none() && paid.charged_to.is_none()) {
            return;
        }
        let (callee, fingerprint) = (callee.clone(), arguments.fingerprint());
        let mut all = self.0.lock();
        all.retain(|_, vouchers| vouchers.back().is_some_and(Voucher::is_valid));
        let vouchers = all.entry(caller.key()).or_default();
        if vouchers.len() == MAX_PER_AGENT {
            vouchers.pop_front();
        }
        vouchers.push_back(Voucher { callee, fingerprint, issued: Instant::now(), paid });
    }

    /// A voucher serves once, for the same agent, tool and arguments.
    pub fn redeem(&self, rulebook: &Rulebook, caller: &Caller, callee: &Callee, arguments: &Arguments) -> Paid {
        if callee.surface() == Surface::Model || !self.0.lock().contains_key(&caller.key()) {
            return Paid::default();
        }
        let fingerprint = arguments.fingerprint();
        let fits = |voucher: &Voucher| {
            voucher.fingerprint == fingerprint && voucher.is_valid() && rulebook.same_tool(&voucher.callee, callee)
        };
        let mut all = self.0.lock();
        let found = all.get_mut(&caller.key()).and_then(|vouchers| vouchers.remove(vouchers.iter().position(fits)?));
        found.map(|voucher| voucher.paid).unwrap_or_default()
    }
}

impl Voucher {
    fn is_valid(&self) -> bool {
        self.issued.elapsed() < VALID_FOR
    }
}
