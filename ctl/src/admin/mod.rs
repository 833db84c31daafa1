//! The commands that are a client of the admin API, one module for each noun.

pub mod status;
