//! Model APIs: the hosted tools in a request, and the calls in its answer.

use super::pump::Filter;
use crate::gate::{Call, Gate};
use crate::proxy::{
    Place,
    exchange::Exchange,
    request::{body::Held, headers},
};
use crate::{config, error::Refusal, identity::AgentKey, limits, state::Snapshot};
use futures_util::future::BoxFuture;
use http::{HeaderValue, Response, header, request::Parts};
use quick_cache::{Weighter, sync::Cache};
use serde_json::Value;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use toolgate_api::{Callee, ErrorType, HTTP_METHODS, HTTP_REQUEST, Surface};
use toolgate_policy::HostPort;
use toolgate_wire::Verdict;
use toolgate_wire::model::request::{HostedKind, HostedTool, ModelRequest};
use toolgate_wire::model::{AnswerFilter, Api, FilterError, ModelCall, Options, Output, Owed, Step};

const MAX_OWED_BYTES: u64 = 32 << 20;
const MAX_OWED_PER_ANSWER: usize = 256;

pub async fn judge_request(exchange: &Exchange, api: Api, head: &mut Parts, held: &mut Held) -> Result<(), Refusal> {
    let (edited, removed) = judge_declarations(exchange, api, held.content()).await?;
    match (edited, removed) {
        (Some(_), Some(refusal)) if headers::is_signed(head) => {
            let advice = "The request is signed, so Toolgate cannot take that tool out: send it without";
            return Err(Refusal { message: format!("{refusal} {advice}."), ..refusal });
        }
        (Some(edited), _) if !headers::is_signed(head) => held.replace(&mut head.headers, edited),
        _ => {}
    }
    Ok(())
}

/// The request as it may leave, if that differs, and the first refusal of a hosted tool.
pub async fn judge_declarations(
    exchange: &Exchange,
    api: Api,
    content: &[u8],
) -> Result<(Option<Vec<u8>>, Option<Refusal>), Refusal> {
    let daemon = exchange.daemon();
    let request = match limits::scan(content.len(), || ModelRequest::read(api, content)) {
        Ok(request) => request,
        Err(_) if !Gate::could_refuse(&daemon.state.snapshot(), &exchange.caller, Surface::Model) => {
            return Ok((None, None));
        }
        Err(why) => return Err(Refusal::unreadable(why)),
    };
    let (mut keep, mut removed) = (Vec::new(), None);
    for tool in request.hosted() {
        let judged = daemon.gate.judge(&exchange.caller, hosted_call(exchange, tool)).await;
        keep.push(judged.is_ok());
        match judged {
            Ok(permit) => permit.complete(),
            Err(refusal) => removed = removed.or(Some(refusal)),
        }
    }
    let owed = request.continuation().map(|id| exchange.proxy.owed_outputs.due(exchange, id)).unwrap_or_default();
    Ok((limits::scan(content.len(), || request.rewrite(&keep, &owed)), removed))
}

/// An API is known by its path, and a client that follows a redirect takes what it finds there for the answer.
pub fn redirects_out_of_sight<B>(exchange: &Exchange, api: Api, response: &Response<B>) -> bool {
    let stays = |location: &HeaderValue| {
        let url = location.to_str().ok().and_then(|location| exchange.resolve(location));
        url.is_some_and(|url| Api::of_path(url.path()) == Some(api))
    };
    response.status().is_redirection()
        && !response.headers().get_all(header::LOCATION).iter().all(stays)
        && Gate::could_refuse(&exchange.daemon().state.snapshot(), &exchange.caller, Surface::Model)
}

fn hosted_call(exchange: &Exchange, tool: &HostedTool) -> Call {
    let callee = match tool.kind.clone() {
        HostedKind::Tool { name, declared } => Callee::Hosted { name, declared },
        HostedKind::RemoteMcp { label, url, tool } => {
            let url = url.and_then(|url| url::Url::parse(&url).ok());
            let place = url.as_ref().and_then(|url| Some((HostPort::of_url(url).ok()?, url.path())));
            let server =
                place.as_ref().and_then(|(target, path)| Place { target, path, ..exchange.place() }.server(None));
            let host = place.map(|(target, _)| target.host.to_string());
            Callee::HostedMcp { label, host, server, tool }
        }
    };
    exchange.place().call(callee, tool.declaration.clone())
}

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
    pub fn poll_into(&mut self, cx: &mut Context<'_>, out: &mut impl Output) -> Poll<Result<(), Refusal>> {
        loop {
            if let Some(judging) = &mut self.judging {
                let verdict = ready!(judging.as_mut().poll(cx));
                self.judging = None;
                self.filter.resolve(verdict);
            }
            let step = self.filter.poll(out);
            self.exchange.proxy.owed_outputs.add(&self.exchange, self.filter.take_owed());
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
    let config = &exchange.settings.config;
    Options { notice: config.model.notice, max_held: config::bytes(config.limits.held_call) }
}

/// The agent runs a model's call, out of our sight. Handing it over is all that there is to complete.
async fn judge(exchange: Arc<Exchange>, under: Option<Arc<Snapshot>>, call: ModelCall) -> Verdict {
    let ModelCall { name, namespace, arguments, .. } = call;
    let written = arguments.get("method").and_then(Value::as_str).filter(|_| name.ends_with(HTTP_REQUEST));
    let method = HTTP_METHODS.into_iter().find(|known| written.is_some_and(|text| text.eq_ignore_ascii_case(known)));
    let callee = Callee::Model { name, namespace, method: method.map(Into::into) };
    let call = exchange.place().call(callee, arguments);
    let daemon = exchange.daemon();
    match daemon.gate.judge_under(under.unwrap_or_else(|| daemon.state.snapshot()), &exchange.caller, call).await {
        Ok(mut permit) => {
            let verdict = permit.verdict();
            permit.complete();
            verdict
        }
        Err(refusal) => Verdict::Refuse(refusal.to_wire()),
    }
}

fn failure(error: FilterError) -> Refusal {
    let what = format!("Toolgate stopped the model's answer: {error}");
    match error {
        FilterError::TooLarge { .. } => Refusal::past_limit(ErrorType::Upstream, what, "limits.held_call"),
        _ => Refusal::new(ErrorType::Upstream, what),
    }
}

impl Filter for Answer {
    fn push(&mut self, decoded: &[u8], _: &mut Vec<u8>) -> Result<(), Refusal> {
        self.filter.push(decoded);
        Ok(())
    }

    fn end(&mut self, _: &mut Vec<u8>) {
        self.filter.end();
    }

    fn poll_settle(&mut self, cx: &mut Context<'_>, out: &mut Vec<u8>) -> Poll<Result<(), Refusal>> {
        self.poll_into(cx, out)
    }

    fn keep_alive(&mut self, out: &mut Vec<u8>) {
        self.filter.keep_alive(out);
    }

    fn fail(&mut self, why: &Refusal, out: &mut Vec<u8>) {
        self.filter.fail(&why.message, out);
    }

    fn held(&self) -> usize {
        self.filter.held().max(usize::from(self.judging.is_some()))
    }

    fn memory(&self) -> usize {
        self.filter.memory()
    }
}

/// The refusals that a vendor's stored copy of an answer still needs as outputs, by agent and answer id.
pub struct OwedOutputs(Cache<(AgentKey, String), Vec<Owed>, BySize>);

impl Default for OwedOutputs {
    fn default() -> Self {
        Self(Cache::with_weighter(4096, MAX_OWED_BYTES, BySize))
    }
}

impl OwedOutputs {
    fn add(&self, exchange: &Exchange, owed: Vec<Owed>) {
        for owed in owed {
            let key = (exchange.caller.key(), owed.continuation.clone());
            let mut all = self.0.get(&key).unwrap_or_default();
            if all.len() < MAX_OWED_PER_ANSWER && all.iter().all(|known| known.call_id != owed.call_id) {
                all.push(owed);
                self.0.insert(key, all);
            }
        }
    }

    fn due(&self, exchange: &Exchange, continuation: &str) -> Vec<Owed> {
        let key = (exchange.caller.key(), continuation.to_owned());
        let all = self.0.get(&key).unwrap_or_default();
        if all.iter().any(|owed| owed.once) {
            self.0.remove(&key);
        }
        all
    }
}

#[derive(Clone)]
struct BySize;

impl Weighter<(AgentKey, String), Vec<Owed>> for BySize {
    fn weight(&self, _: &(AgentKey, String), all: &Vec<Owed>) -> u64 {
        all.iter().map(|owed| 512 + 2 * owed.continuation.len() + owed.output.to_string().len()).sum::<usize>() as u64
    }
}
