//! Differences between two sets of rules, in words.

use super::{host_rule, policy, tool};
use crate::terminal::output::safe;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeSet;
use toolgate_api::{Difference, HostRule, Policy, ToolMapping};

/// How many names a one-line summary gives.
const NAMED: usize = 3;

/// One line for each difference, and the totals.
pub fn listing(changes: &[Difference]) -> String {
    let total = |wanted| changes.iter().filter(|change| sign(change) == wanted).count();
    let lines: String = changes.iter().map(|change| safe(&line(change)) + "\n").collect();
    format!("{lines}\n{} added, {} changed, {} removed.", total('+'), total('~'), total('-'))
}

pub fn summary(operation: &str, changes: &[Difference]) -> String {
    let named = changes.iter().take(NAMED).map(|change| {
        // A token's id says little without its agent.
        let agent = change.after.iter().chain(&change.before).find_map(|value| value["agent"].as_str());
        format!("{}{}{}", sign(change), change.name, agent.map_or(String::new(), |agent| format!(" of {agent}")))
    });
    let rest = (changes.len() > NAMED).then(|| format!("and {} more", changes.len() - NAMED));
    if changes.is_empty() {
        return operation.into();
    }
    format!("{operation}: {}", named.chain(rest).collect::<Vec<_>>().join(" "))
}

fn sign(change: &Difference) -> char {
    match (&change.before, &change.after) {
        (None, _) => '+',
        (_, None) => '-',
        _ => '~',
    }
}

fn line(change: &Difference) -> String {
    let detail = match (&change.before, &change.after) {
        (Some(before), Some(after)) => altered(before, after),
        (Some(value), None) | (None, Some(value)) => whole(&change.kind, value),
        (None, None) => String::new(),
    };
    format!("{} {} {}: {detail}", sign(change), change.kind, change.name)
}

fn whole(kind: &str, value: &Value) -> String {
    let worded = match kind {
        "policy" => Policy::deserialize(value).ok().map(|rule| policy::describe(&rule)),
        "host" => HostRule::deserialize(value).ok().map(|rule| host_rule::describe(&rule)),
        "tool" => ToolMapping::deserialize(value).ok().map(|mapping| tool::describe(&mapping)),
        _ => None,
    };
    let pairs = || keys([value]).map(|key| format!("{key} {}", plain(&value[key]))).collect::<Vec<_>>().join(", ");
    worded.unwrap_or_else(|| if value.is_object() { pairs() } else { plain(value) })
}

fn altered(before: &Value, after: &Value) -> String {
    let arrow = |before, after| format!("{} -> {}", plain(before), plain(after));
    if !before.is_object() || !after.is_object() {
        return arrow(before, after);
    }
    let differing = keys([before, after]).filter(|&key| before[key] != after[key]);
    differing.map(|key| format!("{key} {}", arrow(&before[key], &after[key]))).collect::<Vec<_>>().join(", ")
}

/// The fields of these objects, but for the name that the line starts with.
fn keys<const N: usize>(objects: [&Value; N]) -> impl Iterator<Item = &str> {
    let keys = objects.into_iter().filter_map(Value::as_object).flat_map(|object| object.keys().map(String::as_str));
    keys.filter(|&key| key != "name").collect::<BTreeSet<_>>().into_iter()
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
