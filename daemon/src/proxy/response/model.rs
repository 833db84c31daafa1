//! The calls in a model's answer.

use super::pump::Filter;
use crate::error::{Failure, Fault};
use crate::gate::{Call, Tool};
use crate::{config, proxy::exchange::Exchange, state::Snapshot};
use futures_util::future::BoxFuture;
use quick_cache::{Weighter, sync::Cache};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use toolgate_wire::Verdict;
use toolgate_wire::model::{AnswerFilter, Api, FilterError, ModelCall, Options, Output, Owed, Step};

/// For each agent.
const MAX_OWED_BYTES: u64 = 8 << 20;
const MAX_OWED_PER_ANSWER: usize = 256;

/// One model answer, or all that come on a WebSocket.
pub struct Answer {
    exchange: Arc<Exchange>,
    pub filter: AnswerFilter,
    /// The rules under which an observed answer was let through unheld.
    observed_under: Option<Arc<Snapshot>>,
    judging: Option<BoxFuture<'static, Verdict>>,
}

impl Answer {
    pub fn new(exchange: Arc<Exchange>, api: Api, observed_under: Option<Arc<Snapshot>>) -> Self {
        Self { filter: AnswerFilter::for_body(api, options(&exchange)), exchange, observed_under, judging: None }
    }

    pub fn for_websocket(exchange: Arc<Exchange>, api: Api) -> Self {
        let filter = AnswerFilter::for_websocket(api, options(&exchange));
        Self { filter, exchange, observed_under: None, judging: None }
    }

    /// Works off what was pushed. Pending while a call waits for its verdict.
    pub fn poll_into(&mut self, cx: &mut Context<'_>, out: &mut impl Output) -> Poll<Result<(), Failure>> {
        loop {
            if let Some(judging) = &mut self.judging {
                let verdict = ready!(judging.as_mut().poll(cx));
                self.judging = None;
                self.filter.resolve(verdict);
            }
            let step = self.filter.poll(out);
            self.filter.take_owed().into_iter().for_each(|owed| OwedOutputs::of(&self.exchange).add(owed));
            match step.map_err(failure)? {
                Step::Judge(call) => {
                    self.judging = Some(Box::pin(judge(self.exchange.clone(), self.observed_under.clone(), call)));
                }
                Step::NeedInput | Step::Done => return Poll::Ready(Ok(())),
            }
        }
    }
}

fn options(exchange: &Exchange) -> Options {
    let config = &exchange.config;
    Options { notice: config.model.notice, max_held: config::bytes(config.limits.held_call) }
}

/// The agent runs a model's call, out of our sight. Handing it over is all that there is to complete.
async fn judge(exchange: Arc<Exchange>, under: Option<Arc<Snapshot>>, call: ModelCall) -> Verdict {
    let ModelCall { name, namespace, arguments, .. } = call;
    let callee = toolgate_policy::model_call(name, namespace, &arguments);
    let (call, gate) = (Call::new(Tool::Named(callee), arguments), &exchange.proxy.gate);
    if let Some(rules) = under {
        gate.observe(rules, &exchange.caller, exchange.with_model(), call).await;
        return Verdict::Allow;
    }
    match gate.judge(&exchange.caller, exchange.with_model(), vec![call]).await {
        Ok(mut permit) => {
            let verdict = permit.take_edits().pop().unwrap_or(Verdict::Allow);
            permit.complete();
            verdict
        }
        Err(refused) => Verdict::Refuse(refused.failure.to_wire()),
    }
}

fn failure(error: FilterError) -> Failure {
    let what = format!("Toolgate stopped the model's answer: {error}");
    match error {
        FilterError::TooLarge { .. } => Failure::past_limit(Fault::Upstream, what, "limits.held_call"),
        _ => Failure::upstream(what),
    }
}

impl Filter for Answer {
    fn push(&mut self, decoded: &[u8], _: &mut Vec<u8>) -> Result<(), Failure> {
        self.filter.push(decoded);
        Ok(())
    }

    fn end(&mut self, _: &mut Vec<u8>) {
        self.filter.end();
    }

    fn poll_settle(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Poll<Result<(), Failure>> {
        self.poll_into(cx, out)
    }

    fn keep_alive(&mut self, out: &mut Vec<u8>) {
        self.filter.keep_alive(out);
    }

    fn fail(&mut self, why: &Failure, out: &mut Vec<u8>) {
        self.filter.fail(why.message(), out);
    }

    fn held(&self) -> usize {
        self.filter.held().max(usize::from(self.judging.is_some()))
    }

    fn memory(&self) -> usize {
        self.filter.memory()
    }
}

/// The refusals that a vendor's stored copy of an answer still needs as outputs, by the answer's id.
pub struct OwedOutputs(Cache<String, Vec<Owed>, BySize>);

impl Default for OwedOutputs {
    fn default() -> Self {
        Self(Cache::with_weighter(256, MAX_OWED_BYTES, BySize))
    }
}

impl OwedOutputs {
    pub fn of(exchange: &Exchange) -> Arc<Self> {
        exchange.proxy.gate.agent(&exchange.caller).table()
    }

    fn add(&self, owed: Owed) {
        let (continuation, mut all) = (owed.continuation.clone(), self.0.get(&owed.continuation).unwrap_or_default());
        if all.len() < MAX_OWED_PER_ANSWER && all.iter().all(|known| known.call_id != owed.call_id) {
            all.push(owed);
            self.0.insert(continuation, all);
        }
    }

    pub fn due(&self, continuation: &str) -> Vec<Owed> {
        let all = self.0.get(continuation).unwrap_or_default();
        if all.iter().any(|owed| owed.once) {
            self.0.remove(continuation);
        }
        all
    }
}

#[derive(Clone)]
struct BySize;

impl Weighter<String, Vec<Owed>> for BySize {
    fn weight(&self, _: &String, all: &Vec<Owed>) -> u64 {
        all.iter().map(|owed| 512 + 2 * owed.continuation.len() + owed.output.to_string().len()).sum::<usize>() as u64
    }
}
