//! The built-in tools' names and parameters.

use super::lower_case;
use crate::agent_api::Context;
use crate::error::Failure;
use crate::error::Fault;
use crate::gate::{self, Destination};
use http::Method;
use serde_json::{Value, json};
use toolgate_api::{BUILTIN_TOOLS, Callee};

const METHODS: [Method; 5] = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
const TOOLS: [Tool; 5] =
    [Tool::WebFetch, Tool::HttpRequest(Method::GET), Tool::HttpHead, Tool::DnsLookup, Tool::TimeNow];

#[derive(Clone, PartialEq)]
pub enum Tool {
    WebFetch,
    HttpRequest(Method),
    HttpHead,
    DnsLookup,
    TimeNow,
}

/// The tools that policy does not deny the caller.
pub fn catalog(cx: &Context) -> Vec<Value> {
    let offers = |tool: &Tool| cx.api.gate.offers(&cx.caller, &Destination::Local, &tool.for_the_gate());
    let listed = TOOLS.into_iter().filter(|tool| match tool {
        Tool::HttpRequest(_) => METHODS.map(Tool::HttpRequest).iter().any(offers),
        tool => offers(tool),
    });
    listed
        .map(|tool| json!({"name": tool.name(), "description": tool.description(), "inputSchema": tool.schema()}))
        .collect()
}

impl Tool {
    pub fn named(name: &str, arguments: &Value) -> Result<Self, Failure> {
        match TOOLS.into_iter().find(|tool| tool.name() == name) {
            Some(Self::HttpRequest(_)) if !arguments["method"].is_null() => {
                let written = arguments["method"].as_str().unwrap_or_default().trim();
                let method = METHODS.into_iter().find(|method| written.eq_ignore_ascii_case(method.as_str()));
                method
                    .map(Self::HttpRequest)
                    .ok_or_else(|| Failure::bad_request("method: must be GET, POST, PUT, PATCH or DELETE"))
            }
            Some(tool) => Ok(tool),
            None => {
                let names = BUILTIN_TOOLS.join(", ");
                Err(Failure::new(Fault::NotFound, format!("tool: the built-in tools are {names}")))
            }
        }
    }

    pub fn name(&self) -> &'static str {
        let [web_fetch, http_request, http_head, dns_lookup, time_now] = BUILTIN_TOOLS;
        match self {
            Self::WebFetch => web_fetch,
            Self::HttpRequest(_) => http_request,
            Self::HttpHead => http_head,
            Self::DnsLookup => dns_lookup,
            Self::TimeNow => time_now,
        }
    }

    pub fn for_the_gate(&self) -> gate::Tool {
        let method = if let Self::HttpRequest(method) = self { Some(lower_case(method)) } else { None };
        gate::Tool::Named(Callee::Builtin { tool: self.name().into(), method })
    }

    pub fn method(&self) -> Method {
        match self {
            Self::HttpRequest(method) => method.clone(),
            Self::HttpHead => Method::HEAD,
            _ => Method::GET,
        }
    }

    /// A request must not leave without something that its caller asked for, such as headers.
    pub fn check_params(&self, arguments: &Value) -> Result<(), Failure> {
        let known = &self.schema()["properties"];
        let mut given = arguments.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        match given.find(|(name, _)| known.get(name).is_none()) {
            Some((name, _)) if *self != Self::TimeNow => {
                Err(Failure::bad_request(format!("{:.64}: is no parameter of {}; leave it out", name, self.name())))
            }
            _ => Ok(()),
        }
    }

    fn description(&self) -> &'static str {
        match self {
            Self::WebFetch => "Get a URL and return its text, up to 2 MiB. Takes text, JSON and XML types only.",
            Self::HttpRequest(_) => "Send an HTTP request with an optional JSON body, and return the status and body.",
            Self::HttpHead => "Return a URL's status and response headers, without cookies or credentials.",
            Self::DnsLookup => "Resolve a host name to its IPv4 and IPv6 addresses.",
            Self::TimeNow => "Return the current time in UTC, as RFC 3339 and as seconds since 1970.",
        }
    }

    fn schema(&self) -> Value {
        let url = json!({"type": "string", "description": "An http or https URL, with no credentials"});
        let (properties, required) = match self {
            Self::WebFetch | Self::HttpHead => (json!({"url": url}), Some("url")),
            Self::HttpRequest(_) => {
                let method =
                    json!({"type": "string", "enum": METHODS.each_ref().map(Method::as_str), "default": "GET"});
                (json!({"url": url, "method": method, "body": {"description": "Sent as JSON"}}), Some("url"))
            }
            Self::DnsLookup => (json!({"host": {"type": "string", "description": "A host name"}}), Some("host")),
            Self::TimeNow => (json!({}), None),
        };
        json!({"type": "object", "properties": properties, "required": required.as_slice()})
    }
}
