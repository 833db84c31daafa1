//! Host rules: the most specific pattern wins.

use crate::host::{Host, HostPattern, HostPort, Hosts};
use std::collections::HashMap;
use toolgate_api::{EVERY_AGENT, HostAction, HostRule};

#[derive(Default)]
pub struct HostRules {
    one: HashMap<Host, Rules>,
    under: HashMap<String, Rules>,
    all: Rules,
}

/// The rules for one set of hosts, by subject, each with its port.
type Rules = HashMap<String, Vec<(Option<u16>, HostRule)>>;

impl HostRules {
    pub fn new(rules: Vec<(&HostRule, HostPattern)>) -> Self {
        let mut index = Self::default();
        for (rule, HostPattern { hosts, port }) in rules {
            let rules = match hosts {
                Hosts::One(host) => index.one.entry(host).or_default(),
                Hosts::Under(parent) => index.under.entry(parent).or_default(),
                Hosts::All => &mut index.all,
            };
            rules.entry(rule.subject.clone()).or_default().push((port, rule.clone()));
        }
        index
    }

    /// The host itself, then each longer suffix before a shorter one, then `*`.
    pub fn winner(&self, agent: &str, target: &HostPort) -> Option<&HostRule> {
        let name = if let Host::Name(name) = &target.host { name.as_str() } else { "" };
        let parents = name.match_indices('.').filter_map(|(dot, _)| self.under.get(&name[dot + 1..]));
        let mut by_specificity = self.one.get(&target.host).into_iter().chain(parents).chain([&self.all]);
        by_specificity.find_map(|rules| best(rules, agent, target.port))
    }
}

/// A rule with the port, then one for this agent, then the one that lets least pass unread.
fn best<'a>(rules: &'a Rules, agent: &str, port: u16) -> Option<&'a HostRule> {
    let caution = |action| [HostAction::Deny, HostAction::Allow, HostAction::Tunnel].iter().position(|a| *a == action);
    let applying = [agent, EVERY_AGENT].into_iter().filter_map(|subject| rules.get(subject)).flatten();
    applying
        .filter(|(own, _)| own.is_none_or(|own| own == port))
        .min_by_key(|(port, rule)| (port.is_none(), rule.subject == EVERY_AGENT, caution(rule.action), &rule.name))
        .map(|(_, rule)| rule)
}
