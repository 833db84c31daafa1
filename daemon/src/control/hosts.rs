//! Host rules.

use super::{
    access::{OrgReader, OrgWriter},
    extract::{Body, Name},
    reply::{Result, created, no_content, off_runtime, ok},
};
use toolgate_api::HostRule;
use toolgate_policy::check_host_rule;

pub async fn list(caller: OrgReader) -> Result {
    off_runtime(move || ok(caller.org.records.hosts.values().collect::<Vec<_>>())).await
}

pub async fn show(caller: OrgReader, Name(name): Name) -> Result {
    ok(caller.org.records.hosts.find(&name)?)
}

pub async fn add(caller: OrgWriter, Body(rule): Body<HostRule>) -> Result {
    check_host_rule(&rule)?;
    created(caller.change("host.add", move |org| org.hosts.add_row(&rule.name.clone(), rule)).await?.0)
}

pub async fn remove(caller: OrgWriter, Name(name): Name) -> Result {
    caller.change("host.remove", move |org| org.hosts.remove(&name)).await?;
    no_content()
}
