//! The five tools that the daemon runs itself, as the server `yabanin`.

mod catalog;
mod embedded_calls;
mod web;

pub use catalog::catalog;

use super::{Context, outbound::Outbound};
use crate::error::Failure;
use crate::gate::{Destination, HttpTarget, Permit};
use catalog::Tool;
use http::Method;
use serde_json::{Value, json};
use toolgate_api::BUILTIN_SERVER;
use toolgate_policy::{Host, HostPort};
use url::Url;

/// Host rules may name a port, and a lookup has none.
const LOOKUP_PORT: u16 = 443;

pub async fn run(cx: &Context, name: &str, arguments: Value) -> Result<Value, Failure> {
    let tool = Tool::named(name, &arguments)?;
    let mut out = Outbound::new(cx, judge(cx, &tool, arguments).await?);
    let ended = execute(&mut out, &tool).await;
    out.end(ended)
}

/// Arguments that name no destination are judged all the same, and fail afterwards.
async fn judge(cx: &Context, tool: &Tool, arguments: Value) -> Result<Permit, Failure> {
    let to = match tool {
        Tool::DnsLookup => host(&arguments).map(Destination::Lookup),
        Tool::TimeNow => Ok(Destination::Local),
        _ => url(&arguments).and_then(|url| HttpTarget::of(tool.method(), &url)).map(Into::into),
    };
    cx.judge(to.unwrap_or(Destination::Local), tool.for_the_gate(), arguments).await
}

async fn execute(out: &mut Outbound<'_>, tool: &Tool) -> Result<Value, Failure> {
    let mut arguments = out.permit.take_arguments();
    if Tool::named(tool.name(), &arguments)? != *tool {
        return Err(Failure::bad_request("method: an approval cannot change it, because rules name the tool by it"));
    }
    tool.check_params(&arguments)?;
    match tool {
        Tool::WebFetch => web::fetch(out, url(&arguments)?).await,
        Tool::HttpRequest(method) => {
            web::request(out, method.clone(), url(&arguments)?, arguments["body"].take()).await
        }
        Tool::HttpHead => web::head(out, url(&arguments)?).await,
        Tool::DnsLookup => lookup(out, host(&arguments)?).await,
        Tool::TimeNow => {
            let now = jiff::Timestamp::now();
            Ok(json!({"rfc3339": format!("{now:.0}"), "epoch": now.as_second()}))
        }
    }
}

async fn lookup(out: &mut Outbound<'_>, target: HostPort) -> Result<Value, Failure> {
    let host = target.host.to_string();
    let permit = out.permit.onward(Destination::Lookup(target))?;
    guard_again(out, &Tool::DnsLookup, json!({"host": host}))?;
    let found = out.deadline.run(out.cx.api.egress.routes().dial_out.lookup(&permit)).await?;
    let mut records: Vec<_> = found.iter().map(ToString::to_string).collect();
    records.sort();
    records.dedup();
    Ok(json!({"host": host, "records": records}))
}

/// The guard has read what the agent wrote. It also reads what is really sent: a name once it is normalized, a redirect.
fn guard_again(out: &Outbound, tool: &Tool, arguments: Value) -> Result<(), Failure> {
    let name = match tool {
        Tool::HttpRequest(method) => format!("{BUILTIN_SERVER}:http_{}", lower_case(method)),
        _ => format!("{BUILTIN_SERVER}:{}", tool.name()),
    };
    Ok(out.permit.guard_again(&name, arguments)?)
}

fn lower_case(method: &Method) -> String {
    method.as_str().to_ascii_lowercase()
}

fn text<'a>(arguments: &'a Value, name: &str) -> Result<&'a str, Failure> {
    arguments[name]
        .as_str()
        .map(str::trim)
        .ok_or_else(|| Failure::bad_request(format!("{name}: is required, as a string")))
}

fn url(arguments: &Value) -> Result<Url, Failure> {
    fetchable(text(arguments, "url")?.parse()).map_err(|cause| Failure::bad_request(format!("url: {cause}")))
}

/// The cause never quotes the URL: it goes into the audit trail, which holds no queries.
fn fetchable(url: Result<Url, url::ParseError>) -> Result<Url, String> {
    let url = url.map_err(|error| format!("is not a whole URL such as https://example.com/page ({error})"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("must start with http:// or https://".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("must not hold credentials".into());
    }
    Ok(url)
}

fn host(arguments: &Value) -> Result<HostPort, Failure> {
    let bad = || Failure::bad_request("host: must be a name such as example.com, with no port or path");
    Ok(HostPort { host: Host::parse(text(arguments, "host")?).map_err(|_| bad())?, port: LOOKUP_PORT })
}
