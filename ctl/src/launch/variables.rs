//! The environment that sends common runtimes through the proxy and makes them trust its CA.

use crate::client;
use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};
use toolgate_api::{ANONYMOUS_AGENT, AgentToken, EVERY_AGENT, Secret, Status};

/// Each is set in both cases: curl ignores `HTTP_PROXY`, and other clients read only that.
const PROXY: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

/// Most of these replace a client's roots, so they name the bundle: a tunnelled host shows its own certificate.
const BUNDLE: [&str; 13] = [
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CODEX_CA_CERTIFICATE",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
    // A `cafile` in an npmrc would defeat NODE_EXTRA_CA_CERTS.
    "npm_config_cafile",
];

pub type Variables = BTreeMap<String, String>;

/// Where a client on this host reaches the proxy.
pub fn proxy_address(status: &Status) -> Result<SocketAddr> {
    let mut address: SocketAddr = status.proxy.parse().context("cannot read the proxy's address in the status")?;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    Ok(address)
}

/// The placeholders of the secrets that an agent may use. They take the place of any real key in the environment.
pub async fn placeholders(cx: &client::Context, agent: Option<&str>) -> Result<Variables> {
    let secrets: Vec<Secret> = cx.client.get(&cx.org_route("secrets")).await?;
    let is_theirs = |secret: &Secret| [EVERY_AGENT, agent.unwrap_or(ANONYMOUS_AGENT)].contains(&secret.agent.as_str());
    Ok(secrets.into_iter().filter(is_theirs).flat_map(|secret| secret.variables).collect())
}

pub fn for_agent(proxy: impl std::fmt::Display, bundle_file: &str, token: Option<&AgentToken>) -> Variables {
    let credentials = token.map_or_else(String::new, |AgentToken { id, token, .. }| {
        const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        format!("{}:{}@", utf8_percent_encode(id, RESERVED), utf8_percent_encode(token, RESERVED))
    });
    let proxy_url = format!("http://{credentials}{proxy}");
    // No host is exempt, so that MCP servers on localhost are checked too.
    let both_cases = PROXY.map(|name| (name, proxy_url.as_str())).into_iter().chain([("NO_PROXY", "")]);
    let mut variables: Variables = both_cases
        .flat_map(|(name, value)| [name.into(), name.to_lowercase()].map(|name| (name, value.into())))
        .collect();
    variables.extend(BUNDLE.map(|name| (name.into(), bundle_file.into())));
    variables.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    variables.insert("TOOLGATE_URL".into(), format!("http://{proxy}"));
    // Empty without an agent, so that an earlier agent's token does not linger.
    variables.insert("TOOLGATE_TOKEN".into(), token.map_or_else(String::new, |token| token.token.clone()));
    variables.insert("TOOLGATE_RUN".into(), token.and_then(|token| token.run.clone()).unwrap_or_default());
    variables
}

/// As a line for a shell.
pub fn export(name: &str, value: &str) -> String {
    format!("export {name}='{}'", value.replace('\'', r"'\''"))
}
