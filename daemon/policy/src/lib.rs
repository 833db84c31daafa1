//! Decides: tool rules, presets, the guard, host rules and address classes. It does no I/O and reads no clock.

mod address;
mod advice;
mod budget;
mod conditions;
mod guard;
mod host;
pub mod keys;
mod limit;
mod presets;
mod rollout;
mod rulebook;
mod validate;

pub use address::{AddressException, Reserved, check_address};
pub use advice::{Registered, builtin_twin, doubt_about};
pub use budget::{Allowance, MAX_BUDGETS, Price, Prices};
pub use conditions::{Doubt, MAX_CONDITIONS, RequestCondition, RequestLine, Workplace, check_directory};
pub use guard::{Guard, default_guard, inherit_surfaces};
pub use host::{Host, HostPattern, HostPort};
pub use limit::{Limit, Window};
pub use presets::{places, presets};
pub use rollout::{Replay, Suggestion};
pub use rulebook::{
    Actor, Asked, Demand, Details, MAX_HOST_RULES, MAX_POLICIES, MAX_REGISTRY_ENTRIES, MAX_TOOL_MAPPINGS, Rulebook,
    Ruling, ToolCall, label_meeting, model_call,
};
pub use toolgate_spelling::normal_path;
pub use validate::{Invalid, check_endpoint, check_host_rule, check_name, check_policy, check_tool_mapping};
