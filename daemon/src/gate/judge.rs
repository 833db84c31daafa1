//! Acts on a decision: waits for approvals and decides again, then charges quotas. A batch passes whole or not at all.

use super::decide::{Decision, Next};
use super::open_calls::OpenCall;
use super::vouchers::{Paid, Voucher};
use super::{Call, Permit, approvals::Approved, record::Record};
use crate::error::{Failure, Ground, Refusal};
use crate::{limits, state::Snapshot};
use futures_util::future::try_join_all;
use std::sync::Arc;
use toolgate_api::Action;
use toolgate_wire::Verdict;

/// Judging a call costs about as much as scanning this many bytes.
const COST_OF_A_CALL: usize = 256;

/// A request that may not go. Its records are written.
pub struct Refused {
    /// The first reason.
    pub failure: Failure,
    /// For each call, its own reason. One that only shares the batch has none.
    pub calls: Vec<Option<Failure>>,
}

impl Refused {
    pub fn verdicts(&self) -> Vec<Verdict> {
        self.calls.iter().map(|own| own.as_ref().map_or(Verdict::Allow, |why| Verdict::Refuse(why.to_wire()))).collect()
    }
}

impl From<Refused> for Failure {
    fn from(refused: Refused) -> Self {
        refused.failure
    }
}

/// What has become of one call so far.
struct Progress {
    record: Record,
    paid: Paid,
    /// What `paid` came from, to be given back if the batch is refused.
    voucher: Option<Voucher>,
    edited: bool,
    refusal: Option<Failure>,
}

struct Batch<'a> {
    permit: &'a Permit,
    calls: Vec<Call>,
    progress: Vec<Progress>,
    /// Rules to keep to, instead of those in force.
    pinned: Option<Arc<Snapshot>>,
}

impl Permit {
    /// Decides the request again, now with the calls that its body holds.
    pub async fn carry(self, calls: Vec<Call>) -> Result<Self, Refused> {
        self.carry_under(None, calls).await
    }

    pub(super) async fn carry_under(
        mut self,
        pinned: Option<Arc<Snapshot>>,
        calls: Vec<Call>,
    ) -> Result<Self, Refused> {
        self.record.take().into_iter().for_each(Record::discard);
        let start = |_| {
            let record = Record::of_call(&self.gate, &self.caller, &self.to);
            Progress { record, paid: Paid::default(), voucher: None, edited: false, refusal: None }
        };
        let mut batch = Batch { permit: &self, progress: calls.iter().map(start).collect(), calls, pinned };
        if let Err(failure) = batch.judge().await {
            return Err(batch.refuse(failure));
        }
        let (mut open, mut arguments) = (Vec::new(), Vec::new());
        for (call, Progress { record, edited, .. }) in batch.calls.into_iter().zip(batch.progress) {
            open.push(OpenCall { permit: self.number, id: call.id, record });
            arguments.push((call.arguments, edited));
        }
        self.open.get_or_insert_default().add(open);
        Ok(Self { arguments, ..self })
    }
}

impl Batch<'_> {
    async fn judge(&mut self) -> Result<(), Failure> {
        loop {
            let size = self.calls.iter().map(|call| COST_OF_A_CALL + call.arguments.rough_size()).sum();
            let waiting = limits::scan(size, || self.decide())?;
            if waiting.is_empty() {
                return Ok(());
            }
            // Boxed, because few calls wait and every request carries this future.
            Box::pin(self.wait_for_approvals(waiting)).await?;
        }
    }

    /// Returns the calls that must wait, with their names for a message. If there are none, the batch is paid for.
    fn decide(&mut self) -> Result<Vec<(usize, String)>, Failure> {
        let gate = &self.permit.gate;
        let rules = self.pinned.clone().unwrap_or_else(|| gate.state.snapshot());
        let mut decision = self.ask_the_rules(&rules);
        if self.redeem_vouchers(&rules, &decision) {
            decision = self.ask_the_rules(&rules);
        }

        let (mut waiting, mut refusal) = (Vec::new(), None);
        for (at, (call, progress)) in decision.calls.iter().zip(&mut self.progress).enumerate() {
            match &call.next {
                Next::Run(_) => {}
                Next::Ask => waiting.push((at, call.shown())),
                Next::Refuse(failure) => progress.refusal = Some(failure.clone()),
            }
            refusal = refusal.or_else(|| progress.refusal.clone());
        }
        let shared = decision.refusal.take().map(Failure::from).or_else(|| self.permit.check_trail().err());
        for progress in self.progress.iter_mut().filter(|progress| progress.refusal.is_none()) {
            progress.refusal.clone_from(&shared);
        }
        let mut outcome = refusal.or(shared).map_or(Ok(()), Err);
        if outcome.is_ok() && waiting.is_empty() {
            outcome = self.pay(&decision);
        }

        let in_full = gate.config.get().audit.arguments;
        for ((decided, call), progress) in decision.calls.into_iter().zip(&self.calls).zip(&mut self.progress) {
            let record = &mut progress.record;
            if let Some(actor) = progress.paid.approver(decided.rule.as_deref().unwrap_or_default()) {
                (record.event.reason, record.event.actor) = (Some(format!("approved by {actor}")), Some(actor.into()));
            }
            record.note_waived(decided.waived.as_ref().or(decision.waived.as_ref()));
            record.note_arguments(&call.arguments, in_full);
            record.note_call(rules.revision, decided);
        }
        outcome.map(|()| waiting)
    }

    fn ask_the_rules(&self, rules: &Snapshot) -> Decision {
        let approved = |at: usize, rule: &str| self.progress.get(at).is_some_and(|it| it.paid.approver(rule).is_some());
        self.permit.decide(rules, &self.calls, &approved)
    }

    /// Returns whether one of them stands for an approval.
    fn redeem_vouchers(&mut self, rules: &Snapshot, decision: &Decision) -> bool {
        let (Permit { gate, caller, .. }, mut approves) = (self.permit, false);
        for ((decided, call), progress) in decision.calls.iter().zip(&self.calls).zip(&mut self.progress) {
            if matches!(decided.next, Next::Ask | Next::Run(Some(_)))
                && progress.voucher.is_none()
                && let Some(org) = rules.org(&caller.agent.org)
                && let Some(voucher) = gate.agent(caller).vouchers.redeem(&org.rulebook, decided, &call.arguments)
            {
                approves |= decided.action == Action::Ask;
                progress.paid.merge(&voucher.paid);
                progress.voucher = Some(voucher);
            }
        }
        approves
    }

    async fn wait_for_approvals(&mut self, waiting: Vec<(usize, String)>) -> Result<(), Failure> {
        let Permit { gate, caller, .. } = self.permit;
        let calls = self.calls.iter_mut().zip(&mut self.progress).enumerate();
        let waits = calls.filter_map(|(at, (call, progress))| {
            let (_, shown) = waiting.iter().find(|(waits, _)| *waits == at)?;
            Some(async move {
                let event = &mut *progress.record.event;
                let asked = gate.ask(caller, shown, event, &call.arguments).await;
                let Approved { actor, arguments } = asked.inspect_err(|why| progress.refusal = Some(why.clone()))?;
                if let Some(edit) = arguments {
                    // What was approved before was another call.
                    (call.arguments, progress.edited, progress.paid) = (edit.into(), true, Paid::default());
                }
                progress.paid.approvals.push((event.rule.clone().unwrap_or_default(), actor));
                Ok(())
            })
        });
        try_join_all(waits.collect::<Vec<_>>()).await.map(drop)
    }

    /// Charges the quotas of all calls, or of none. A model's call gets a voucher for what it has paid.
    fn pay(&mut self, decision: &Decision) -> Result<(), Failure> {
        let agent = || self.permit.gate.agent(&self.permit.caller);
        let mut due = Vec::new();
        for (decided, progress) in decision.calls.iter().zip(&mut self.progress) {
            if let (Next::Run(Some(limit)), Some(rule)) = (&decided.next, &decided.rule)
                && progress.paid.charged_to.replace(rule.clone()).as_ref() != Some(rule)
            {
                due.push(((decided, *limit), progress));
            }
        }
        if !due.is_empty() {
            let charges = due.iter().map(|(charge, _)| *charge);
            let over = agent().quotas.charge(charges, !decision.monitors);
            for ((_, progress), over) in due.into_iter().zip(over) {
                progress.record.event.over_limit = over.is_some();
                match over {
                    Some(refusal) if !decision.monitors => progress.refusal = Some(refusal.into()),
                    over => progress.record.note_waived(over.as_ref()),
                }
            }
            self.progress.iter().find_map(|progress| progress.refusal.clone()).map_or(Ok(()), Err)?;
        }
        for ((decided, call), progress) in decision.calls.iter().zip(&self.calls).zip(&self.progress) {
            if let Some(voucher) = Voucher::of(&decided.callee, &call.arguments, &progress.paid) {
                agent().vouchers.keep(voucher);
            }
        }
        Ok(())
    }

    fn refuse(self, failure: Failure) -> Refused {
        let Permit { gate, caller, .. } = self.permit;
        gate.count_limit(&failure);
        let shared = Refusal::new(Ground::Policy, "Another call in the same batch was refused.");
        let shared = Failure::from(Refusal { rule: failure.rule().map(Into::into), ..shared });
        let end = |Progress { record, voucher, refusal, .. }| {
            voucher.into_iter().for_each(|voucher| gate.agent(caller).vouchers.keep(voucher));
            record.end(refusal.as_ref().unwrap_or(&shared));
            refusal
        };
        Refused { calls: self.progress.into_iter().map(end).collect(), failure }
    }
}
