//! One policy, compiled. It needs no other rule for that.

use crate::Limit;
use crate::conditions::Condition;
use crate::validate::{self, Invalid};
use toolgate_api::{Action, Policy};

pub struct Rule {
    pub policy: Policy,
    pub limit: Option<Limit>,
    pub condition: Option<Box<Condition>>,
}

impl Rule {
    /// Checks the whole policy.
    pub fn compile(policy: &Policy) -> Result<Self, Invalid> {
        let limit = validate::limit_of(policy)?;
        let condition = (!policy.when.is_empty()).then(|| Condition::new(policy)).transpose()?;
        Ok(Self { policy: policy.clone(), limit, condition: condition.map(Box::new) })
    }

    /// The pattern without its star.
    pub fn prefix(&self) -> &str {
        self.policy.tool.trim_end_matches('*')
    }

    pub fn has_star(&self) -> bool {
        self.policy.tool.ends_with('*')
    }

    pub fn allows(&self) -> bool {
        self.policy.action == Action::Allow
    }
}

pub fn strictness(action: Action) -> u8 {
    match action {
        Action::Allow | Action::Watch => 0,
        Action::Ask => 1,
        Action::Deny => 2,
    }
}
