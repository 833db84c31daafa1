//! Looks for tool calls in an answer that no filter reads, so that an unknown model API does not pass in silence.

use crate::http::{body::Body, coding::Decoder, headers::text};
use crate::proxy::exchange::Exchange;
use bytes::Bytes;
use http::{header, response::Parts};
use http_body_util::BodyExt;
use std::sync::Arc;
use toolgate_wire::model::unread::{Spotter, route_of};

/// Of the decoded answer.
const MAX_LOOKED_AT: usize = 1 << 20;

/// The client gets `body` as it is, and no later.
pub fn watch(exchange: Arc<Exchange>, head: &Parts, body: Body) -> Body {
    let may_be_json = |label: &str| ["json", "event-stream", "text/plain"].iter().any(|word| label.contains(word));
    let is_candidate = head.status.is_success() && text(&head.headers, header::CONTENT_TYPE).is_none_or(may_be_json);
    let Some(Ok(decoder)) = is_candidate.then(|| Decoder::for_headers(&head.headers)) else { return body };
    let mut lookout = Some(Lookout { decoder, spotter: Spotter::default(), left: MAX_LOOKED_AT });
    body.inspect_frame(move |frame| {
        let Some(verdict) = frame.data_ref().zip(lookout.as_mut()).and_then(|(data, lookout)| lookout.read(data))
        else {
            return;
        };
        lookout = None;
        if verdict {
            let Exchange { proxy, caller, target, .. } = &*exchange;
            proxy.metrics.unread_answer(&caller.agent.org, target.host.to_string(), route_of(target.path.path()));
        }
    })
    .boxed_unsync()
}

struct Lookout {
    decoder: Option<Decoder>,
    spotter: Spotter,
    left: usize,
}

impl Lookout {
    /// Whether the answer holds a call, once there is no reason to look further.
    fn read(&mut self, data: &Bytes) -> Option<bool> {
        let Some(decoder) = &mut self.decoder else { return self.look_at(data) };
        decoder.push(data.clone());
        loop {
            let Ok(piece) = self.decoder.as_mut()?.next_piece() else { return Some(false) };
            if let Some(verdict) = self.look_at(&piece?) {
                return Some(verdict);
            }
        }
    }

    fn look_at(&mut self, decoded: &[u8]) -> Option<bool> {
        let piece = &decoded[..decoded.len().min(self.left)];
        self.left -= piece.len();
        let seen = self.spotter.sees_a_call(piece);
        (seen || self.left == 0).then_some(seen)
    }
}
