//! What people type and read: the values of flags, and output.

pub mod output;
pub mod prompt;
pub mod record;
pub mod values;
