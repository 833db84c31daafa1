//! The guard as a YAML `tool_guard` section.

use super::{source::Source, yaml::to_yaml};
use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::json;
use std::path::Path;
use toolgate_api::{GuardConfig, GuardRule, Surface};
use toolgate_policy::Guard;

const VERSION: u32 = 1;

/// Any file with the section in it. The version stands beside the section, whose own keys other programs read too.
#[derive(Deserialize)]
struct Config {
    tool_guard: Section,
}

#[derive(Deserialize)]
struct Versioned {
    tool_guard_version: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    enabled: bool,
    rules: Vec<Rule>,
}

/// A rule whose optional texts may be keys with nothing after them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    id: String,
    name: Option<String>,
    enabled: Option<bool>,
    pattern: String,
    message: Option<String>,
    surfaces: Option<Vec<Surface>>,
}

/// Reads the section, or a file that holds just what would stand under it.
pub fn read_guard(path: &Path) -> Result<GuardConfig> {
    parse(&Source::read(path)?)
}

fn parse(source: &Source) -> Result<GuardConfig> {
    if let Some(version) = source.parse::<Versioned>()?.tool_guard_version.filter(|&version| version != VERSION) {
        bail!(source.place(&format!("tool_guard_version: this toolgatectl reads version {VERSION}, not {version}")));
    }
    let is_nested = source.has("tool_guard");
    ensure!(
        is_nested || source.has("enabled") || source.has("rules"),
        "{} has no tool_guard section with `enabled` and `rules`",
        source.name
    );
    let prefix = if is_nested { "tool_guard." } else { "" };
    for (key, example) in [("enabled", "`enabled: true`"), ("rules", "`rules: []` for no rules")] {
        let field = format!("{prefix}{key}");
        ensure!(
            source.has(&field),
            source.place(&format!("{field}: is missing; if the file is whole, write {example}"))
        );
    }
    let section: Section = if is_nested { source.parse::<Config>()?.tool_guard } else { source.parse()? };
    let rules = section.rules.into_iter().map(|rule| GuardRule {
        id: rule.id,
        name: rule.name.unwrap_or_default(),
        enabled: rule.enabled.unwrap_or(true),
        pattern: rule.pattern,
        message: rule.message.unwrap_or_default(),
        surfaces: rule.surfaces,
    });
    let guard = GuardConfig { enabled: section.enabled, rules: rules.collect() };
    Guard::compile(&guard).map_err(|invalid| anyhow!(source.place(&format!("{prefix}{invalid}"))))?;
    Ok(guard)
}

pub fn guard_yaml(guard: &GuardConfig) -> Result<String> {
    // Left out, surfaces would mean "keep what this id has" to the daemon that imports the file.
    let explicit = |rule: &GuardRule| {
        let surfaces = rule.surfaces.clone().or(Some(Surface::ALL.into()));
        GuardRule { surfaces, ..rule.clone() }
    };
    let rules: Vec<_> = guard.rules.iter().map(explicit).collect();
    let yaml = to_yaml(&json!({ "tool_guard_version": VERSION, "tool_guard": { "rules": rules } }))?;
    Ok(format!(
        "{yaml}  # The switch comes last, so that a file that was cut short is refused.\n  enabled: {}",
        guard.enabled
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terminal::output::is_hidden;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_comes_back_from_an_export(
            message in r#"(?s)(.|[ \t\r\n:#'"\\~|>&*!%@`\[\]{},?-]|null|no|0x1|1e3|---|\.\.\.|[\x{85}\x{a0}\x{2028}\x{feff}]){0,6}"#,
        ) {
            let (id, pattern, surfaces) = ("a".to_owned(), "b".into(), Some(Surface::ALL.into()));
            let rule = GuardRule { name: id.clone(), id, enabled: true, pattern, message, surfaces };
            let guard = GuardConfig { enabled: true, rules: vec![rule] };
            let yaml = guard_yaml(&guard).unwrap();
            prop_assert!(!yaml.contains(|c| c != '\n' && is_hidden(c)), "{yaml}");
            prop_assert_eq!(parse(&Source::new("export".into(), yaml).unwrap()).unwrap(), guard);
        }
    }
}
