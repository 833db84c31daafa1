//! The request and response types that the daemon, `toolgatectl` and the console share.
//!
//! Their JSON form is a released interface: add fields, but never rename or remove one.
//! `docs/api.md` lists the routes that carry them.

mod access;
mod agent_api;
mod approval;
mod audit;
mod call;
mod conditions;
mod fleet;
mod guard;
mod org;
pub mod paths;
mod registry;
mod rollout;
mod rules;
mod runs;
mod secret;
mod status;

pub use access::*;
pub use agent_api::*;
pub use approval::*;
pub use audit::*;
pub use call::*;
pub use conditions::*;
pub use fleet::*;
pub use guard::*;
pub use org::*;
pub use registry::*;
pub use rollout::*;
pub use rules::*;
pub use runs::*;
pub use secret::*;
pub use status::*;

/// Declares an enum whose JSON, command line and log spellings are the same word.
macro_rules! words {
    // As a `literal`, utoipa would miss the word and document the variant's name.
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:tt,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, utoipa::ToSchema)]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|value| value.as_str().eq_ignore_ascii_case(text));
                found.copied().ok_or_else(|| format!("{text:?} is not one of: {}", [$($word),+].join(", ")))
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use words;

fn yes() -> bool {
    true
}

/// In a PATCH, tells `null` (clear the field) from a key that was left out (keep it).
fn nullable<'de, T: serde::Deserialize<'de>, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Option<T>>, D::Error> {
    serde::Deserialize::deserialize(deserializer).map(Some)
}
