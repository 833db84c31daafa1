//! Reading JSON as its recipients would.

mod charset;
mod sniff;
pub mod tree;
mod unique;

pub(crate) use self::charset::Charset;
pub(crate) use self::sniff::texts;
pub use self::sniff::{Sniff, Sniffer};
pub use self::unique::parse_unique;
