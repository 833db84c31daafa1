//! The labels of an agent's runs. A new one is on disk before its call goes on.

use super::lasting::Stored;
use super::{Gate, Permit};
use crate::error::{Failure, Fault};
use crate::identity::{AgentKey, Caller};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use toolgate_api::{Event, Label, standing_run};

/// For each run. Admins name labels, so only their rules can reach it.
const MAX_LABELS: usize = 1024;

#[derive(Default, Serialize, Deserialize)]
pub struct Labels {
    standing: Vec<Label>,
    live: BTreeMap<String, Vec<Label>>,
}

impl Labels {
    /// The standing run has those of the live ones too, so that dropping a token sheds none.
    pub fn of(&self, run: Option<&str>) -> Vec<Label> {
        let Some(run) = run else {
            let all = self.live.values().flatten().chain(&self.standing).map(|label| (&label.name, label));
            return all.collect::<BTreeMap<_, _>>().into_values().cloned().collect();
        };
        self.live.get(run).cloned().unwrap_or_default()
    }

    /// Returns whether it is new.
    fn add(&mut self, run: Option<&str>, name: &str, event: &Event) -> bool {
        let labels = match run {
            Some(run) => self.live.entry(run.into()).or_default(),
            None => &mut self.standing,
        };
        let is_new = labels.len() < MAX_LABELS && labels.iter().all(|label| label.name != name);
        labels.extend(is_new.then(|| Label::set_by(name, event, jiff::Timestamp::now())));
        is_new
    }

    pub fn forget_ended(&mut self, is_live: impl Fn(&str) -> bool) -> bool {
        self.live.extract_if(.., |run, _| !is_live(run)).count() > 0
    }
}

impl Permit {
    /// For calls that are about to pass.
    pub(super) async fn keep_marks(&self, calls: Vec<Event>) -> Result<(), Failure> {
        let (agent, run) = (self.gate.agent(&self.caller), self.caller.run.as_deref());
        let marks = calls.iter().flat_map(|event| event.marks.iter().map(move |name| (name, event)));
        if agent.labels.edit_if(|labels| marks.filter(|(name, event)| labels.add(run, name, event)).count() > 0) {
            self.gate.labelled.send_replace(());
        }
        if agent.labels.is_saved() {
            return Ok(());
        }
        let saved = tokio::task::spawn_blocking(move || agent.labels.save()).await.map_err(Into::into).flatten();
        saved.map_err(|cause| {
            Failure::new(Fault::Unavailable, format!("Toolgate cannot store the run's label: {cause}"))
        })
    }
}

impl Gate {
    pub(super) fn labels_of(&self, caller: &Caller) -> Vec<Label> {
        self.agent(caller).labels.read().of(caller.run.as_deref())
    }

    /// By run, for each that has some and has not ended.
    pub fn labels(&self, org: &str) -> BTreeMap<String, Vec<Label>> {
        let mut all = BTreeMap::new();
        for (key, agent) in self.agents.in_org(&self.rules(), org) {
            let labels = agent.labels.read();
            all.extend(labels.live.clone().into_iter().chain([(standing_run(key.id()), labels.of(None))]));
        }
        all.retain(|_, labels| !labels.is_empty());
        all
    }

    /// Blocks. A standing run loses only its own.
    pub fn clear_labels(&self, agent: AgentKey, run: Option<&str>) -> std::io::Result<()> {
        let labels = &self.agents.of(agent).labels;
        match run {
            Some(run) => drop(labels.edit().live.remove(run)),
            None => labels.edit().standing.clear(),
        }
        labels.save()
    }
}
