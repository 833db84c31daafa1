//! Reads a tool call into its parts: commands, files, addresses and the calls inside a script. It does no I/O and knows
//! no rule. What cannot be read from the text is [`Unknown`], never left out.
//!
//! Start at [`Tool::builtin`] or [`Tool::mapped`], then [`Tool::parts`].

mod arguments;
mod budget;
mod command;
mod glob;
mod part;
mod patch;
mod path;
mod script;
mod shell;
mod tools;
mod tree;

pub use arguments::{is_unknown, values_at};
pub use budget::MAX_PARTS;
pub use command::{Command, Word};
pub use glob::glob_matches;
pub use part::{Call, File, Part, Parts, Reason, Unknown, What};
pub use path::{Base, Path, Reach};
pub use toolgate_api::LocalKind as Kind;
pub use tools::Tool;
