//! This host's part in a fleet: it takes orders, reports, and sends its records. No request waits for any of it.

mod orders;
mod records;

use crate::config::{Fleet, LiveConfig};
use crate::{audit::Audit, gate::Gate, state::OrderRecord, state::State};
use anyhow::{Context, Result};
use futures_util::StreamExt;
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};
use toolgate_api::{Approval, FleetHost, HostReport, Membership, RefusedBundle};
use toolgate_fleet::{Bus, Login, MAX_PART};

const RETRY: Duration = Duration::from_secs(1);
/// How often a host looks whether it has news.
const GLANCE: Duration = Duration::from_millis(250);
/// How often it reports, and reads the stored orders, without a reason to.
const HEARTBEAT: Duration = Duration::from_secs(30);
/// In one report.
const MAX_LISTED: usize = 200;

pub struct Member {
    state: Arc<State>,
    gate: Arc<Gate>,
    audit: Audit,
    config: LiveConfig,
    bus: Mutex<Option<Arc<Bus>>>,
    problem: Mutex<Option<String>>,
    /// By org, with the digest of the order, which is not tried again.
    refused: Mutex<BTreeMap<String, (String, RefusedBundle)>>,
}

impl Member {
    pub fn new(state: Arc<State>, gate: Arc<Gate>, audit: Audit, config: LiveConfig) -> Self {
        state.set_in_fleet(config.get().fleet.url.is_some());
        let (bus, refused) = Default::default();
        Self { state, gate, audit, config, bus, problem: Mutex::new(Some("it is connecting".into())), refused }
    }

    pub fn membership(&self) -> Option<Membership> {
        let Fleet { url, name, group, credentials_file, ca_file, .. } = self.config.get().fleet.clone();
        let [credentials_file, ca_file] =
            [credentials_file, ca_file].map(|it| Some(std::path::absolute(it?).ok()?.display().to_string()));
        Some(Membership { url: url?, name, group, credentials_file, ca_file, problem: self.problem.lock().clone() })
    }

    pub async fn hosts(&self) -> Result<Vec<FleetHost>> {
        if self.config.get().fleet.url.is_none() {
            return Ok(Vec::new());
        }
        let bus = self.bus.lock().clone().context("this host cannot reach its fleet's NATS server")?;
        bus.hosts().await.context("cannot list the fleet's hosts. May this host's NATS user read them?")
    }

    /// A reload starts afresh, with its keys and credentials.
    pub async fn run(self: Arc<Self>) {
        let mut reloads = self.config.reloads();
        loop {
            let fleet = self.config.get().fleet.clone();
            tokio::select! {
                () = self.take_part(&fleet) => {}
                Ok(()) = reloads.changed() => {}
            }
            self.bus.lock().take();
            self.refused.lock().clear();
        }
    }

    async fn take_part(&self, fleet: &Fleet) {
        let Some(url) = &fleet.url else { return std::future::pending().await };
        let (credentials_file, ca_file) = (fleet.credentials_file.as_deref(), fleet.ca_file.as_deref());
        let bus = loop {
            match Bus::connect(Login { url, credentials_file, ca_file, node: Some(&fleet.name) }).await {
                Ok(bus) => break Arc::new(bus),
                Err(cause) => self.note_problem(Some(cause)),
            }
            sleep(RETRY).await;
        };
        *self.bus.lock() = Some(bus.clone());
        loop {
            let ended = tokio::try_join!(
                self.listen(&bus, fleet),
                self.keep_up(&bus, fleet),
                records::send(&self.audit, &bus, fleet)
            );
            self.note_problem(ended.err());
            // On first use, or after a wipe. A host that may not make them waits for an admin's command to.
            if !bus.is_connected() || bus.make_streams().await.is_err() {
                sleep(RETRY).await;
            }
            sleep(GLANCE).await;
        }
    }

    async fn listen(&self, bus: &Bus, fleet: &Fleet) -> Result<()> {
        // Side by side, so that a freeze does not wait for a large bundle.
        const AT_A_TIME: usize = 4;
        let orders = bus.new_orders(&fleet.group, &fleet.name).await?;
        let mut taken = std::pin::pin!(orders.map(|order| self.take(bus, fleet, order)).buffer_unordered(AT_A_TIME));
        loop {
            taken.next().await.context("NATS ended the subscription")??;
        }
    }

    /// Reads what it may have missed, and reports when there is news.
    async fn keep_up(&self, bus: &Bus, fleet: &Fleet) -> Result<()> {
        let (mut due, mut connections, mut reported) = (Instant::now(), 0, None);
        loop {
            anyhow::ensure!(bus.is_connected(), "the connection to NATS is lost");
            if Instant::now() >= due || connections != bus.connections() {
                (due, connections, reported) = (Instant::now() + HEARTBEAT, bus.connections(), None);
                for order in bus.stored_orders(&fleet.group).await? {
                    self.take(bus, fleet, order).await?;
                }
            }
            let news = Some((self.state.snapshot().revision, self.gate.approvals.news(), self.refused.lock().clone()));
            if news != reported {
                bus.report(&fleet.name, &self.report(fleet)).await?;
                self.note_problem(None);
                reported = news;
            }
            sleep(GLANCE).await;
        }
    }

    fn report(&self, fleet: &Fleet) -> HostReport {
        let rules = self.state.snapshot();
        let all = || rules.records.orgs.iter();
        let orgs: BTreeMap<_, _> = all()
            .filter_map(|(name, org)| Some((name.to_owned(), org.orders.get(OrderRecord::RULES)?.serial)))
            .collect();
        let frozen = all().flat_map(|(_, org)| org.agents.values()).filter(|agent| agent.frozen);
        let mut room = MAX_PART / 2;
        let shared = |call: Arc<Approval>| {
            let size = fleet.share_arguments.then(|| serde_json::to_vec(&*call).map_or(usize::MAX, |it| it.len()));
            size.and_then(|size| room.checked_sub(size))
                .map(|left| room = left)
                .map_or_else(|| call.without_arguments(), |()| Approval::clone(&call))
        };
        HostReport {
            group: fleet.group.clone(),
            serial: orgs.values().copied().max(),
            orgs,
            version: env!("CARGO_PKG_VERSION").into(),
            refused: self.refused.lock().values().next().map(|(_, refused)| refused.clone()),
            frozen: frozen.take(MAX_LISTED).map(|agent| format!("{}/{}", agent.org, agent.id)).collect(),
            waiting: self.gate.approvals.all().into_iter().take(MAX_LISTED).map(shared).collect(),
        }
    }

    fn note_problem(&self, problem: Option<anyhow::Error>) {
        let (problem, mut known) = (problem.map(|cause| format!("{cause:#}")), self.problem.lock());
        match &problem {
            _ if problem == *known => {}
            Some(cause) => {
                log::warn!("cut off from the fleet, so the rules stay as they are: {}", cause.escape_debug())
            }
            None => log::info!("in touch with the fleet"),
        }
        self.gate.metrics.fleet_connected.set(problem.is_none().into());
        *known = problem;
    }
}
