//! The rules file: an org's policies, host rules, registries and tool mappings.

use super::{source::Source, yaml::to_yaml};
use crate::terminal::output::count;
use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use std::path::Path;
use toolgate_api::{
    DEFAULT_PRIORITY, Difference, Endpoint, Expectation, HostRule, LeakMode, LeakSection, Policy, RULES_FILE_VERSION,
    RulesFile, ToolMapping,
};
use toolgate_policy::Rulebook;

/// Each section that a file empties by leaving it out, and what a difference calls one of its entries.
const SECTIONS: [(&str, &str); 4] =
    [("policies", "policy"), ("hosts", "host"), ("servers", "server"), ("peers", "peer")];

pub struct RulesDraft {
    pub source: Source,
    pub rules: RulesFile,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// A section may be left out, or be left with nothing under its key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    version: u32,
    policies: Option<Vec<Policy>>,
    hosts: Option<Vec<HostRule>>,
    servers: Option<Vec<Endpoint>>,
    peers: Option<Vec<Endpoint>>,
    tools: Option<Vec<ToolMapping>>,
    leaks: Option<LeakMode>,
    budgets: Option<Vec<toolgate_api::Budget>>,
    expect: Option<Vec<Expectation>>,
}

impl RulesDraft {
    pub fn read(path: &Path) -> Result<Self> {
        let source = Source::read(path)?;
        let name = &source.name;
        ensure!(!source.has("tool_guard"), "{name} holds guard rules; read it with `toolgatectl guard import`");
        ensure!(
            source.has("version"),
            "{name} has no version. If it is whole, and was not cut short, add the line `version: {RULES_FILE_VERSION}`"
        );
        // First, so that a newer file is refused for its version, and not for a key that is unknown here.
        let Versioned { version } = source.parse()?;
        if !(1..=RULES_FILE_VERSION).contains(&version) {
            bail!(
                source.place(&format!(
                    "version: this toolgatectl reads versions 1 to {RULES_FILE_VERSION}, not {version}"
                ))
            );
        }
        source.refuse_tagged_paths()?;
        let written: Written = source.parse()?;
        let rules = RulesFile {
            version: written.version,
            policies: written.policies.unwrap_or_default(),
            hosts: written.hosts.unwrap_or_default(),
            servers: written.servers.unwrap_or_default(),
            peers: written.peers.unwrap_or_default(),
            tools: written.tools,
            budgets: written.budgets,
            leaks: LeakSection(written.leaks),
            expect: written.expect.unwrap_or_default(),
        };
        Ok(Self { source, rules })
    }

    pub fn compile(&self) -> Result<Rulebook> {
        Rulebook::compile(&self.rules).map_err(|invalid| anyhow!(self.source.place(&invalid.to_string())))
    }

    /// The rules, if they are valid and give every verdict that the draft expects.
    pub fn check(&self) -> Result<Rulebook> {
        let rulebook = self.compile()?;
        let unmet = rulebook.unmet(&self.rules.expect);
        let problems: Vec<_> = unmet.iter().map(|invalid| self.source.place(&invalid.to_string())).collect();
        ensure!(problems.is_empty(), problems.join("\n"));
        Ok(rulebook)
    }

    /// A section that is missing may have been forgotten or cut off. Only `[]` says that it is meant to be empty.
    pub fn refuse_unstated_removals(&self, changes: &[Difference]) -> Result<()> {
        for (section, kind) in SECTIONS.into_iter().filter(|(section, _)| !self.source.has(section)) {
            let lost = changes.iter().filter(|change| change.kind == kind).count();
            ensure!(
                lost == 0,
                "{} lists no {section}, and the org has {} there. \
                 Copy them from `toolgatectl export`, or write `{section}: []` to remove them",
                self.source.name,
                count(lost, "item")
            );
        }
        Ok(())
    }
}

pub fn rules_yaml(title: &str, rules: &RulesFile) -> Result<String> {
    let mut file = serde_json::to_value(rules)?;
    let policies = file.get_mut("policies").and_then(Value::as_array_mut);
    for policy in policies.into_iter().flatten().filter_map(Value::as_object_mut) {
        policy.retain(|key, value| {
            !(key == "enabled" && *value == true || key == "priority" && *value == DEFAULT_PRIORITY)
        });
    }
    let mut yaml = format!("# {title}\n");
    for (section, entries) in file.as_object().into_iter().flatten().filter(|(key, _)| *key != "version") {
        yaml += &to_yaml(&json!({ section: entries }))?;
    }
    Ok(format!(
        "{yaml}# The format's version comes last, so that a file that was cut short is refused.\nversion: {}",
        rules.version
    ))
}
