//! What recorded calls say about rules: which would be enough, and what a draft would change.

mod replay;
mod suggest;

pub use replay::Replay;
pub use suggest::Suggestion;
