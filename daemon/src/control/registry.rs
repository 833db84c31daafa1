//! The registries of MCP servers and A2A peers. A credential goes in and is never shown again.

use super::{
    access::{OrgReader, OrgWriter},
    extract::{Body, Name},
    reply::{Result, created, no_content, ok},
};
use crate::state::{Error, OrgRecords, Registered, Table};
use http::{HeaderName, HeaderValue};
use toolgate_api::{Credential, Endpoint, EndpointPatch, EndpointView, NewEndpoint, Row};
use toolgate_policy::check_endpoint;

const MAX_SECRET_BYTES: usize = 16 << 10;
/// A credential in one of these would change how the request is routed or framed.
const RESERVED_HEADERS: [&str; 8] =
    ["host", "content-length", "content-type", "transfer-encoding", "connection", "upgrade", "te", "trailer"];

type Entries = Table<Row<Registered>>;

pub trait Registry: 'static {
    const ADD: &str;
    const SET: &str;
    const REMOVE: &str;
    fn of(org: &OrgRecords) -> &Entries;
    fn of_mut(org: &mut OrgRecords) -> &mut Entries;
}

pub struct Servers;
pub struct Peers;

impl Registry for Servers {
    const ADD: &str = "server.add";
    const SET: &str = "server.set";
    const REMOVE: &str = "server.remove";

    fn of(org: &OrgRecords) -> &Entries {
        &org.servers
    }

    fn of_mut(org: &mut OrgRecords) -> &mut Entries {
        &mut org.servers
    }
}

impl Registry for Peers {
    const ADD: &str = "peer.add";
    const SET: &str = "peer.set";
    const REMOVE: &str = "peer.remove";

    fn of(org: &OrgRecords) -> &Entries {
        &org.peers
    }

    fn of_mut(org: &mut OrgRecords) -> &mut Entries {
        &mut org.peers
    }
}

pub async fn list<R: Registry>(caller: OrgReader) -> Result {
    ok(R::of(&caller.org.records).values().map(|row| view(row)).collect::<Vec<_>>())
}

pub async fn show<R: Registry>(caller: OrgReader, Name(name): Name) -> Result {
    ok(view(R::of(&caller.org.records).find(&name)?))
}

pub async fn add<R: Registry>(caller: OrgWriter, Body(new): Body<NewEndpoint>) -> Result {
    let NewEndpoint { name, url, trusted, credential } = new;
    let entry = checked(Endpoint { name: name.clone(), url, trusted }, credential)?;
    created(view(&caller.change(R::ADD, move |org| R::of_mut(org).add_row(&name, entry)).await?.0))
}

pub async fn update<R: Registry>(caller: OrgWriter, Name(name): Name, Body(patch): Body<EndpointPatch>) -> Result {
    let updated = caller.change(R::SET, move |org| {
        let old = &R::of(org).find(&name)?.value;
        let endpoint = Endpoint {
            name: name.clone(),
            url: patch.url.unwrap_or_else(|| old.endpoint.url.clone()),
            trusted: patch.trusted.unwrap_or(old.endpoint.trusted),
        };
        let is_kept = patch.credential.is_none();
        let entry = checked(endpoint, patch.credential.unwrap_or_else(|| old.credential.clone()))?;
        if is_kept && entry.credential != old.credential_for(&entry.endpoint.url) {
            let text =
                "url: the stored credential is for another origin. Give a credential with the new URL, or clear it";
            return Err(Error::Invalid(text.into()));
        }
        R::of_mut(org).put_row(&name, entry)
    });
    ok(view(&updated.await?.0))
}

pub async fn remove<R: Registry>(caller: OrgWriter, Name(name): Name) -> Result {
    caller.change(R::REMOVE, move |org| R::of_mut(org).remove(&name)).await?;
    no_content()
}

/// No error here repeats any part of the credential.
fn checked(endpoint: Endpoint, credential: Option<Credential>) -> Result<Registered> {
    check_endpoint(&endpoint)?;
    if let Some(Credential { header, secret }) = &credential {
        let is_usable = |name: HeaderName| !RESERVED_HEADERS.contains(&name.as_str());
        if header.as_ref().is_some_and(|header| !header.parse().is_ok_and(is_usable)) {
            return Err(Error::Invalid("credential.header: must name a header for credentials, like X-Api-Key".into()));
        }
        if secret.trim().is_empty() || secret.len() > MAX_SECRET_BYTES || HeaderValue::from_str(secret).is_err() {
            let text = format!("credential.secret: must be one line of 1 to {MAX_SECRET_BYTES} bytes");
            return Err(Error::Invalid(text));
        }
    }
    Ok(Registered { endpoint, credential })
}

fn view(row: &Row<Registered>) -> Row<EndpointView> {
    let Endpoint { name, url, trusted } = row.value.endpoint.clone();
    let value = EndpointView { name, url, trusted, has_credential: row.value.credential.is_some() };
    Row { value, created_at: row.created_at, updated_at: row.updated_at }
}
