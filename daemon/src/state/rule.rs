//! What each type of rule says about itself, and how a table of rules goes to and from a rules file.

use super::{Error, delta::Entry, records::Registered, table::Table};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use toolgate_api::{
    Budget, Credential, Difference, Endpoint, HostAction, HostRule, LeakSetting, Policy, Row, ToolMapping,
};

pub trait Rule: Clone + PartialEq + Serialize + Send + Sync + 'static {
    /// The rule without its secrets, as a rules file, the history and the audit trail hold it.
    type InFile: From<Self> + Into<Self> + Serialize + DeserializeOwned;

    fn name(&self) -> &str;

    /// Takes over what a file does not hold, from the rule that this one replaces.
    fn inherit(&mut self, _old: &Self) {}

    fn credential(&self) -> Option<&Credential> {
        None
    }

    /// What to call the rule, if adding, changing or removing it needs global scope.
    fn reaches_past_org(&self) -> Option<&'static str> {
        None
    }
}

impl Rule for Policy {
    type InFile = Self;

    fn name(&self) -> &str {
        &self.name
    }
}

impl Rule for ToolMapping {
    type InFile = Self;

    fn name(&self) -> &str {
        &self.name
    }
}

impl Rule for Budget {
    type InFile = Self;

    fn name(&self) -> &str {
        &self.name
    }
}

impl Rule for LeakSetting {
    type InFile = Self;

    fn name(&self) -> &str {
        "leaks"
    }
}

impl Rule for HostRule {
    type InFile = Self;

    fn name(&self) -> &str {
        &self.name
    }

    fn reaches_past_org(&self) -> Option<&'static str> {
        (self.action == HostAction::Tunnel).then_some("tunnel rule")
    }
}

impl Rule for Registered {
    type InFile = Endpoint;

    fn name(&self) -> &str {
        &self.endpoint.name
    }

    fn inherit(&mut self, old: &Self) {
        self.credential = old.credential_for(&self.endpoint.url);
    }

    fn credential(&self) -> Option<&Credential> {
        self.credential.as_ref()
    }
}

impl From<Endpoint> for Registered {
    fn from(endpoint: Endpoint) -> Self {
        Self { endpoint, credential: None }
    }
}

impl From<Registered> for Endpoint {
    fn from(registered: Registered) -> Self {
        registered.endpoint
    }
}

impl<R: Rule> Entry for Row<R> {
    fn shown(&self) -> Value {
        json!(R::InFile::from(self.value.clone()))
    }

    fn hidden(&self) -> Option<[&str; 2]> {
        self.value.credential().map(|it| [it.header.as_deref().unwrap_or_default(), &it.secret])
    }

    fn reaches_past_org(before: Option<&Self>, after: Option<&Self>) -> Option<&'static str> {
        before.iter().chain(&after).find_map(|row| row.value.reaches_past_org())
    }
}

impl<R: Rule> Table<Row<R>> {
    pub(super) fn export(&self) -> Vec<R::InFile> {
        self.values().map(|row| row.value.clone().into()).collect()
    }

    /// Makes a file's section the table's only rows. A section that is `None` changes nothing.
    pub fn import(&mut self, section: impl Into<Option<Vec<R::InFile>>>) -> Result<(), Error> {
        let Some(section) = section.into() else { return Ok(()) };
        let rules = section.into_iter().map(Into::into).map(|mut rule: R| {
            if let Some(old) = self.get(rule.name()) {
                rule.inherit(&old.value);
            }
            (rule.name().to_owned(), rule)
        });
        self.replace_rows(rules.collect())
    }

    /// Takes back those of the changes that are to this table.
    pub(super) fn undo(&mut self, newest_first: &[&Difference]) -> Result<(), Error> {
        let mut rules: BTreeMap<_, _> = self.iter().map(|(name, _)| name).zip(self.export()).collect();
        for change in newest_first.iter().filter(|change| change.kind == self.kind.key) {
            match change.before.as_ref().map(R::InFile::deserialize) {
                Some(before) => rules.insert(&change.name, before.map_err(Error::unavailable)?),
                None => rules.remove(&*change.name),
            };
        }
        self.import(rules.into_values().collect::<Vec<_>>())
    }
}
