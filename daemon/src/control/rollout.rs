//! An org's rules as one file, and their history.

use super::{
    access::{OrgReader, OrgWriter},
    extract::{Body, Name},
    reply::{Result, off_runtime, ok},
    warnings,
};
use crate::state::{self, Error};
use toolgate_api::{Applied, RulesFile};

pub async fn export(caller: OrgReader) -> Result {
    off_runtime(move || ok(caller.org.records.rules())).await
}

pub async fn diff(caller: OrgReader, Body(file): Body<RulesFile>) -> Result {
    off_runtime(move || {
        let (file, rulebook) = caller.org.records.checked(file)?;
        let mut records = caller.snapshot.records.clone();
        records.orgs.edit(&caller.name)?.set_rules(file.clone())?;
        let changes = state::differences(&caller.snapshot.records, &records)?;
        let warnings = warnings::about_file(&caller.org.records, &file, &rulebook, &changes);
        ok(Applied { revision: caller.snapshot.revision, changes, warnings })
    })
    .await
}

pub async fn apply(caller: OrgWriter, Body(file): Body<RulesFile>) -> Result {
    let applied = caller.change("rules.apply", move |org| org.apply(file));
    let ((file, rulebook), applied) = applied.await?;
    off_runtime(move || {
        let warnings = warnings::about_file(&caller.org.records, &file, &rulebook, &applied.changes);
        ok(Applied { warnings, ..applied })
    })
    .await
}

pub async fn history(caller: OrgReader) -> Result {
    let revisions = caller.daemon.state.history(caller.name.clone()).await?;
    off_runtime(move || ok(revisions)).await
}

pub async fn rollback(caller: OrgWriter, Name(revision): Name) -> Result {
    let revision = revision.parse().map_err(|_| Error::Invalid(format!("revision: {revision:?} is not a number")))?;
    let applied = caller.daemon.state.rollback(caller.admin.clone(), caller.name.clone(), revision).await?;
    off_runtime(move || ok(applied)).await
}
