//! Orgs and their mode.

use super::{
    access::{AnyAdmin, GlobalWriter, OrgReader, OrgWriter},
    extract::{Body, Name, Query},
    reply::{Result, created, no_content, ok},
};
use crate::state::{Error, OrgRecords};
use jiff::Timestamp;
use toolgate_api::{DEFAULT_ORG, ModeSetting, NewOrg, Org, RemoveOrg};
use toolgate_policy::check_name;

pub async fn list(caller: AnyAdmin) -> Result {
    let orgs = caller.snapshot.records.orgs.iter().filter(|(name, _)| caller.sees(name));
    ok(orgs.map(|(name, org)| view(name, org, caller.daemon.state.is_managed(org))).collect::<Vec<_>>())
}

pub async fn show(caller: OrgReader) -> Result {
    ok(view(&caller.name, &caller.org.records, caller.daemon.state.is_managed(&caller.org.records)))
}

pub async fn add(caller: GlobalWriter, Body(NewOrg { name }): Body<NewOrg>) -> Result {
    check_name("name", &name)?;
    let org = OrgRecords::new(Timestamp::now());
    created(
        caller
            .change("org.add", move |records| records.orgs.add(&name, org).map(|org| view(&name, &org, false)))
            .await?,
    )
}

pub async fn remove(caller: GlobalWriter, Name(name): Name, Query(how): Query<RemoveOrg>) -> Result {
    if name == DEFAULT_ORG {
        return Err(Error::Conflict(format!("the org {DEFAULT_ORG:?} cannot be removed")));
    }
    let removed = caller.change("org.remove", move |records| {
        let agents = records.orgs.remove(&name)?.agents.count();
        if agents > 0 && !how.force {
            return Err(Error::Conflict(format!(
                "the org {name:?} still has agents ({agents}). Remove them first, \
                 or remove them with it: --force, or ?force=true"
            )));
        }
        // Or they would come back to life with the next org of this name.
        records.admin_tokens.retain(|token| token.scope.as_ref() != Some(&name));
        Ok(())
    });
    removed.await?;
    no_content()
}

pub async fn mode(caller: OrgReader) -> Result {
    ok(ModeSetting { mode: caller.org.mode })
}

pub async fn set_mode(caller: OrgWriter, Body(ModeSetting { mode }): Body<ModeSetting>) -> Result {
    let set = caller.change("mode.set", move |org| {
        org.settings.mode = mode;
        Ok(ModeSetting { mode })
    });
    ok(set.await?.0)
}

fn view(name: &str, org: &OrgRecords, managed: bool) -> Org {
    Org {
        name: name.into(),
        mode: org.settings.mode,
        managed,
        agents: org.agents.count(),
        policies: org.policies.count(),
        created_at: org.settings.created_at,
    }
}
