//! Calls that wait for an admin. The gate keeps the queue, and records each answer with its call.

use super::{
    access::{OrgReader, OrgWriter},
    extract::{Body, Name},
    reply::{Result, off_runtime, ok},
};
use crate::{gate::AnswerError, state::Error};
use toolgate_api::{Approve, Reject};

pub async fn list(caller: OrgReader) -> Result {
    off_runtime(move || ok(caller.daemon.gate.approvals.list(&caller.name))).await
}

pub async fn approve(caller: OrgWriter, Name(id): Name, Body(how): Body<Approve>) -> Result {
    ok(caller.daemon.gate.approvals.approve(&caller.name, &id, &caller.admin.actor, how)?)
}

pub async fn reject(caller: OrgWriter, Name(id): Name, Body(how): Body<Reject>) -> Result {
    ok(caller.daemon.gate.approvals.reject(&caller.name, &id, &caller.admin.actor, how)?)
}

impl From<AnswerError> for Error {
    fn from(error: AnswerError) -> Self {
        match error {
            AnswerError::NotFound => Self::NotFound(error.to_string()),
            _ => Self::Invalid(error.to_string()),
        }
    }
}
