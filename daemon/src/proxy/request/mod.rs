//! A request on its way out.

pub mod body;
pub mod calls;
pub mod headers;
pub mod waiting;
