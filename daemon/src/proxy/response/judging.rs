//! One of a model's calls on its way through the gate.

use crate::gate::{Call, Tool};
use crate::{proxy::exchange::Exchange, state::Snapshot};
use futures_util::future::BoxFuture;
use std::task::{Context, Poll, ready};
use std::{pin::Pin, sync::Arc, time::Duration};
use tokio::time::{Sleep, sleep};
use toolgate_api::Callee;
use toolgate_wire::{Verdict, model::ModelCall};

/// After this, a person who watches the agent would wonder.
const TELL_AFTER: Duration = Duration::from_secs(2);
const MAX_SHOWN_NAME: usize = 200;

pub struct Judging {
    judged: BoxFuture<'static, Progress>,
    /// Until the client has been told that it waits.
    untold: Option<Callee>,
    patience: Option<Pin<Box<Sleep>>>,
}

pub enum Progress {
    /// What to tell the client of a call that has been waiting for an admin.
    Waiting(String),
    Judged {
        verdict: Verdict,
        carries_on: bool,
    },
}

impl Judging {
    /// `under` has the rules that let the answer pass unheld.
    pub fn start(exchange: &Arc<Exchange>, under: Option<Arc<Snapshot>>, call: ModelCall, tells: bool) -> Self {
        let ModelCall { name, namespace, arguments, written, .. } = call;
        let callee = toolgate_policy::model_call(name, namespace, &arguments);
        let untold = tells.then(|| callee.clone());
        let call = Call::new(Tool::Named(callee), toolgate_wire::json::Checked::from(arguments).written_as(written));
        Self { judged: Box::pin(judge(exchange.clone(), under, call)), untold, patience: None }
    }

    pub fn poll(&mut self, exchange: &Exchange, cx: &mut Context<'_>) -> Poll<Progress> {
        let judged = self.judged.as_mut().poll(cx);
        let (Poll::Pending, Some(callee)) = (&judged, &self.untold) else { return judged };
        ready!(self.patience.get_or_insert_with(|| Box::pin(sleep(TELL_AFTER))).as_mut().poll(cx));
        let note = waiting_note(exchange, callee);
        self.untold = None;
        Poll::Ready(Progress::Waiting(note))
    }
}

/// The agent runs a model's call, out of our sight. Handing it over is all that there is to complete.
async fn judge(exchange: Arc<Exchange>, under: Option<Arc<Snapshot>>, call: Call) -> Progress {
    let gate = &exchange.proxy.gate;
    if let Some(rules) = under {
        gate.observe(rules, &exchange.caller, exchange.with_model(), call).await;
        return Progress::Judged { verdict: Verdict::Allow, carries_on: false };
    }
    match gate.judge(&exchange.caller, exchange.with_model(), vec![call]).await {
        Ok(mut permit) => {
            let verdict = permit.take_edits().pop().unwrap_or(Verdict::Allow);
            permit.complete();
            Progress::Judged { verdict, carries_on: false }
        }
        Err(refused) => Progress::Judged {
            verdict: Verdict::Refuse(refused.failure.to_wire()),
            carries_on: gate.carries_on(&refused.failure) && !exchange.proxy.stopping.is_cancelled(),
        },
    }
}

/// It names no command, since the model may come to read it and must not try to approve its own call.
fn waiting_note(exchange: &Exchange, callee: &Callee) -> String {
    let name = callee.audit_name();
    let name = name[..name.floor_char_boundary(MAX_SHOWN_NAME)].escape_debug();
    let approval = exchange.proxy.gate.approvals.awaited(&exchange.caller, callee);
    let policy =
        approval.map_or("a Toolgate policy".into(), |it| format!("Toolgate policy '{}', as {}", it.rule, it.id));
    format!("The call to '{name}' is waiting for an admin's approval under {policy}.")
}
