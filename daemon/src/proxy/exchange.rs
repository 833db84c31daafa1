//! What stays the same for as long as a request and its response last.

use super::{Proxy, error_format::ErrorFormat};
use crate::gate::{Destination, Gate, HttpTarget, Permit};
use crate::http::{body::Body, body::Received, timed_body::FromUpstream};
use crate::identity::{AgentKey, Caller};
use crate::{config::Config, error::Failure, limits::Slot};
use http::Response;
use std::sync::Arc;
use toolgate_api::Surface;

pub struct Exchange {
    pub proxy: Arc<Proxy>,
    pub config: Arc<Config>,
    pub caller: Caller,
    pub target: Arc<HttpTarget>,
    pub errors: ErrorFormat,
    pub _slot: Slot<AgentKey>,
}

impl Exchange {
    pub fn fail(&self, permit: Permit, failure: Failure) -> Response<Body> {
        self.errors.response(self.target.path.path(), &permit.fail(failure))
    }

    pub fn agent(&self) -> Arc<crate::gate::AgentState> {
        self.proxy.gate.agent(&self.caller)
    }

    pub fn answer_body(&self, body: Received) -> FromUpstream {
        FromUpstream::new(body, self.config.timeouts.upstream_idle, self.caller.share.reserve())
    }

    /// For the calls in a model's request or answer.
    pub fn with_model(&self) -> Destination {
        Destination::Model(self.target.clone())
    }

    pub fn could_refuse_model_calls(&self) -> bool {
        Gate::could_refuse(&self.proxy.gate.rules(), &self.caller, Surface::Model)
    }
}
