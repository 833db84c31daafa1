//! A pinned server's tools as they were first listed. One that differs is hidden and refused until an admin accepts it.

use super::lasting::{self, Lasting, Stored};
use super::{Destination, Gate, naming};
use crate::identity::Caller;
use crate::state::{self, Error, OrgSnapshot, Snapshot};
use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};
use std::{path::PathBuf, sync::Arc};
use toolgate_api::{AcceptTools, ChangedServer, Difference, INSTRUCTIONS, PinState, PinnedTool};

/// For each server. A tool past it is hidden and refused, and cannot be accepted.
const MAX_TOOLS: usize = 2048;
/// Of the definitions that are kept to show a difference. Past it, only their digests are.
const MAX_BYTES: usize = 8 << 20;

#[derive(Clone, Serialize, Deserialize)]
struct Definition {
    sha256: String,
    /// In RFC 8785's form.
    json: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Tool {
    pinned: Option<Definition>,
    /// What the server listed last, if that is something else.
    listed: Option<Definition>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ServerPins {
    /// Whether a list has been seen to its end. Until then, each tool is pinned as it comes.
    is_whole: bool,
    tools: BTreeMap<String, Tool>,
}

impl Tool {
    fn state(&self) -> PinState {
        match (&self.pinned, &self.listed) {
            (None, _) => PinState::New,
            (_, Some(_)) => PinState::Changed,
            (_, None) => PinState::Pinned,
        }
    }

    fn difference(&self, name: String) -> Difference {
        let [before, after] = [&self.pinned, &self.listed].map(|it| it.as_ref().map(|it| json!({"sha256": it.sha256})));
        Difference { kind: "pin".into(), name, before, after }
    }

    fn shown(&self, name: &str) -> PinnedTool {
        let pretty = |it: &Option<Definition>| match it.as_ref().map(|it| serde_json::from_str::<Value>(&it.json)) {
            Some(Ok(value)) => format!("{value:#}\n"),
            Some(Err(_)) => "(too large to keep)\n".into(),
            None => String::new(),
        };
        let difference = self.listed.as_ref().map(|_| {
            let (old, new) = (pretty(&self.pinned), pretty(&self.listed));
            let lines =
                similar::TextDiff::configure().timeout(std::time::Duration::from_millis(50)).diff_lines(&old, &new);
            lines.iter_all_changes().map(|line| format!("{}{}", line.tag(), line.value())).collect()
        });
        let sha256 = self.listed.as_ref().or(self.pinned.as_ref()).map(|it| it.sha256.clone()).unwrap_or_default();
        PinnedTool { name: name.into(), state: self.state(), sha256, difference }
    }
}

impl ServerPins {
    /// Returns whether that is news.
    fn note(&mut self, name: &str, mut listed: Definition) -> bool {
        let is_listed = |it: &Option<Definition>| it.as_ref().is_some_and(|it| it.sha256 == listed.sha256);
        let is_full = self.tools.len() >= MAX_TOOLS;
        match self.tools.get_mut(name) {
            Some(tool) if is_listed(&tool.pinned) => return tool.listed.take().is_some(),
            Some(tool) if is_listed(&tool.listed) => return false,
            None if is_full => return false,
            _ => {}
        }
        let kept = self.tools.values().flat_map(|tool| tool.pinned.iter().chain(&tool.listed)).map(|it| it.json.len());
        if kept.sum::<usize>() + listed.json.len() > MAX_BYTES {
            listed.json = String::new();
        }
        let is_first = !self.tools.contains_key(name) && (!self.is_whole || name == INSTRUCTIONS);
        let tool = self.tools.entry(name.into()).or_default();
        *if is_first { &mut tool.pinned } else { &mut tool.listed } = Some(listed);
        true
    }
}

type Shared = Arc<Lasting<ServerPins>>;

/// By folder, which stands for one entry of an org's registry.
pub struct Pins {
    all: Mutex<HashMap<PathBuf, Shared>>,
    root: PathBuf,
}

impl Pins {
    /// Blocks.
    pub fn open(root: PathBuf, rules: &Snapshot) -> anyhow::Result<Self> {
        let pins = Self { all: Mutex::default(), root };
        pins.pinned(rules).try_for_each(|(.., folder)| pins.at(folder).load())?;
        lasting::remove_all_but(&pins.root, &pins.pinned(rules).map(|(.., folder)| folder).collect());
        Ok(pins)
    }

    fn folder(&self, name: &str, org: &OrgSnapshot, server: &str) -> Option<PathBuf> {
        let row = org.records.servers.get(server).filter(|row| row.value.endpoint.pinned)?;
        Some(lasting::folder_of(&self.root, &[name, server, &row.created_at.as_nanosecond().to_string()]))
    }

    fn at(&self, folder: PathBuf) -> Shared {
        self.all.lock().entry(folder).or_insert_with_key(|folder| Arc::new(Lasting::new(folder, "tools"))).clone()
    }

    fn of(&self, rules: &Snapshot, org: &str, server: &str) -> Option<Shared> {
        Some(self.at(self.folder(org, rules.org(org)?, server)?))
    }

    fn pinned<'a>(&'a self, rules: &'a Snapshot) -> impl Iterator<Item = (&'a str, &'a str, PathBuf)> {
        let servers =
            rules.records.orgs.iter().flat_map(|(org, it)| it.servers.iter().map(move |(name, _)| (org, name)));
        servers.filter_map(|(org, server)| Some((org, server, self.folder(org, rules.org(org)?, server)?)))
    }

    /// `None` where nothing stands against a call. `New` also for a tool that a whole list did not have.
    pub fn objection(
        &self,
        rules: &Snapshot,
        org: &str,
        server: &str,
        tool: &str,
        is_direct: bool,
    ) -> Option<PinState> {
        let pins = self.of(rules, org, server)?;
        let pins = pins.read();
        let unlisted = (is_direct && pins.is_whole).then_some(PinState::New);
        pins.tools.get(tool).map(Tool::state).or(unlisted).filter(|state| *state != PinState::Pinned)
    }

    pub fn all(&self) -> Vec<Shared> {
        self.all.lock().values().cloned().collect()
    }

    /// Blocks. Forgets the servers that are pinned no longer.
    pub fn sweep(&self, rules: impl FnOnce() -> Arc<Snapshot>) {
        let mut all = self.all.lock();
        if all.is_empty() {
            return;
        }
        let kept: std::collections::HashSet<_> = self.pinned(&rules()).map(|(.., folder)| folder).collect();
        let gone: Vec<_> = all.extract_if(|folder, _| !kept.contains(folder)).collect();
        drop(all);
        gone.iter().for_each(|(folder, _)| drop(std::fs::remove_dir_all(folder)));
    }
}

impl Gate {
    /// With the server's name. A wrapper's claim never reaches the pins of a server that has a URL.
    fn pins_at(&self, caller: &Caller, from: &Destination) -> Option<(String, Shared)> {
        let rules = self.rules();
        let org = rules.org(&caller.agent.org)?;
        let server = match from {
            Destination::Stdio { server } => org.server(server)?.endpoint.stdio.then_some(server.as_str())?,
            _ => self.with_facts(&rules, &caller.agent, from, |facts| naming::server_at(org, &facts, from.url()?))?,
        };
        Some((server.into(), self.pins.of(&rules, &caller.agent.org, server)?))
    }

    /// Returns whether a client may see this definition of the tool.
    pub fn note_listed(&self, caller: &Caller, from: &Destination, name: &str, definition: &str) -> bool {
        let Some((server, pins)) = self.pins_at(caller, from) else { return true };
        let Some(json) = canonical(definition).filter(|_| name.len() <= naming::MAX_NAME) else { return false };
        let listed = Definition { sha256: hex::encode(digest(&SHA256, json.as_bytes())), json };
        let (mut change, mut is_pinned) = (None, false);
        pins.edit_if(|pins| {
            let (is_news, tool) = (pins.note(name, listed), pins.tools.get(name));
            is_pinned = tool.is_some_and(|tool| tool.state() == PinState::Pinned);
            change = tool.filter(|_| is_news && !is_pinned).map(|tool| tool.difference(format!("{server}:{name}")));
            is_news
        });
        if let Some(change) = change {
            self.metrics.count_tool_change(&caller.agent.org, &server);
            self.state.record(&state::the_daemon().actor, "pin.changed", Some(caller.agent.org.clone()), vec![change]);
        }
        is_pinned
    }

    pub fn note_instructions(&self, caller: &Caller, from: &Destination, instructions: &str) -> bool {
        self.note_listed(caller, from, INSTRUCTIONS, &json!(instructions.lines().collect::<Vec<_>>()).to_string())
    }

    pub fn note_list_ended(&self, caller: &Caller, from: &Destination) {
        if let Some((_, pins)) = self.pins_at(caller, from) {
            pins.edit_if(|pins| !std::mem::replace(&mut pins.is_whole, true));
        }
    }

    pub fn is_pinned(&self, caller: &Caller, from: &Destination) -> bool {
        self.pins_at(caller, from).is_some()
    }

    fn find_pins(&self, org: &str, server: &str) -> Result<Shared, Error> {
        let rules = self.rules();
        rules.find_org(org)?.records.servers.find(server)?;
        let unpinned = || {
            Error::Conflict(format!("{server:?} is not pinned. Pin it with `toolgatectl server set {server} --pin`"))
        };
        self.pins.of(&rules, org, server).ok_or_else(unpinned)
    }

    pub fn pinned_tools(&self, org: &str, server: &str) -> Result<Vec<PinnedTool>, Error> {
        Ok(self.find_pins(org, server)?.read().tools.iter().map(|(name, tool)| tool.shown(name)).collect())
    }

    /// Blocks.
    pub fn accept_tools(&self, actor: &str, org: &str, server: &str, which: &AcceptTools) -> Result<(), Error> {
        let pins = self.find_pins(org, server)?;
        let chosen = |name: &&String| which.tool.as_ref().is_none_or(|tool| tool == *name);
        let waiting: Vec<_> = {
            let pins = pins.read();
            let tools = pins.tools.iter().filter(|(name, _)| chosen(name));
            tools
                .filter_map(|(name, it)| {
                    Some((name.clone(), it.listed.clone()?, it.difference(format!("{server}:{name}"))))
                })
                .collect()
        };
        if let (Some(tool), []) = (&which.tool, &waiting[..]) {
            return Err(Error::NotFound(format!("{server:?} has no changed or new tool {tool:?}")));
        }
        if which.sha256.as_ref().is_some_and(|seen| waiting.iter().any(|(_, listed, _)| listed.sha256 != *seen)) {
            return Err(Error::Conflict("the server has changed the tool again. Review it anew".into()));
        }
        if !waiting.is_empty() {
            self.state.record_now(
                actor,
                "pin.accept",
                Some(org.into()),
                waiting.iter().map(|it| it.2.clone()).collect(),
            )?;
        }
        let accepted = waiting.into_iter().map(|(name, listed, _)| (name, Tool { pinned: Some(listed), listed: None }));
        pins.edit().tools.extend(accepted);
        pins.save().map_err(Error::unavailable)
    }

    pub fn changed_servers(&self) -> Vec<ChangedServer> {
        let rules = self.rules();
        let changed = self.pins.pinned(&rules).map(|(org, server, folder)| {
            let tools = self.pins.at(folder).read().tools.values().filter(|tool| tool.listed.is_some()).count();
            ChangedServer { org: org.into(), server: server.into(), tools }
        });
        changed.filter(|server| server.tools > 0).collect()
    }
}

/// `None` for JSON that has two meanings.
fn canonical(json: &str) -> Option<String> {
    serde_json_canonicalizer::to_string(&toolgate_wire::json::parse_unique(json.as_bytes()).ok()?).ok()
}
