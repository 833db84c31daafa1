//! Calls that wait for an admin. The gate keeps the queue, and records each answer with its call.

use super::{
    access::{OrgReader, OrgWriter},
    extract::{Body, Name},
    reply::{Result, no_content, off_runtime, ok},
};
use crate::{gate::AnswerError, state::Error};
use serde_json::json;
use toolgate_api::{Approve, Difference, Reject};

pub async fn list(caller: OrgReader) -> Result {
    off_runtime(move || ok(caller.daemon.gate.approvals.list(&caller.name))).await
}

pub async fn approve(caller: OrgWriter, Name(id): Name, Body(how): Body<Approve>) -> Result {
    ok(caller.daemon.gate.approve(&caller.name, &id, &caller.admin.actor, how).await?)
}

pub async fn reject(caller: OrgWriter, Name(id): Name, Body(how): Body<Reject>) -> Result {
    ok(caller.daemon.gate.approvals.reject(&caller.name, &id, &caller.admin.actor, how)?)
}

pub async fn list_standing(caller: OrgReader) -> Result {
    ok(caller.daemon.gate.standing_approvals(&caller.name))
}

pub async fn revoke(caller: OrgWriter, Name(id): Name) -> Result {
    let unknown = || Error::NotFound(format!("no approval {id:?} stands: it has ended, or was for one call"));
    let revoked =
        caller.daemon.gate.standing_approvals(&caller.name).into_iter().find(|it| it.id == id).ok_or_else(unknown)?;
    caller.daemon.gate.end_standing_approvals(&caller.name, |it| it.id == id);
    let change = Difference { kind: "approval".into(), name: id, before: Some(json!(revoked)), after: None };
    caller.daemon.state.record(&caller.admin.actor, "approval.revoke", Some(caller.name.clone()), vec![change]);
    super::reply::off_runtime(move || caller.daemon.gate.save().map_err(Error::unavailable)).await?;
    no_content()
}

impl From<AnswerError> for Error {
    fn from(error: AnswerError) -> Self {
        match error {
            AnswerError::NotFound => Self::NotFound(error.to_string()),
            _ => Self::Invalid(error.to_string()),
        }
    }
}
