//! What stays the same for as long as a request and its response last.

use super::{Proxy, error_format::ErrorFormat};
use crate::gate::{Destination, Gate, HttpTarget, Permit};
use crate::identity::{AgentKey, Caller};
use crate::{config::Config, error::Failure, http::body::Body, limits::Slot};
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

    /// For the calls in a model's request or answer.
    pub fn with_model(&self) -> Destination {
        Destination::Model(self.target.clone())
    }

    pub fn could_refuse_model_calls(&self) -> bool {
        Gate::could_refuse(&self.proxy.gate.rules(), &self.caller, Surface::Model)
    }
}
