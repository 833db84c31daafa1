//! `[egress] upstream_proxy`: a URL that may hold a password, so no message repeats it.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use toolgate_policy::HostPort;
use url::Url;

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct UpstreamProxy {
    pub address: HostPort,
    pub authorization: Option<HeaderValue>,
}

impl TryFrom<String> for UpstreamProxy {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const FORM: &str = "must look like \"http://user:password@host:3128\", with the password percent-encoded";
        let url = Url::parse(&text).ok().filter(|url| url.scheme() == "http").ok_or(FORM)?;
        let mut authorization = None;
        if !url.username().is_empty() {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let encoded = BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<u8>>());
            let mut value = HeaderValue::try_from(format!("Basic {encoded}")).map_err(|_| FORM)?;
            value.set_sensitive(true);
            authorization = Some(value);
        }
        let authority = &url[url::Position::BeforeHost..url::Position::AfterPort];
        Ok(Self { address: HostPort::parse(authority, Some(80)).map_err(|_| FORM)?, authorization })
    }
}
