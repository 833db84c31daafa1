//! Admin tokens, which open the admin API on the console's port.

use super::access::{GlobalReader, GlobalWriter};
use super::extract::{Body, Name};
use super::reply::{Result, created, no_content, ok};
use crate::state::{
    AdminTokenRecord, Error,
    token::{self, TokenHash},
};
use jiff::Timestamp;
use toolgate_api::{AdminToken, NewAdminToken};
use toolgate_policy::check_name;

pub async fn list(caller: GlobalReader) -> Result {
    ok(caller.snapshot.records.admin_tokens.iter().map(|(name, record)| view(name, record)).collect::<Vec<_>>())
}

pub async fn add(caller: GlobalWriter, Body(new): Body<NewAdminToken>) -> Result {
    let NewAdminToken { name, permission, scope } = new;
    check_name("name", &name)?;
    let token = token::mint("tgadmin");
    let record = AdminTokenRecord { hash: TokenHash::of(&token), permission, scope, created_at: Timestamp::now() };
    let added = caller.change("admin_token.add", move |records| {
        if let Some(scope) = record.scope.as_ref().filter(|scope| records.orgs.get(scope).is_none()) {
            return Err(Error::Invalid(format!(
                "scope: there is no org named {scope:?}. Leave it out for global scope"
            )));
        }
        records.admin_tokens.add(&name, record).map(|record| view(&name, &record))
    });
    created(AdminToken { token: Some(token), ..added.await? })
}

pub async fn remove(caller: GlobalWriter, Name(name): Name) -> Result {
    caller.change("admin_token.remove", move |records| records.admin_tokens.remove(&name)).await?;
    no_content()
}

fn view(name: &str, record: &AdminTokenRecord) -> AdminToken {
    let (permission, scope, created_at) = (record.permission, record.scope.clone(), record.created_at);
    AdminToken { name: name.into(), permission, scope, created_at, token: None }
}
