//! What is kept of a request to a model, so that its answer can carry on or say what it waits for.

use crate::limits::{self, Reservation};
use crate::proxy::exchange::Exchange;
use toolgate_wire::model::{Api, join::Plan};

pub struct Expected {
    pub plan: Plan,
    /// For the copy of the request, if the plan has one.
    pub reservation: Reservation,
}

impl Expected {
    /// `None` where nothing could carry on or wait: such an answer costs what the filter alone costs.
    pub fn of(exchange: &Exchange, api: Api, request: &[u8], settings: Option<&[u8]>, can_edit: bool) -> Option<Self> {
        let outlook = exchange.proxy.gate.outlook(&exchange.caller);
        let mut reservation = exchange.caller.share.reserve();
        let keeps = outlook.rounds > 0 && can_edit && reservation.resize_if_spare(request.len());
        let tells_of_waits = outlook.could_wait && exchange.config.model.notice;
        if !keeps && !tells_of_waits {
            return None;
        }
        let (path, rounds) = (exchange.target.path.path(), if keeps { outlook.rounds } else { 0 });
        let plan =
            limits::walk(request.len(), || Plan::by_settings(api, path, settings.unwrap_or(request), request, rounds))?;
        Some(Self { plan, reservation })
    }
}
