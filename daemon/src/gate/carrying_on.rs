//! Which refusals of a model's calls are a reason to ask the model again.

use super::Gate;
use crate::config::OnRefusal;
use crate::error::{Failure, Ground};
use crate::identity::Caller;
use toolgate_api::{Mode, Surface};

/// What the rules in force could do to the calls in a caller's next answer.
pub struct Outlook {
    /// The most further requests. None, unless a refusal could carry on.
    pub rounds: usize,
    pub could_wait: bool,
}

impl Gate {
    pub fn outlook(&self, caller: &Caller) -> Outlook {
        let (rules, model) = (self.state.snapshot(), &self.config.get().model);
        let rulebook = rules.org(&caller.agent.org).filter(|org| org.mode == Mode::Enforce).map(|org| &org.rulebook);
        let could_carry_on = match model.on_refusal {
            OnRefusal::Auto => rulebook.is_some_and(|it| it.could_refuse_by_condition(&caller.agent.id)),
            OnRefusal::Continue => Self::could_refuse(&rules, caller, Surface::Model),
            OnRefusal::Stop => false,
        };
        Outlook {
            rounds: if could_carry_on { model.max_rounds } else { 0 },
            could_wait: rulebook.is_some_and(|it| it.could_ask(&caller.agent.id)),
        }
    }

    /// Only where the model could find another way. It has none around a freeze, or a daemon at its limits.
    pub fn carries_on(&self, failure: &Failure) -> bool {
        let Failure::Refused(refusal) = failure else { return false };
        match (self.config.get().model.on_refusal, refusal.ground) {
            (OnRefusal::Auto, Ground::Policy) => refusal.by_condition,
            (OnRefusal::Continue, Ground::Policy | Ground::Quota { .. } | Ground::Guard) => refusal.rule.is_some(),
            _ => false,
        }
    }
}
