//! The registries of MCP servers and A2A peers. A credential goes in and is never shown again.

use super::{
    access::{OrgReader, OrgWriter},
    extract::{Body, Name},
    reply::{Result, off_runtime, ok},
    rules::{Resource, view},
};
use crate::state::{Error, Registered, RuleKind};
use http::{HeaderName, HeaderValue};
use toolgate_api::{AcceptTools, Credential, Endpoint, EndpointPatch, EndpointView, NewEndpoint};
use toolgate_policy::check_endpoint;

const MAX_SECRET_BYTES: usize = 16 << 10;
/// A credential in one of these would change how the request is routed or framed.
const RESERVED_HEADERS: [&str; 8] =
    ["host", "content-length", "content-type", "transfer-encoding", "connection", "upgrade", "te", "trailer"];

pub async fn update<K: RuleKind<Rule = Registered>>(
    caller: OrgWriter,
    Name(name): Name,
    Body(patch): Body<EndpointPatch>,
) -> Result {
    let updated = caller.change(K::SET, move |org| {
        let old = &K::of(org).find(&name)?.value;
        let endpoint = Endpoint {
            name: name.clone(),
            url: patch.url.unwrap_or_else(|| old.endpoint.url.clone()),
            trusted: patch.trusted.unwrap_or(old.endpoint.trusted),
            pinned: patch.pinned.unwrap_or(old.endpoint.pinned),
            stdio: old.endpoint.stdio,
        };
        let is_kept = patch.credential.is_none();
        let entry = Registered { endpoint, credential: patch.credential.unwrap_or_else(|| old.credential.clone()) };
        entry.check()?;
        if is_kept && entry.credential != old.credential_for(&entry.endpoint.url) {
            let text =
                "url: the stored credential is for another origin. Give a credential with the new URL, or clear it";
            return Err(Error::Invalid(text.into()));
        }
        K::of_mut(org).put_row(&name, entry)
    });
    ok(view(&updated.await?.0))
}

pub async fn tools(caller: OrgReader, Name(name): Name) -> Result {
    off_runtime(move || ok(caller.daemon.gate.pinned_tools(&caller.name, &name)?)).await
}

pub async fn accept(caller: OrgWriter, Name(name): Name, Body(which): Body<AcceptTools>) -> Result {
    off_runtime(move || {
        caller.daemon.gate.accept_tools(&caller.admin.actor, &caller.name, &name, &which)?;
        ok(caller.daemon.gate.pinned_tools(&caller.name, &name)?)
    })
    .await
}

impl Resource for Registered {
    type New = NewEndpoint;
    type View = EndpointView;

    /// No error here repeats any part of the credential.
    fn check(&self) -> Result<()> {
        check_endpoint(&self.endpoint)?;
        let Some(Credential { header, secret }) = &self.credential else { return Ok(()) };
        let is_usable = |name: HeaderName| !RESERVED_HEADERS.contains(&name.as_str());
        if header.as_ref().is_some_and(|header| !header.parse().is_ok_and(is_usable)) {
            return Err(Error::Invalid("credential.header: must name a header for credentials, like X-Api-Key".into()));
        }
        if secret.trim().is_empty() || secret.len() > MAX_SECRET_BYTES || HeaderValue::from_str(secret).is_err() {
            let text = format!("credential.secret: must be one line of 1 to {MAX_SECRET_BYTES} bytes");
            return Err(Error::Invalid(text));
        }
        Ok(())
    }
}

impl From<NewEndpoint> for Registered {
    fn from(NewEndpoint { name, url, stdio, pinned, trusted, credential }: NewEndpoint) -> Self {
        Self { endpoint: Endpoint { name, url, stdio, pinned, trusted }, credential }
    }
}

impl From<Registered> for EndpointView {
    fn from(Registered { endpoint: Endpoint { name, url, stdio, pinned, trusted }, credential }: Registered) -> Self {
        Self {
            name,
            url,
            stdio,
            pinned,
            trusted,
            has_credential: credential.is_some(),
            credential_header: credential.and_then(|it| it.header),
        }
    }
}
