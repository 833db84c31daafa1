//! Budgets, such as `2M/day`, and the prices that turn tokens into a cost.

use crate::validate::{Invalid, check_name, check_subject, quoted};
use serde::Deserialize;
use std::{collections::BTreeMap, time::Duration};
use toolgate_api::{Budget, Tokens};

/// For each org.
pub const MAX_BUDGETS: usize = 1_000;
const DAY: u64 = 86_400;
const PERIODS: [(&str, u64); 5] = [("min", 60), ("hour", 3600), ("day", DAY), ("week", 7 * DAY), ("month", 30 * DAY)];
/// Longer than any token lasts.
const WHOLE_RUN: u64 = 4000 * DAY;
/// Costs are counted in whole parts of this size, so that sums are exact.
const COST_UNIT: f64 = 1e-9;
const MAX_AMOUNT: f64 = 1e18;

/// A budget, read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowance {
    pub is_cost: bool,
    /// In the unit of [`Self::count`].
    pub most: u64,
    pub period: Duration,
}

impl Allowance {
    pub fn of(budget: &Budget) -> Result<Self, Invalid> {
        check_name("name", &budget.name)?;
        check_subject(&budget.subject)?;
        let (field, text, example) = match (&budget.tokens, &budget.cost) {
            (Some(text), None) => ("tokens", text, "2M/day"),
            (None, Some(text)) => ("cost", text, "20/day"),
            _ => return Err(Invalid::new("tokens", "give either tokens, as in 2M/day, or cost, as in 20/day")),
        };
        Self::read(&text.to_ascii_lowercase(), budget.cost.is_some(), budget.per_run).ok_or_else(|| {
            let form = "Write an amount above 0, with k, M or G if you like, per min, hour, day, week or month";
            Invalid::new(field, format!("{} is not a budget. {form}, as in {example}", quoted(text)))
        })
    }

    fn read(text: &str, is_cost: bool, per_run: bool) -> Option<Self> {
        let (amount, seconds) = match text.split_once('/') {
            Some((amount, period)) => (amount, PERIODS.iter().find(|(name, _)| *name == period.trim())?.1),
            None => (text, per_run.then_some(WHOLE_RUN)?),
        };
        let scaled = |(suffix, scale)| Some((amount.trim().strip_suffix(suffix)?, scale));
        let (digits, scale) = [("k", 1e3), ("m", 1e6), ("g", 1e9), ("", 1.0)].into_iter().find_map(scaled)?;
        let most = (digits.trim().parse::<f64>().ok()? * scale / if is_cost { COST_UNIT } else { 1.0 }).round();
        (1.0..=MAX_AMOUNT).contains(&most).then(|| Self {
            is_cost,
            most: most as u64,
            period: Duration::from_secs(seconds),
        })
    }

    /// What an answer takes from it.
    pub fn count(self, tokens: Tokens, price: Option<&Price>) -> u64 {
        match price {
            _ if !self.is_cost => tokens.total(),
            Some(price) => (price.of(tokens) / COST_UNIT).round() as u64,
            None => 0,
        }
    }

    /// A count as tokens, or as a cost.
    pub fn amount(self, count: u64) -> f64 {
        count as f64 / if self.is_cost { COST_UNIT.recip().round() } else { 1.0 }
    }
}

/// For a million tokens.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: f64,
    /// Left out, that of other input.
    cached: Option<f64>,
    output: f64,
}

impl Price {
    pub fn of(&self, Tokens { input_tokens, cached_tokens, output_tokens }: Tokens) -> f64 {
        let fresh = input_tokens.saturating_sub(cached_tokens) as f64 * self.input;
        (fresh + cached_tokens as f64 * self.cached.unwrap_or(self.input) + output_tokens as f64 * self.output) / 1e6
    }
}

/// By a model's name, with an optional trailing `*`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Prices(BTreeMap<String, Price>);

impl Prices {
    pub fn check(&self) -> Result<(), Invalid> {
        let is_sound = |price: &Price| {
            [price.input, price.cached.unwrap_or(0.0), price.output].iter().all(|it| (0.0..1e9).contains(it))
        };
        let bad = self.0.iter().find(|(_, price)| !is_sound(price));
        bad.map_or(Ok(()), |(model, _)| {
            Err(Invalid::new(
                format!("prices.{}", quoted(model)),
                "a price is a number from 0 up, for a million tokens",
            ))
        })
    }

    /// The exact name wins, and then the longest pattern.
    pub fn of(&self, model: &str) -> Option<&Price> {
        let fits = |pattern: &str| pattern.strip_suffix('*').is_some_and(|prefix| model.starts_with(prefix));
        let by_pattern = || self.0.iter().filter(|(pattern, _)| fits(pattern)).max_by_key(|(pattern, _)| pattern.len());
        self.0.get(model).or_else(|| Some(by_pattern()?.1))
    }
}
