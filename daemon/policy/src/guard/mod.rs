//! The call guard: ordered patterns over a call's name and arguments.

mod candidates;
mod prefilter;
mod re2;
mod reminder;

use crate::conditions::Fault;
use crate::validate::{Invalid, quoted};
use prefilter::Prefilter;
use regex::{Regex, RegexBuilder};
use serde_json::Value;
use std::{collections::HashSet, ops::ControlFlow};
use toolgate_api::{GuardConfig, GuardMatch, GuardRule, Surface};

const MAX_RULES: usize = 100;
const MAX_TEXT: usize = 4096;
const MAX_LABEL: usize = 256;
const MAX_COMPILED: usize = 16 << 20;

/// One bit for each enabled rule, the first rule lowest.
type RuleSet = u128;

pub struct Guard {
    rules: Vec<(GuardRule, Regex)>,
    prefilter: Prefilter,
    by_surface: [RuleSet; Surface::ALL.len()],
}

impl Guard {
    /// Checks every rule, disabled ones too.
    pub fn compile(config: &GuardConfig) -> Result<Self, Invalid> {
        if config.rules.len() > MAX_RULES {
            let message = format!("has {} rules, and at most {MAX_RULES} are allowed", config.rules.len());
            return Err(Invalid::new("rules", message));
        }
        let (mut rules, mut ids) = (Vec::new(), HashSet::new());
        for (at, rule) in config.rules.iter().enumerate() {
            let regex = compile_rule(rule).map_err(|invalid| invalid.within("rules", at))?;
            if !ids.insert(&rule.id) {
                let message = format!("{} is used twice. Give each rule its own", quoted(&rule.id));
                return Err(Invalid::new("id", message).within("rules", at));
            }
            rules.extend((config.enabled && rule.enabled).then(|| (rule.clone(), regex)));
        }
        let mut by_surface = [0; Surface::ALL.len()];
        for (at, (rule, _)) in rules.iter().enumerate() {
            for surface in rule.surfaces.as_deref().unwrap_or(Surface::ALL) {
                by_surface[*surface as usize] |= 1 << at;
            }
        }
        let prefilter = Prefilter::new(rules.iter().map(|(_, regex)| regex.as_str()));
        Ok(Self { prefilter: prefilter.map_err(|error| Invalid::new("rules", error.to_string()))?, rules, by_surface })
    }

    pub fn warnings(&self) -> Vec<String> {
        let matches_all = |regex: &Regex| ["", "a", " 7"].iter().all(|text| regex.is_match(text));
        let wide = self.rules.iter().filter(|(_, regex)| matches_all(regex));
        wide.map(|(rule, _)| {
            format!("the rule {} matches everything, so it blocks every call. Is there a stray |?", quoted(&rule.id))
        })
        .collect()
    }

    /// Whether any rule reads this surface's calls.
    pub fn covers(&self, surface: Surface) -> bool {
        self.by_surface[surface as usize] != 0
    }

    /// The first rule that matches any candidate. `compact` is `arguments` as compact JSON, and mostly
    /// settles the matter alone.
    pub fn check<'a>(
        &self,
        surface: Surface,
        tool: &str,
        arguments: impl FnOnce() -> &'a Value,
        compact: &str,
    ) -> Option<GuardMatch> {
        if !self.covers(surface) {
            return None;
        }
        let mut open = self.by_surface[surface as usize] & self.prefilter.suspects(tool, compact);
        if open == 0 {
            return None;
        }
        // Each candidate is decoded once. A match leaves only earlier rules open, so the first rule still wins.
        let mut found = None;
        let _ = candidates::visit(tool, arguments(), compact, &mut |text| {
            let mut rules = members(open).filter_map(|at| Some((at, self.rules.get(at)?)));
            if let Some((at, (rule, regex))) = rules.find(|(_, (_, regex))| regex.is_match(text)) {
                found = Some(reminder::render(rule, tool, matched_text(regex, text)));
                open &= (1 << at) - 1;
            }
            if open == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found
    }
}

fn members(mut set: RuleSet) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then_some(set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}

/// Only groups named `match` capture. Without one that took part, it is the whole match.
fn matched_text<'t>(regex: &Regex, text: &'t str) -> &'t str {
    let Some(groups) = regex.captures(text) else { return "" };
    let chosen = groups.iter().skip(1).flatten().find(|group| !group.is_empty());
    chosen.unwrap_or(groups.get_match()).as_str()
}

fn compile_rule(rule: &GuardRule) -> Result<Regex, Invalid> {
    let texts = [
        ("id", &rule.id, MAX_LABEL),
        ("name", &rule.name, MAX_LABEL),
        ("pattern", &rule.pattern, MAX_TEXT),
        ("message", &rule.message, MAX_TEXT),
    ];
    if let Some((field, text, limit)) = texts.into_iter().find(|(_, text, limit)| text.len() > *limit) {
        return Err(Invalid::new(field, format!("has {} bytes, and at most {limit} are allowed", text.len())));
    }
    if rule.id.trim().is_empty() || rule.id.contains(char::is_control) {
        return Err(Invalid::new("id", "must not be empty or hold a control character"));
    }
    let bad = |field, problem: &str| Invalid::new(field, format!("{problem} (rule {})", quoted(&rule.id)));
    if rule.surfaces.as_ref().is_some_and(Vec::is_empty) {
        return Err(bad("surfaces", "is empty, so the rule would cover nothing. List some, or disable the rule"));
    }
    if rule.pattern.is_empty() {
        return Err(bad("pattern", "is empty, so it would block every call"));
    }
    let translated = re2::translate(&rule.pattern).map_err(|fault| bad("pattern", &fault.to_string()))?;
    build(&translated, MAX_COMPILED).map_err(|problem| bad("pattern", problem))
}

/// For a condition. An org may have many, so each gets less room than a guard rule.
pub(crate) fn compile_re2(pattern: &str) -> Result<Regex, Fault> {
    let byte_of = |position: usize| pattern.chars().take(position - 1).map(char::len_utf8).sum();
    let translated = re2::translate(pattern).map_err(|fault| Fault::new(byte_of(fault.position), fault.problem))?;
    build(&translated, MAX_COMPILED / 16).map_err(|problem| Fault::new(0, format!("the pattern {problem}")))
}

fn build(translated: &str, size_limit: usize) -> Result<Regex, &'static str> {
    RegexBuilder::new(translated).size_limit(size_limit).build().map_err(|error| match error {
        regex::Error::CompiledTooBig(_) => "is too large once compiled. Use smaller repeat counts",
        _ => "is nested too deeply. Use fewer groups inside groups",
    })
}

/// A rule saved without `surfaces` keeps what its id had.
pub fn inherit_surfaces(new: &mut GuardConfig, old: &GuardConfig) {
    for rule in new.rules.iter_mut().filter(|rule| rule.surfaces.is_none()) {
        rule.surfaces = old.rules.iter().find(|old| old.id == rule.id).and_then(|old| old.surfaces.clone());
    }
}

/// What a new deployment starts with.
pub fn default_guard() -> GuardConfig {
    // Browsers and resolvers take the three wide dots for a dot.
    // Escaped, because the wide dots look alike, and many fonts lack them.
    let dots = r".\x{3002}\x{FF0E}\x{FF61}";
    let dot = format!("[{dots}]");
    let tail = format!(r"{dot}(?:[a-z]{{2}}|\*)");
    let domain = format!(r"(?:(?:[\pL\pN*_-]+{dot})+|{dot})gov(?:{tail})?|gov{tail}");
    let end = format!("$|[^a-z0-9_{dots}-]|{dot}(?:$|[^a-z0-9])");
    let rule = GuardRule {
        id: "government-domains".into(),
        name: "Government domains".into(),
        enabled: true,
        pattern: format!("(?i)(?:^|[^a-z0-9_-])(?P<match>{domain})(?:{end})"),
        message: "The call to {tool} was blocked and did not run: it names the government domain {match}. \
                  Do not try it again in another form. Check the task's authorized scope with the user."
            .into(),
        surfaces: Some(vec![Surface::Mcp, Surface::A2a, Surface::Builtin]),
    };
    GuardConfig { enabled: true, rules: vec![rule] }
}
