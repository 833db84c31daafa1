//! The key that signs the approval webhook. It is read with the config, so a reload takes a new one.

use aws_lc_rs::hmac::{self, HMAC_SHA256};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use std::path::PathBuf;

const MIN_BYTES: usize = 24;

#[derive(Clone, Deserialize)]
#[serde(try_from = "PathBuf")]
pub struct WebhookSecret {
    pub file: PathBuf,
    key: hmac::Key,
}

impl TryFrom<PathBuf> for WebhookSecret {
    type Error = String;

    fn try_from(file: PathBuf) -> Result<Self, String> {
        let text =
            std::fs::read_to_string(&file).map_err(|cause| format!("cannot read {}: {cause}", file.display()))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        let key = BASE64_STANDARD
            .decode(text.strip_prefix("whsec_").unwrap_or(text))
            .ok()
            .filter(|key| key.len() >= MIN_BYTES);
        let form = format!("must hold {MIN_BYTES} or more bytes in base64, as `openssl rand -base64 32` prints");
        key.map(|key| Self { file, key: hmac::Key::new(HMAC_SHA256, &key) }).ok_or(form)
    }
}

impl WebhookSecret {
    pub fn sign(&self, content: &str) -> String {
        format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(&self.key, content.as_bytes())))
    }
}
