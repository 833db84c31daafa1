//! Reading JSON as its recipients would.

mod charset;
mod sniff;
pub mod tree;
mod unique;
mod weight;

pub(crate) use self::charset::Charset;
pub(crate) use self::sniff::texts;
pub use self::sniff::{Sniff, Sniffer};
pub use self::unique::parse_unique;
pub use self::weight::cost_of_judging;
pub(crate) use self::weight::{MAX_VALUES, has_too_many_values};
