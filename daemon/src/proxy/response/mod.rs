//! A response on its way back.

pub mod mcp;
pub mod model;
pub mod pump;
pub mod relay;
