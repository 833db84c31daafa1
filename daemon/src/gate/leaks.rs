//! Keys on their way out of an agent's hands. Like the guard, this holds in monitor mode too.

use super::Permit;
use crate::error::{Ground, Refusal};
use crate::limits;
use crate::state::{Keyring, OrgSnapshot, Snapshot};
use http::HeaderMap;
use std::sync::{Arc, OnceLock};
use toolgate_api::LeakMode;
use toolgate_policy::keys::{self, Finding, Key};

/// The first finding in one request, for its record.
pub(super) type Found = Arc<OnceLock<String>>;

/// Looks through what one request sends.
#[derive(Clone)]
pub struct LeakCheck {
    keyring: Arc<Keyring>,
    org: String,
    refuses: bool,
    found: Found,
}

impl Permit {
    /// `None` while the org has `leaks off`.
    pub fn leak_check(&mut self) -> Option<LeakCheck> {
        let (rules, org) = (self.gate.rules(), &self.caller.agent.org);
        let mode = rules.org(org).map(|org| org.leaks).filter(|mode| *mode != LeakMode::Off && !self.is_tunnel())?;
        let found = self.record.as_mut().map(|record| record.leak.get_or_insert_default().clone()).unwrap_or_default();
        Some(LeakCheck { keyring: rules.keyring.clone(), org: org.clone(), refuses: mode == LeakMode::Refuse, found })
    }
}

impl LeakCheck {
    /// A key in a credential's place, on its way to its own vendor, is no leak.
    pub fn head(&self, permit: &Permit, headers: &HeaderMap) -> Result<(), Refusal> {
        let Some(url) = permit.destination().url() else { return Ok(()) };
        let is_at_home = |key: &Key| match key {
            Key::Of(format) => format.is_for(&url.host.host),
            Key::Secret(at) => self.keyring.secrets.get(*at).is_some_and(|secret| secret.is_for_host(&url.host)),
        };
        let query = url
            .path
            .query()
            .unwrap_or_default()
            .split('&')
            .map(|pair| (pair.split('=').next().unwrap_or_default(), pair.as_bytes()));
        let fields = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let mut places = [("", url.path.path().as_bytes())].into_iter().chain(query).chain(fields);
        places.try_for_each(|(name, text)| {
            let mut found = self.keyring.scanner.find(text);
            found.retain(|finding| !(is_at_home(&finding.key) && keys::names_credential(name)));
            self.judge(&found)
        })
    }

    pub fn text(&self, text: &[u8]) -> Result<(), Refusal> {
        self.judge(&self.find(text))
    }

    /// For a message with calls. A key in their arguments is the gate's to refuse, in words that the model gets to read.
    pub fn around_calls<'a>(&self, text: &[u8], mut arguments: impl Iterator<Item = &'a str>) -> Result<(), Refusal> {
        let found = self.find(text);
        if !found.is_empty() && arguments.any(|own| !self.find(own.as_bytes()).is_empty()) {
            Ok(())
        } else {
            self.judge(&found)
        }
    }

    /// A request to a model without its keys, if it has any and they are refused. Refusing the request would end the
    /// conversation, since every later turn repeats it.
    pub fn masked(&self, request: &[u8]) -> Option<(Vec<u8>, Refusal)> {
        let mut found = self.find(request);
        found.retain(|finding| !keys::is_opaque(request, finding.range.start));
        self.judge(&found).err().map(|refusal| (keys::mask(request, &found), refusal))
    }

    fn find(&self, text: &[u8]) -> Vec<Finding> {
        limits::scan(text.len() / 4, || self.keyring.scanner.find(text))
    }

    fn judge(&self, found: &[Finding]) -> Result<(), Refusal> {
        let Some(first) = found.first() else { return Ok(()) };
        let name = name_of(&self.keyring, &self.org, first.key);
        self.found.get_or_init(|| name.clone());
        if self.refuses { Err(refusal("request", &name)) } else { Ok(()) }
    }
}

/// What a call's arguments hold, and the refusal if that is refused.
pub(super) fn in_call(
    rules: &Snapshot,
    org: (&str, &OrgSnapshot),
    arguments: &str,
) -> Option<(String, Option<Refusal>)> {
    let (name, org) = org;
    let found = rules.keyring.scanner.find(arguments.as_bytes());
    let name = name_of(&rules.keyring, name, found.first()?.key);
    Some((name.clone(), (org.leaks == LeakMode::Refuse).then(|| refusal("call", &name))))
}

/// Another org's secret is not named.
fn name_of(keyring: &Keyring, org: &str, key: Key) -> String {
    match key {
        Key::Of(format) => format.id.into(),
        Key::Secret(at) => {
            let secret = keyring.secrets.get(at).filter(|secret| secret.org == org);
            secret.map_or("secret".into(), |secret| format!("secret.{}", secret.name))
        }
    }
}

fn refusal(what: &str, name: &str) -> Refusal {
    let message =
        format!("The {what} was blocked by Toolgate, because it holds a key ({name}). Send it without the key.");
    Refusal::new(Ground::Guard, message).by_rule(format!("leak:{name}"))
}
