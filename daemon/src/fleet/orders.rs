//! Checks an order, and makes it hold by the ways that a local admin's change takes.

use super::Member;
use crate::config::Fleet;
use crate::limits;
use crate::state::{Error, OrderRecord, OrgRecords, Records};
use anyhow::{Result, anyhow, bail, ensure};
use std::sync::Arc;
use toolgate_api::{Admin, Permission, RefusedBundle};
use toolgate_fleet::{Bundle, Bus, Delivery, Order, Signed, serial_now, sha256};
use toolgate_policy::{check_name, inherit_surfaces};

/// In milliseconds. A serial from further ahead would lock every later order out.
const MAX_CLOCK_ERROR: u64 = 24 * 3600 * 1000;
/// Whoever can write to NATS chooses the orgs of refused bundles.
const MAX_REFUSED: usize = 64;

/// The order may be sound, so it is tried again.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
struct Later(anyhow::Error);

impl Member {
    /// An error is no refusal: NATS or the disk has failed.
    pub(super) async fn take(&self, bus: &Bus, fleet: &Fleet, delivery: Delivery) -> Result<()> {
        let (org, digest) = (delivery.org_of_rules(), sha256(&delivery.payload));
        if org.as_ref().is_some_and(|org| self.refused.lock().get(org).is_some_and(|(known, _)| *known == digest)) {
            return Ok(());
        }
        let refusal = match self.obey(bus, fleet, &delivery, &digest).await {
            Err(cause) if cause.is::<Later>() || matches!(cause.downcast_ref(), Some(Error::Unavailable(_))) => {
                return Err(cause);
            }
            outcome => outcome.err().map(|cause| format!("{:.2000}", format!("{cause:#}"))),
        };
        if let Some(reason) = &refusal {
            self.gate.metrics.refused_orders.inc();
            log::warn!("refused an order on {}: {}", delivery.subject.escape_debug(), reason.escape_debug());
        }
        if let Some(org) = org {
            let (mut refused, serial) =
                (self.refused.lock(), Signed::read(&delivery.payload).ok().and_then(|it| it.serial()));
            refused.remove(&org);
            let refusal = refusal.clone().filter(|_| refused.len() < MAX_REFUSED);
            refused.extend(refusal.map(|reason| (org.clone(), (digest, RefusedBundle { org, serial, reason }))));
        }
        // Its sender learns of that by the silence.
        drop(bus.reply(&delivery, refusal).await);
        Ok(())
    }

    async fn obey(&self, bus: &Bus, fleet: &Fleet, delivery: &Delivery, digest: &str) -> Result<()> {
        let rules = self.state.snapshot();
        // Before the signature, so that a key can be retired while its last order stands.
        if rules.records.orgs.values().flat_map(|org| org.orders.values()).any(|it| it.sha256 == digest) {
            return Ok(());
        }
        let (order, key) = Signed::read(&delivery.payload)?.verify(&fleet.trusted_keys)?;
        let admin = Admin { actor: key.actor(), permission: Permission::Write, scope: None };
        let record = |serial, holds| {
            ensure!(
                serial < serial_now() + MAX_CLOCK_ERROR,
                "its serial lies over a day ahead; check the signer's clock and this host's"
            );
            Ok(OrderRecord { serial, sha256: digest.into(), group: fleet.group.clone(), holds })
        };
        match order {
            Order::Rules { group, .. } if group != fleet.group => bail!("it is for the group {group:?}"),
            Order::Rules { group, org, serial, sha256, parts } => {
                let record = record(serial, false)?;
                rules.records.orgs.get(&org).map_or(Ok(()), |org| check_is_newer(org, &record))?;
                let content = bus.content(&group, &org, serial, parts).await.map_err(|cause| anyhow!(Later(cause)))?;
                let bundle = limits::scan(content.len(), || Bundle::read(&content, &sha256))?;
                self.state.change(admin, "fleet.apply", move |records| apply(records, &org, bundle, record)).await?;
            }
            // It is read again, and so also reaches an agent that is added later.
            Order::Freeze { org, agent, .. } if rules.agent(&org, &agent).is_none() => {}
            Order::Freeze { org, agent, serial, frozen } => {
                let record = record(serial, frozen)?;
                let is_known = rules
                    .org(&org)
                    .and_then(|it| it.records.orders.get(&format!("freeze.{agent}")))
                    .is_some_and(|it| it.serial >= serial);
                self.gate.end_standing_approvals(&org, |it| frozen && !is_known && it.agent == agent);
                let edit = move |records: &mut Records| freeze(records.orgs.edit(&org)?, &agent, record.clone());
                match frozen {
                    true => self.state.stop(admin, "agent.freeze", edit).await?,
                    false => drop(self.state.change(admin, "agent.thaw", edit).await?),
                }
            }
            Order::Approve { node, .. } | Order::Reject { node, .. } if node != fleet.name => {
                bail!("it is for the host {node:?}")
            }
            Order::Approve { org, id, how, .. } => drop(self.gate.approve(&org, &id, &admin.actor, how).await?),
            Order::Reject { org, id, how, .. } => drop(self.gate.approvals.reject(&org, &id, &admin.actor, how)?),
        }
        Ok(())
    }
}

/// Serials of different groups do not compare: an admin has moved the host.
fn check_is_newer(org: &OrgRecords, new: &OrderRecord) -> Result<(), Error> {
    let known = org.orders.get(OrderRecord::RULES).filter(|it| it.group == new.group && it.sha256 != new.sha256);
    let newer = known.filter(|known| known.serial >= new.serial);
    newer.map_or(Ok(()), |known| {
        Err(Error::Conflict(format!("it is older than bundle {}, which is in force", known.serial)))
    })
}

fn apply(records: &mut Records, name: &str, Bundle { rules, guard }: Bundle, record: OrderRecord) -> Result<(), Error> {
    if records.orgs.get(name).is_none() {
        check_name("org", name)?;
        records.orgs.add(name, OrgRecords::new(jiff::Timestamp::now()))?;
    }
    let org = records.orgs.edit(name)?;
    check_is_newer(org, &record)?;
    // What a file leaves out is empty, or else hosts would differ by what each had before.
    let (tools, budgets) =
        (Some(rules.tools.clone().unwrap_or_default()), Some(rules.budgets.clone().unwrap_or_default()));
    let leaks = toolgate_api::LeakSection(Some(rules.leaks.0.unwrap_or_default()));
    org.apply(toolgate_api::RulesFile { tools, budgets, leaks, ..rules })?;
    org.orders.set(OrderRecord::RULES, OrderRecord { holds: guard.is_some(), ..record });
    if let Some(mut guard) = guard {
        inherit_surfaces(&mut guard, &records.guard);
        records.guard = Arc::new(guard);
    }
    Ok(())
}

/// A thaw undoes only the fleet's own freeze.
fn freeze(org: &mut OrgRecords, agent: &str, record: OrderRecord) -> Result<(), Error> {
    let name = format!("freeze.{agent}");
    let known = org.orders.get(&name).cloned();
    if known.as_ref().is_some_and(|known| known.serial >= record.serial) {
        return Ok(());
    }
    if record.holds || known.is_some_and(|known| known.holds) {
        org.agents.edit(agent)?.frozen = record.holds;
    }
    org.orders.set(&name, record);
    Ok(())
}
