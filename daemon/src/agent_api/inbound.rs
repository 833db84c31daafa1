//! What a request must be before the agent API acts on it. A web page can make none that passes.

use super::Context;
use crate::error::Fault;
use crate::limits::{self, Reservation};
use crate::{config, error::Failure, http::decoded_body::DecodedBody};
use http::{Method, Request, header, request::Parts, uri::Authority};
use hyper::body::Incoming;
use serde::de::DeserializeOwned;
use std::net::IpAddr;
use toolgate_api::AGENT_API_HOST;
use toolgate_wire::{
    json::{cost_of_judging, parse_unique},
    sse::BOM,
};

/// A page that rebinds its own name to this host still sends that name.
pub fn check_origin<B>(request: &Request<B>) -> Result<(), Failure> {
    let refuse = |message: &str| Err(Failure::new(Fault::NotAnAgent, message));
    let in_header = || Authority::try_from(request.headers().get(header::HOST)?.as_bytes()).ok();
    let Some(authority) = request.uri().authority().cloned().or_else(in_header).filter(is_this_host) else {
        return refuse("the agent API answers only under the Host localhost, toolgate.internal or an IP address");
    };
    if request.headers().get_all(header::ORIGIN).iter().any(|origin| *origin != format!("http://{authority}")) {
        return refuse("the agent API does not serve web pages; send no Origin header");
    }
    Ok(())
}

fn is_this_host(authority: &Authority) -> bool {
    let host = authority.host().trim_end_matches('.');
    ["localhost", AGENT_API_HOST].iter().any(|name| host.eq_ignore_ascii_case(name))
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

pub struct JsonBody {
    pub bytes: Vec<u8>,
    _held: Reservation,
}

pub async fn read(cx: &Context, head: &Parts, body: Incoming) -> Result<JsonBody, Failure> {
    let mut held = cx.caller.share.reserve();
    if head.method != Method::POST {
        return Ok(JsonBody { bytes: Vec::new(), _held: held });
    }
    let media_type = head.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.parse().ok());
    if media_type.is_none_or(|media_type: mime::Mime| media_type.essence_str() != "application/json") {
        return Err(Failure::bad_request(
            "the agent API takes only JSON; send the header Content-Type: application/json",
        ));
    }
    let config = &cx.api.config.get();
    let limit = config::bytes(config.limits.json_body);
    let mut pieces = DecodedBody::new(&head.headers, body, Fault::BadRequest)?;
    let read = tokio::time::timeout(config.timeouts.client_idle, pieces.up_to(limit, &mut held)).await;
    let bytes =
        read.map_err(|_| Failure::past_limit(Fault::Timeout, "the body did not end", "timeouts.client_idle"))??;
    if bytes.len() > limit {
        let what = format!("the body is larger than {}", config.limits.json_body);
        return Err(Failure::past_limit(Fault::TooLarge, what, "limits.json_body"));
    }
    held.resize(bytes.len() + limits::scan(bytes.len(), || cost_of_judging(&bytes)))?;
    Ok(JsonBody { bytes, _held: held })
}

impl JsonBody {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        limits::scan(self.bytes.len(), || {
            let value = parse_unique(self.bytes.strip_prefix(BOM).unwrap_or(&self.bytes));
            match value.map_err(|error| Failure::bad_request(format!("the body is not valid JSON: {error}")))? {
                value if value.is_object() => serde_path_to_error::deserialize(value)
                    .map_err(|error| Failure::bad_request(format!("{:.300}", error.to_string()))),
                _ => Err(Failure::bad_request("the body must be a JSON object")),
            }
        })
    }
}
