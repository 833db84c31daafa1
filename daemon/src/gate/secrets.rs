//! Which secrets a permit earns. `egress/` puts them in.

use super::Permit;
use crate::state::{HeldSecret, Keyring};
use http::HeaderMap;
use std::sync::Arc;
use toolgate_api::{Credential, Event};
use toolgate_policy::RequestLine;

/// A larger body is not searched for placeholders.
const MAX_SEARCHED: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct SecretUse {
    /// The registry entry's, for a request that the daemon makes to it.
    pub credential: Option<Credential>,
    /// The agent never named this URL: a server did.
    pub is_redirect: bool,
    pub swapped: Vec<String>,
    pub unswapped: Vec<String>,
}

impl Permit {
    pub fn keyring(&self) -> Arc<Keyring> {
        self.gate.rules().keyring.clone()
    }

    pub fn secrets(&mut self) -> &mut SecretUse {
        self.secrets.get_or_insert_default()
    }

    pub fn registered_credential(&self) -> Option<&Credential> {
        self.secrets.as_ref()?.credential.as_ref()
    }

    /// Only its own agent, host and path, and only over TLS.
    pub fn earns(&self, secret: &HeldSecret) -> bool {
        self.to.url().is_some_and(|url| {
            let request = RequestLine { method: url.method.as_str(), path: url.path.path() };
            url.secure
                && self.secrets.as_ref().is_none_or(|own| !own.is_redirect)
                && secret.is_for(&self.caller.agent, &url.host, request)
        })
    }

    /// Whether the daemon will sign this request anew, and so may edit it.
    pub fn signs(&self, headers: &HeaderMap) -> bool {
        let (keyring, authorization) = (self.keyring(), headers.get(http::header::AUTHORIZATION));
        let mut named = authorization.into_iter().flat_map(|value| keyring.named_in(value.as_bytes()));
        named.any(|secret| secret.record.aws_placeholder.is_some() && self.earns(secret))
    }

    /// For what is sent as it is.
    pub fn note_placeholders(&mut self, keyring: &Keyring, text: &[u8]) {
        let own = keyring.named_in(&text[..text.len().min(MAX_SEARCHED)]).filter(|it| it.org == self.caller.agent.org);
        let names: Vec<_> = own.map(|secret| secret.name.clone()).collect();
        if !names.is_empty() {
            self.secrets().unswapped.extend(names);
        }
    }

    /// Puts what became of placeholders, here or under a further permit, into the records.
    pub fn note_secrets(&mut self, further: Option<&Self>) {
        let Some(used) = further.unwrap_or(self).secrets.clone() else { return };
        let add = |names: &mut Vec<String>, more: &[String]| {
            names.extend_from_slice(more);
            names.sort();
            names.dedup();
        };
        self.note(|record| {
            let Event { secrets, placeholders, .. } = &mut *record.event;
            add(secrets, &used.swapped);
            add(placeholders, &used.unswapped);
        });
    }
}
