//! An org's rules as one file, and their history.

use super::{
    access::{OrgReader, OrgWriter},
    extract::{Body, Name},
    reply::{Result, off_runtime, ok},
    warnings,
};
use crate::state::{self, Error, OrgRecords};
use toolgate_api::{Applied, RulesFile};
use toolgate_policy::Rulebook;

/// How many unmet expectations an error spells out.
const MAX_UNMET: usize = 20;

pub async fn export(caller: OrgReader) -> Result {
    off_runtime(move || ok(caller.org.records.rules())).await
}

pub async fn diff(caller: OrgReader, Body(file): Body<RulesFile>) -> Result {
    off_runtime(move || {
        let (file, rulebook) = checked(&caller.org.records, file)?;
        let mut records = caller.snapshot.records.clone();
        records.orgs.edit(&caller.name)?.set_rules(file.clone())?;
        let changes = state::differences(&caller.snapshot.records, &records)?;
        let warnings = warnings::about_file(&caller.org.records, &file, &rulebook, &changes);
        ok(Applied { revision: caller.snapshot.revision, changes, warnings })
    })
    .await
}

pub async fn apply(caller: OrgWriter, Body(file): Body<RulesFile>) -> Result {
    let applied = caller.change("rules.apply", move |org| {
        let (file, rulebook) = checked(org, file)?;
        org.set_rules(file.clone()).map(|()| (file, rulebook))
    });
    let ((file, rulebook), applied) = applied.await?;
    off_runtime(move || {
        let warnings = warnings::about_file(&caller.org.records, &file, &rulebook, &applied.changes);
        ok(Applied { warnings, ..applied })
    })
    .await
}

/// The rules that the org would have after applying the file.
pub fn completed(org: &OrgRecords, file: RulesFile) -> RulesFile {
    let tools = file.tools.or_else(|| Some(org.tools.values().map(|row| row.value.clone()).collect()));
    RulesFile { tools, ..file }
}

/// The file must compile and give the verdicts that it expects.
fn checked(org: &OrgRecords, file: RulesFile) -> Result<(RulesFile, Rulebook)> {
    let file = completed(org, file);
    let rulebook = Rulebook::compile(&file)?;
    let unmet = rulebook.unmet(&file.expect);
    if unmet.is_empty() {
        return Ok((file, rulebook));
    }
    let listed = unmet.iter().take(MAX_UNMET).map(ToString::to_string).collect::<Vec<_>>().join("; ");
    Err(Error::Invalid(format!("{} of the file's expectations are not met: {listed}", unmet.len())))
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
