//! What an admin tells hosts. NATS is not trusted, so each order is signed, and says whom it is for. No I/O.

use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use toolgate_api::{Approve, GuardConfig, Reject, RulesFile};

const VERSION: u32 = 1;
/// So that the key's signature on anything else is no order.
const CONTEXT: &str = "toolgate fleet order 1\n";
const PUBLIC_PREFIX: &str = "ed25519:";
const PRIVATE_PREFIX: &str = "toolgate-fleet-key-1:";
const NEWER: &str = "it is newer than this host understands; upgrade Toolgate here";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Order {
    /// The [`Bundle`] is in messages of its own, since one holds only 1 MiB.
    Rules {
        group: String,
        org: String,
        serial: u64,
        sha256: String,
        parts: usize,
    },
    Freeze {
        org: String,
        agent: String,
        serial: u64,
        frozen: bool,
    },
    /// A call's id is used once, so these two cannot be replayed.
    Approve {
        node: String,
        org: String,
        id: String,
        how: Approve,
    },
    Reject {
        node: String,
        org: String,
        id: String,
        how: Reject,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bundle {
    pub rules: RulesFile,
    pub guard: Option<GuardConfig>,
}

impl Bundle {
    pub fn read(bytes: &[u8], signed_sha256: &str) -> Result<Self> {
        ensure!(sha256(bytes) == signed_sha256, "its content was altered after it was signed");
        serde_json::from_slice(bytes).context(NEWER)
    }
}

/// The order is text, so that it is checked before it is read.
#[derive(Serialize, Deserialize)]
pub struct Signed {
    version: u32,
    pub order: String,
    #[serde(default)]
    signature: String,
}

impl Signed {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes).context("it is no signed order")
    }

    /// With the key that signed it.
    pub fn verify<'a>(&self, trusted: &'a [PublicKey]) -> Result<(Order, &'a PublicKey)> {
        ensure!(self.version == VERSION, NEWER);
        ensure!(!self.signature.is_empty(), "it is not signed");
        let (signature, message) =
            (BASE64_STANDARD.decode(&self.signature).unwrap_or_default(), [CONTEXT, &self.order].concat());
        let has_signed =
            |key: &&PublicKey| UnparsedPublicKey::new(&ED25519, key.0).verify(message.as_bytes(), &signature).is_ok();
        let key = trusted
            .iter()
            .find(has_signed)
            .context("it was altered, or signed with a key that is not in trusted_keys")?;
        Ok((serde_json::from_str(&self.order).context(NEWER)?, key))
    }

    /// What it claims, to name it in a refusal.
    pub fn serial(&self) -> Option<u64> {
        serde_json::from_str::<serde_json::Value>(&self.order).ok()?["serial"].as_u64()
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct PublicKey([u8; 32]);

impl TryFrom<String> for PublicKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = text.trim().strip_prefix(PUBLIC_PREFIX).and_then(|key| BASE64_STANDARD.decode(key).ok());
        bytes
            .and_then(|it| it.try_into().ok())
            .map(Self)
            .ok_or("not a public key as `toolgatectl fleet keygen` prints it")
    }
}

impl PublicKey {
    /// Its name in the trail and the history.
    pub fn actor(&self) -> String {
        format!("fleet:{:.8}", BASE64_STANDARD.encode(self.0))
    }
}

pub struct SigningKey(Ed25519KeyPair);

impl SigningKey {
    /// The text of a new key's file.
    pub fn generate() -> Result<String> {
        let mut seed = [0; 32];
        aws_lc_rs::rand::fill(&mut seed).map_err(|_| anyhow!("the system gives no random numbers"))?;
        Ok(format!("{PRIVATE_PREFIX}{}", BASE64_STANDARD.encode(seed)))
    }

    pub fn read(text: &str) -> Result<Self> {
        let seed = text.trim().strip_prefix(PRIVATE_PREFIX).and_then(|seed| BASE64_STANDARD.decode(seed).ok());
        let pair = seed.and_then(|seed| Ed25519KeyPair::from_seed_unchecked(&seed).ok());
        pair.map(Self).context("it is no signing key. `toolgatectl fleet keygen FILE` makes one")
    }

    pub fn public(&self) -> String {
        format!("{PUBLIC_PREFIX}{}", BASE64_STANDARD.encode(self.0.public_key()))
    }

    pub fn sign(&self, order: &Order) -> Result<Vec<u8>> {
        let order = serde_json::to_string(order)?;
        let signature = BASE64_STANDARD.encode(self.0.sign([CONTEXT, &order].concat().as_bytes()));
        Ok(serde_json::to_vec(&Signed { version: VERSION, order, signature })?)
    }
}

/// The signer's clock in milliseconds, since a stream's own numbers start again when it is made anew.
pub fn serial_now() -> u64 {
    jiff::Timestamp::now().as_millisecond().unsigned_abs()
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its signing key was thrown away.
    const FORMAT_1: &str = include_str!("order-1.json");

    #[test]
    fn an_order_of_version_1_still_verifies_and_no_changed_one_does() {
        let sample: serde_json::Value = serde_json::from_str(FORMAT_1).unwrap();
        let trusted = [serde_json::from_value(sample["public_key"].clone()).unwrap()];
        let verify = |text: String| Signed::read(text.as_bytes())?.verify(&trusted).map(|(order, _)| order);
        let signed = sample["signed"].to_string();
        assert_eq!(
            verify(signed.clone()).unwrap(),
            Order::Freeze { org: "default".into(), agent: "coder".into(), serial: 1, frozen: true }
        );
        for (from, to, why) in [
            ("coder", "other", "altered"),
            ("\"signature\"", "\"s\"", "not signed"),
            ("\"version\":1", "\"version\":2", "newer"),
        ] {
            assert!(verify(signed.replace(from, to)).unwrap_err().to_string().contains(why), "{why}");
        }
    }
}
