//! What requests to models use, and the budgets that end them.

use super::{Gate, Permit, lasting, record::Record};
use crate::error::{Failure, Ground, Refusal, whole_seconds};
use crate::{identity::Caller, state::Snapshot};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use toolgate_api::{Budget, EVERY_AGENT, Spending, Tokens, standing_run};
use toolgate_policy::{Allowance, Window};
use toolgate_wire::model::usage::Counted;

const MAX_MODEL_NAME: usize = 200;
/// In the place of a run's id, for what the agent has spent as a whole.
const WHOLE_AGENT: &str = "";

/// By run, and then by budget.
#[derive(Default, Serialize, Deserialize)]
pub struct Spent(BTreeMap<String, BTreeMap<String, Window>>);

impl Spent {
    fn window(&mut self, run: &str, budget: &Budget, allowance: Allowance) -> &mut Window {
        self.0
            .entry(if budget.per_run { run } else { WHOLE_AGENT }.into())
            .or_default()
            .entry(key(budget, allowance))
            .or_default()
    }

    pub fn forget_ended(&mut self, is_live: impl Fn(&str) -> bool) -> bool {
        let now = lasting::now();
        self.0.values_mut().for_each(|windows| windows.retain(|_, window| !window.is_idle(now)));
        let is_own = |run: &str| run == WHOLE_AGENT || run.starts_with(&standing_run(""));
        self.0.extract_if(.., |run, windows| windows.is_empty() || !(is_own(run) || is_live(run))).count() > 0
    }
}

/// A new amount keeps what was spent.
fn key(budget: &Budget, allowance: Allowance) -> String {
    format!("{} {} {}", budget.name, if allowance.is_cost { "cost" } else { "tokens" }, allowance.period.as_secs())
}

fn budgets<'a>(
    rules: &'a Snapshot,
    org: &str,
    agent: &'a str,
) -> impl Iterator<Item = (&'a Budget, Allowance)> + use<'a> {
    let all = rules.org(org).into_iter().flat_map(|org| org.records.budgets.values()).map(|row| &row.value);
    let theirs = all.filter(move |budget| [EVERY_AGENT, agent].contains(&budget.subject.as_str()));
    theirs.filter_map(|budget| Some((budget, Allowance::of(budget).ok()?)))
}

/// Takes an answer's counts as they come. They are charged when the request's record is written.
pub struct Meter {
    caller: Caller,
    model: String,
    counted: Mutex<Option<Counted>>,
    pub has_budget: bool,
}

impl Meter {
    pub fn note(&self, counted: Option<Counted>) {
        *self.counted.lock() = counted;
    }
}

impl Permit {
    /// For a request that makes a model answer.
    pub fn meter(&mut self, model: Option<&str>) -> Result<Arc<Meter>, Failure> {
        let meter = self.gate.meter(&self.caller, model);
        self.record.iter_mut().for_each(|record| record.meter = Some(meter.clone()));
        self.check_budgets(model).map(|()| meter)
    }

    /// Answers that are under way have not been charged yet.
    pub fn check_budgets(&self, model: Option<&str>) -> Result<(), Failure> {
        let (Self { gate, caller, .. }, rules) = (self, self.gate.rules());
        for (budget, allowance) in budgets(&rules, &caller.agent.org, &caller.agent.id) {
            let (name, model) = (&budget.name, model.unwrap_or(UNKNOWN));
            let refuse = |message: String| Err(Refusal::new(Ground::Budget, message).by_rule(name).into());
            if allowance.is_cost && gate.config.get().prices.of(model).is_none() {
                let model = model[..model.floor_char_boundary(MAX_MODEL_NAME)].escape_debug();
                let fix = "An admin can add it under [prices] in the config";
                return refuse(format!(
                    "Toolgate budget '{name}' limits cost, and the model '{model}' has no price. {fix}."
                ));
            }
            let mut wait = None;
            gate.agent(caller).spent.edit_if(|spent| {
                wait =
                    spent.window(&caller.run_id(), budget, allowance).wait_until_under(allowance.most, lasting::now());
                false
            });
            if let Some(wait) = wait {
                let amount = budget
                    .tokens
                    .as_ref()
                    .map_or_else(|| budget.cost.clone().unwrap_or_default(), |it| format!("{it} tokens"));
                let wait = humantime::format_duration(Duration::from_secs(whole_seconds(wait).next_multiple_of(60)));
                let next = if amount.contains('/') { format!("Try again in {wait}") } else { "Start a new run".into() };
                return refuse(format!(
                    "Toolgate budget '{name}' ({amount}) is spent. {next}, or ask an admin to raise it."
                ));
            }
        }
        Ok(())
    }

    /// On a WebSocket, each answer has a record of its own.
    pub fn record_answer(&self, model: Option<&str>, counted: Counted) {
        let mut record = Record::of_request(&self.gate, Some(&self.caller), &self.to, self.gate.rules().revision);
        record.event.secrets.extend(self.secrets.iter().flat_map(|used| used.swapped.clone()));
        let meter = self.gate.meter(&self.caller, model);
        meter.note(Some(counted));
        (record.meter, record.priority) = (Some(meter), crate::audit::Priority::Ran);
        record.finish(None);
    }
}

const UNKNOWN: &str = "(unknown)";

impl Gate {
    fn meter(&self, caller: &Caller, model: Option<&str>) -> Arc<Meter> {
        let model = model.map_or(UNKNOWN, |name| &name[..name.floor_char_boundary(MAX_MODEL_NAME)]).into();
        let has_budget = budgets(&self.rules(), &caller.agent.org, &caller.agent.id).next().is_some();
        Arc::new(Meter { caller: caller.clone(), model, counted: Mutex::default(), has_budget })
    }

    /// Returns the model and its counts, for the record.
    pub(super) fn charge(&self, Meter { caller, model, counted, .. }: &Meter) -> (String, Option<Tokens>) {
        let tokens = counted.lock().map(|it| Tokens {
            input_tokens: it.input,
            cached_tokens: it.cached,
            output_tokens: it.output,
        });
        if let Some(tokens) = tokens {
            for (budget, allowance) in budgets(&self.rules(), &caller.agent.org, &caller.agent.id) {
                let count = allowance.count(tokens, self.config.get().prices.of(model));
                let agent = self.agent(caller);
                agent.spent.edit().window(&caller.run_id(), budget, allowance).add(
                    count,
                    allowance.period,
                    lasting::now(),
                );
            }
        }
        (model.clone(), tokens)
    }

    pub fn spending(&self, org: &str) -> Vec<Spending> {
        let (rules, mut all) = (self.rules(), Vec::new());
        for (agent, state) in self.agents.in_org(&rules, org) {
            for (budget, allowance) in budgets(&rules, org, agent.id()) {
                state.spent.edit_if(|spent| {
                    let runs = spent.0.iter_mut().filter(|(run, _)| budget.per_run == (*run != WHOLE_AGENT));
                    all.extend(runs.filter_map(|(run, windows)| {
                        let spent = allowance.amount(windows.get_mut(&key(budget, allowance))?.total(lasting::now()));
                        let (run, of) = (budget.per_run.then(|| run.clone()), allowance.amount(allowance.most));
                        Some(Spending { budget: budget.name.clone(), agent: agent.id().into(), run, spent, of })
                    }));
                    false
                });
            }
        }
        all.sort_by(|one, other| (&one.budget, &one.agent).cmp(&(&other.budget, &other.agent)));
        all
    }
}
