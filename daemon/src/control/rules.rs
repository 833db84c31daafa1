//! Listing, showing, adding and removing, for every kind of rule.

use super::{
    access::{OrgReader, OrgWriter},
    extract::{Body, Name},
    reply::{Result, created, no_content, off_runtime, ok},
};
use crate::state::{Rule, RuleKind};
use serde::{Serialize, de::DeserializeOwned};
use toolgate_api::{HostRule, Policy, Row};
use toolgate_policy::{check_host_rule, check_policy};
use utoipa::ToSchema;

/// A type of rule, as the admin API takes and shows it.
pub trait Resource: Rule {
    type New: Into<Self> + DeserializeOwned + ToSchema + Send + 'static;
    type View: From<Self> + Serialize + ToSchema;

    fn check(&self) -> Result<()>;
}

impl Resource for Policy {
    type New = Self;
    type View = Self;

    fn check(&self) -> Result<()> {
        Ok(check_policy(self)?)
    }
}

impl Resource for HostRule {
    type New = Self;
    type View = Self;

    fn check(&self) -> Result<()> {
        Ok(check_host_rule(self)?)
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
    rule.check()?;
    let name = rule.name().to_owned();
    created(view(&caller.change(K::ADD, move |org| K::of_mut(org).add_row(&name, rule)).await?.0))
}

pub async fn remove<K: RuleKind>(caller: OrgWriter, Name(name): Name) -> Result {
    caller.change(K::REMOVE, move |org| K::of_mut(org).remove(&name)).await?;
    no_content()
}

pub fn view<R: Resource>(row: &Row<R>) -> Row<R::View> {
    Row { value: row.value.clone().into(), created_at: row.created_at, updated_at: row.updated_at }
}
