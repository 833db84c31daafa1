//! Secrets that the daemon hands out, and the hashes that it keeps in their place.

use aws_lc_rs::{digest, rand};
use serde::{Deserialize, Serialize};

/// A new secret of 256 bits. Hex needs no escaping in a URL, and the prefix lets secret scanners find it.
pub fn mint(prefix: &str) -> String {
    format!("{prefix}_{}", hex::encode(random::<32>()))
}

/// A short name that is unique but no secret.
pub fn random_id() -> String {
    hex::encode(random::<6>())
}

pub fn random_number() -> u32 {
    u32::from_ne_bytes(random())
}

#[expect(clippy::expect_used, reason = "no input reaches it, and nothing is safe without randomness")]
fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    rand::fill(&mut bytes).expect("the system's random generator works");
    bytes
}

/// Tokens are random and long, so a plain SHA-256 protects them and lookups need no constant time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TokenHash(#[serde(with = "hex")] [u8; 32]);

impl TokenHash {
    pub fn of(token: &str) -> Self {
        let mut hash = [0; 32];
        hash.copy_from_slice(digest::digest(&digest::SHA256, token.as_bytes()).as_ref());
        Self(hash)
    }
}
