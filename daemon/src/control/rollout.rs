//! An org's rules as one file, and their history.

use super::{
    access::{OrgReader, OrgWriter},
    extract::{Body, Name},
    reply::{Result, off_runtime, ok},
};
use crate::state::{self, Error};
use toolgate_api::{Applied, RulesFile};
use toolgate_policy::Rulebook;

/// How many unmet expectations an error spells out.
const MAX_UNMET: usize = 20;

pub async fn export(caller: OrgReader) -> Result {
    off_runtime(move || ok(caller.org.records.rules())).await
}

pub async fn diff(caller: OrgReader, Body(file): Body<RulesFile>) -> Result {
    off_runtime(move || {
        check(&file)?;
        let mut records = caller.snapshot.records.clone();
        records.orgs.edit(&caller.name)?.set_rules(file)?;
        let changes = state::differences(&caller.snapshot.records, &records)?;
        ok(Applied { revision: caller.snapshot.revision, changes })
    })
    .await
}

pub async fn apply(caller: OrgWriter, Body(file): Body<RulesFile>) -> Result {
    let ((), applied) =
        caller.change("rules.apply", move |org| check(&file).and_then(|()| org.set_rules(file))).await?;
    off_runtime(move || ok(applied)).await
}

/// The file must compile and give the verdicts that it expects.
fn check(file: &RulesFile) -> Result<()> {
    let unmet = Rulebook::compile(file)?.unmet(&file.expect);
    if unmet.is_empty() {
        return Ok(());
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
