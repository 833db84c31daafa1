//! Decides: tool rules, presets, the guard, host rules and address classes. It does no I/O and reads no clock.

mod address;
mod advice;
mod guard;
mod host;
mod limit;
mod presets;
mod rollout;
mod rulebook;
mod validate;

pub use address::{AddressException, Reserved, check_address};
pub use advice::{Registered, builtin_twin, doubt_about};
pub use guard::{Guard, default_guard, inherit_surfaces};
pub use host::{Host, HostPattern, HostPort};
pub use limit::{Limit, Window};
pub use presets::presets;
pub use rollout::{Replay, Suggestion};
pub use rulebook::{MAX_HOST_RULES, MAX_POLICIES, MAX_REGISTRY_ENTRIES, Rulebook, Ruling};
pub use toolgate_spelling::normal_path;
pub use validate::{Invalid, check_endpoint, check_host_rule, check_name, check_policy};
