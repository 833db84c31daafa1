//! A response on its way back: relayed as it is, or pumped through the filters that its request calls for.

mod carry_on;
pub mod further;
pub mod joined;
mod judging;
mod mcp;
pub mod model;
pub mod pump;
mod relay;
mod unread;

pub use relay::relay;

use super::request::{Expected, Outgoing, model::Counting};
use super::{exchange::Exchange, headers};
use crate::gate::{Gate, Permit, Protocol};
use crate::http::body::Received;
use crate::http::{body::Body, headers::is_event_stream};
use crate::state::Snapshot;
use carry_on::CarryOn;
use http::{Method, Response, Version, header, request::Parts};
use http_body::Body as _;
use mcp::McpReply;
use pump::{Filter, Mode};
use std::sync::Arc;
use toolgate_api::Surface;
use toolgate_wire::model::Api;

/// Marks a response by which a server turned a call away, whose approval and charge hold for a repeat.
#[derive(Clone)]
pub struct MayRepeat;

/// Which filters an answer needs, as far as its request can tell.
pub struct Plan {
    model: Option<Api>,
    /// The rules that could refuse no call, so that the model's answer passes unheld.
    unheld_under: Option<Arc<Snapshot>>,
    /// `Rewrite` for a tool list, and `Observe` for the outcome of calls.
    mcp: Option<Mode>,
    /// With the head for further requests.
    expected: Option<Box<(Expected, Parts)>>,
    /// A model API that is not known would be asked in this way.
    posts_json: bool,
    counting: Option<Counting>,
}

impl Plan {
    pub fn of(exchange: &Exchange, permit: &Permit, outgoing: &mut Outgoing) -> Self {
        let model = if let Protocol::Model(api) = permit.protocol() { Some(api) } else { None };
        let observes = permit.awaits_replies().then_some(Mode::Observe);
        let mcp = if outgoing.lists_tools { Some(Mode::Rewrite) } else { observes };
        let counting = outgoing.counting.take();
        let rules = model
            .filter(|_| mcp.is_none() && !counting.as_ref().is_some_and(|it| it.is_hidden))
            .map(|_| exchange.proxy.gate.rules());
        let unheld_under = rules.filter(|it| !Gate::could_refuse(it, &exchange.caller, Surface::Model));
        let posts_json = outgoing.is_json && outgoing.head.method == Method::POST;
        Self { model, mcp, unheld_under, expected: None, posts_json, counting }
    }

    pub fn expect(&mut self, expected: Expected, head: &Parts) {
        if self.rewrites() && self.mcp.is_none() {
            self.expected = Some(Box::new((expected, head.clone())));
        }
    }

    pub fn rewrites(&self) -> bool {
        self.mcp == Some(Mode::Rewrite) || (self.model.is_some() && self.unheld_under.is_none())
    }
}

pub async fn deliver(
    exchange: Arc<Exchange>,
    mut permit: Permit,
    mut plan: Plan,
    answer: Response<Received>,
) -> Response<Body> {
    let (mut head, body) = answer.into_parts();
    if permit.note_response(head.status, &head.headers) {
        head.extensions.insert(MayRepeat);
    }
    headers::strip_hop_by_hop(&mut head.headers);
    head.version = Version::HTTP_11;
    let mut body = exchange.answer_body(body);
    if let Err(failure) = body.reserve_ahead() {
        return exchange.fail(permit, failure);
    }

    // It may be a legacy or a resumed MCP stream.
    let is_get = exchange.target.method == Method::GET && !permit.is_tunnel();
    let opens_stream = is_get && is_event_stream(&head.headers, header::CONTENT_TYPE);
    if opens_stream && plan.unheld_under.is_none() {
        plan.mcp = Some(Mode::Rewrite);
    }
    // A model may think for minutes before its answer begins.
    plan.unheld_under.take_if(|_| exchange.could_refuse_model_calls());
    let mode = if plan.rewrites() { Mode::Rewrite } else { Mode::Observe };
    log::debug!(
        request = permit.number();
        "answered {}; read as a model's: {:?}, as MCP or A2A: {}, rewritten: {}",
        head.status, plan.model, plan.mcp.is_some(), plan.rewrites()
    );
    let mcp = plan.mcp.map(|_| McpReply::new(&exchange, permit.replies(), opens_stream));
    let model =
        plan.model.map(|api| model::Answer::new(exchange.clone(), api, plan.unheld_under).counted_by(plan.counting));
    let filter: Box<dyn Filter> = match (model, mcp) {
        _ if body.is_end_stream() => return Response::from_parts(head, relay(exchange, permit, body)),
        (None, None) if plan.posts_json => {
            let body = unread::watch(exchange.clone(), &head, relay(exchange, permit, body));
            return Response::from_parts(head, body);
        }
        (None, None) => return Response::from_parts(head, relay(exchange, permit, body)),
        (Some(mut model), None) => match plan.expected.filter(|_| head.status.is_success()).map(|boxed| *boxed) {
            Some((expected, request)) => {
                model.expect(Some(expected));
                Box::new(CarryOn::new(model, request))
            }
            None => Box::new(model),
        },
        (None, Some(mcp)) => Box::new(mcp),
        // A model's server may ignore the fields that make its request look like MCP.
        (Some(model), Some(mcp)) => Box::new(mcp.after(model)),
    };
    pump::filter(exchange, permit, head, body, filter, mode).await
}
