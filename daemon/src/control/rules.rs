//! Listing, showing, adding and removing, for every kind of rule.

use super::{
    access::{OrgReader, OrgWriter},
    extract::{Body, Name},
    reply::{Result, created, no_content, off_runtime, ok},
    warnings,
};
use crate::state::{OrgSnapshot, Rule, RuleKind};
use serde::{Serialize, de::DeserializeOwned};
use std::sync::Arc;
use toolgate_api::{Budget, HostRule, Policy, Row, Saved, ToolMapping};
use toolgate_policy::{Allowance, check_host_rule, check_policy, check_tool_mapping};
use utoipa::ToSchema;

/// A type of rule, as the admin API takes and shows it.
pub trait Resource: Rule {
    type New: Into<Self> + DeserializeOwned + ToSchema + Send + 'static;
    type View: From<Self> + Serialize + ToSchema + Send + 'static;

    fn check(&self) -> Result<()>;

    /// Why it may not do what its author meant, among the org's other rules.
    fn warnings(&self, _: &OrgSnapshot) -> Vec<String> {
        Vec::new()
    }
}

impl Resource for Policy {
    type New = Self;
    type View = Self;

    fn check(&self) -> Result<()> {
        Ok(check_policy(self)?)
    }

    fn warnings(&self, org: &OrgSnapshot) -> Vec<String> {
        warnings::about_policy(org, self)
    }
}

impl Resource for HostRule {
    type New = Self;
    type View = Self;

    fn check(&self) -> Result<()> {
        Ok(check_host_rule(self)?)
    }

    fn warnings(&self, org: &OrgSnapshot) -> Vec<String> {
        warnings::about_host_rule(org, self)
    }
}

impl Resource for ToolMapping {
    type New = Self;
    type View = Self;

    fn check(&self) -> Result<()> {
        Ok(check_tool_mapping(self)?)
    }

    fn warnings(&self, org: &OrgSnapshot) -> Vec<String> {
        org.rulebook.doubt_about_pattern(&self.name).into_iter().collect()
    }
}

impl Resource for Budget {
    type New = Self;
    type View = Self;

    fn check(&self) -> Result<()> {
        Ok(Allowance::of(self).map(drop)?)
    }

    fn warnings(&self, org: &OrgSnapshot) -> Vec<String> {
        warnings::unknown_agent(&org.records, &self.subject).into_iter().collect()
    }
}

pub async fn list<K: RuleKind<Rule: Resource>>(caller: OrgReader) -> Result {
    off_runtime(move || ok(K::of(&caller.org.records).values().map(|row| view(row)).collect::<Vec<_>>())).await
}

pub async fn show<K: RuleKind<Rule: Resource>>(caller: OrgReader, Name(name): Name) -> Result {
    ok(view(K::of(&caller.org.records).find(&name)?))
}

pub async fn add<K: RuleKind<Rule = R>, R: Resource>(caller: OrgWriter, Body(new): Body<R::New>) -> Result {
    let rule: R = new.into();
    let added = caller.change(K::ADD, move |org| {
        rule.check()?;
        let name = rule.name().to_owned();
        K::of_mut(org).add_row(&name, rule)
    });
    created(saved(&caller, added.await?.0).await?)
}

pub async fn replace<K: RuleKind<Rule = R>, R: Resource>(
    caller: OrgWriter,
    Name(name): Name,
    Body(new): Body<R::New>,
) -> Result {
    let rule: R = new.into();
    let replaced = caller.change(K::SET, move |org| {
        rule.check()?;
        if K::of(org).find(&name)?.value.name() != rule.name() {
            return Err(crate::state::Error::Invalid(format!("name: must stay {name:?}")));
        }
        K::of_mut(org).put_row(&name, rule)
    });
    ok(saved(&caller, replaced.await?.0).await?)
}

pub async fn saved<R: Resource>(caller: &OrgWriter, row: Arc<Row<R>>) -> Result<Saved<R::View>> {
    let org = caller.daemon.state.snapshot().org(&caller.name).cloned();
    off_runtime(move || Ok(Saved::new(view(&row), org.map(|org| row.value.warnings(&org)).unwrap_or_default()))).await
}

pub async fn remove<K: RuleKind>(caller: OrgWriter, Name(name): Name) -> Result {
    caller.change(K::REMOVE, move |org| K::of_mut(org).remove(&name)).await?;
    no_content()
}

pub fn view<R: Resource>(row: &Row<R>) -> Row<R::View> {
    Row { value: row.value.clone().into(), created_at: row.created_at, updated_at: row.updated_at }
}
