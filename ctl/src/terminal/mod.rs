//! What people type and read: the values of flags, and output.

pub mod output;
pub mod values;
