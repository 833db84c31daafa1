//! Reading JSON as its recipients would.

pub mod tree;
