//! Reading JSON as its recipients would.

mod charset;
mod checked;
mod sniff;
#[cfg(test)]
mod tests;
pub mod tree;
mod unique;
mod valid;
mod weight;

pub(crate) use self::charset::Charset;
pub use self::checked::Checked;
pub(crate) use self::checked::if_rounded;
pub(crate) use self::sniff::texts;
pub use self::sniff::{Sniff, Sniffer};
pub use self::unique::parse_unique;
pub(crate) use self::valid::Valid;
pub use self::weight::cost_of_judging;
pub(crate) use self::weight::{MAX_VALUES, has_too_many_values};
