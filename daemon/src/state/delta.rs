//! What an edit did to the records: the writes that store it, how it is shown, and who may do it.

use super::{
    Error,
    kinds::{OrgRecords, is_rule},
    records::{ADMIN_TOKEN, AGENT_WAS_ADDED_KEY, AdminTokenRecord, GUARD_KEY, ORG, OrderRecord, Records, TokenRecord},
    store::Batch,
    table::Table,
};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use toolgate_api::{Admin, Agent, Difference, Mode, Permission};
use toolgate_policy::keys::{Scanner, redact_path};

#[derive(Default)]
pub(super) struct Delta {
    pub batch: Batch,
    /// Free of secrets and hashes.
    pub changes: Vec<Difference>,
    /// The org that was changed. One change never spans two.
    pub org: Option<String>,
    /// What makes the change reach past that org, if anything.
    global: Option<String>,
}

impl Delta {
    pub fn between(old: &Records, new: &Records) -> serde_json::Result<Self> {
        let mut delta = Self::default();
        for (name, before, after) in old.orgs.touched(&new.orgs) {
            delta.compare_org(name, before, after)?;
        }
        delta.compare(ADMIN_TOKEN.key, &old.admin_tokens, &new.admin_tokens)?;
        if old.guard != new.guard {
            delta.batch.put(GUARD_KEY.into(), &new.guard)?;
            delta.show("guard", "tool_guard", Some(json!(old.guard)), Some(json!(new.guard)));
            delta.global = Some("the guard".into());
        }
        if old.agent_was_added != new.agent_was_added {
            delta.batch.put(AGENT_WAS_ADDED_KEY.into(), &new.agent_was_added)?;
        }
        Ok(delta)
    }

    /// Judges the effect and not the route, so a file or a rollback can do no more than the single edits could.
    pub fn authorize(&self, admin: &Admin) -> Result<(), Error> {
        let refuse = |need: String| Err(Error::Forbidden(format!("{need}. Nothing was changed")));
        match (&admin.scope, &self.global, &self.org) {
            _ if admin.permission != Permission::Write => refuse("a change needs config:write".into()),
            (Some(_), Some(what), _) => refuse(format!("changing {what} needs config:write with global scope")),
            (Some(scope), _, Some(org)) if scope != org => refuse(format!("your scope is the org {scope:?}")),
            _ => Ok(()),
        }
    }

    /// For a host in a fleet. Only a new bundle may change what a bundle has set.
    pub fn leave_managed_rules(&self, old: &Records) -> Result<(), Error> {
        let is_bundle = |it: &Difference| it.kind == "order" && it.name == OrderRecord::RULES && it.after.is_some();
        let bundle = |org: &OrgRecords| org.orders.get(OrderRecord::RULES).map(|order| order.holds);
        let is_managed = self.org.as_ref().and_then(|org| bundle(old.orgs.get(org)?)).is_some();
        let managed = self.changes.iter().find(|it| match it.kind.as_str() {
            "guard" => old.orgs.values().any(|org| bundle(org) == Some(true)),
            "mode" => is_managed && it.after == Some(json!(Mode::Monitor)),
            kind => is_managed && (kind == ORG.key || is_rule(kind)),
        });
        let what = match managed.filter(|_| !self.changes.iter().any(is_bundle)) {
            Some(change) if change.kind == "guard" => "the guard".into(),
            Some(_) => format!("the org {:?}", self.org.as_deref().unwrap_or_default()),
            None => return Ok(()),
        };
        let fix = "Change the rules file and run `toolgatectl fleet publish`. A freeze still works here";
        Err(Error::Forbidden(format!("{what} is managed by the fleet, so nothing was changed. {fix}")))
    }

    fn compare_org(
        &mut self,
        name: &str,
        before: Option<&OrgRecords>,
        after: Option<&OrgRecords>,
    ) -> serde_json::Result<()> {
        self.org = Some(name.into());
        let (was, is) = (before.map(|org| &org.settings), after.map(|org| &org.settings));
        if was != is {
            self.write(format!("{}/{name}", ORG.key), is)?;
            if let (Some(was), Some(is)) = (was, is) {
                self.show("mode", name, Some(json!(was.mode)), Some(json!(is.mode)));
            } else {
                self.show(ORG.key, name, was.map(|org| json!(org)), is.map(|org| json!(org)));
                self.global = Some(format!("org {name:?}"));
            }
        }

        let empty = OrgRecords::new(Timestamp::UNIX_EPOCH);
        before.unwrap_or(&empty).compare(after.unwrap_or(&empty), name, self)
    }

    pub fn compare_in<T: Entry>(&mut self, org: &str, old: &Table<T>, new: &Table<T>) -> serde_json::Result<()> {
        self.compare(&format!("{}/{org}", new.kind.key), old, new)
    }

    fn compare<T: Entry>(&mut self, prefix: &str, old: &Table<T>, new: &Table<T>) -> serde_json::Result<()> {
        let kind = new.kind;
        for (name, before, after) in old.touched(new).into_iter().filter(|(_, before, after)| before != after) {
            self.write(format!("{prefix}/{name}"), after)?;
            self.show(kind.key, name, before.map(T::shown), after.map(T::shown));
            let [was, is] = [before, after].map(|entry| entry.and_then(T::hidden));
            if was != is {
                let (was, is) = (was.and(Some("set")), is.and(Some(if was.is_some() { "replaced" } else { "set" })));
                self.show("credential", &format!("{}:{name}", kind.key), was.map(Value::from), is.map(Value::from));
            }
            if let Some(what) = T::reaches_past_org(before, after) {
                self.global = Some(format!("{what} {name:?}"));
            }
        }
        Ok(())
    }

    fn write(&mut self, key: String, value: Option<&impl Serialize>) -> serde_json::Result<()> {
        match value {
            Some(value) => drop(self.batch.put(key, value)?),
            None => self.batch.remove(key),
        }
        Ok(())
    }

    fn show(&mut self, kind: &str, name: &str, before: Option<Value>, after: Option<Value>) {
        if before != after {
            self.changes.push(Difference { kind: kind.into(), name: name.into(), before, after });
        }
    }
}

pub(super) trait Entry: Serialize + PartialEq {
    /// What the audit trail and the history hold of it.
    fn shown(&self) -> Value;

    /// Its credential, and the header that takes it. Only that it was set, replaced or removed is shown.
    fn hidden(&self) -> Option<[&str; 2]> {
        None
    }

    /// What to call the entry, if this change to it needs global scope.
    fn reaches_past_org(_before: Option<&Self>, _after: Option<&Self>) -> Option<&'static str> {
        None
    }
}

impl Entry for Agent {
    fn shown(&self) -> Value {
        json!({ "id": self.id, "uid": self.uid, "frozen": self.frozen })
    }

    fn reaches_past_org(before: Option<&Self>, after: Option<&Self>) -> Option<&'static str> {
        let uid = |agent: Option<&Self>| agent.and_then(|agent| agent.uid);
        (uid(before) != uid(after)).then_some("the uid of agent")
    }
}

impl Entry for TokenRecord {
    fn shown(&self) -> Value {
        let Self { agent, expires_at, lease, workspace, home, .. } = self;
        json!({ "agent": agent, "expires_at": expires_at, "lease": lease, "workspace": workspace, "home": home })
    }
}

impl Entry for OrderRecord {
    fn shown(&self) -> Value {
        json!({ "serial": self.serial })
    }
}

impl Entry for AdminTokenRecord {
    fn shown(&self) -> Value {
        json!({ "permission": self.permission, "scope": self.scope })
    }

    fn reaches_past_org(_: Option<&Self>, _: Option<&Self>) -> Option<&'static str> {
        Some("admin token")
    }
}

/// For the audit trail. People put keys in a URL's query, and in its path.
pub(super) fn without_keys(mut changes: Vec<Difference>, scanner: &Scanner) -> Vec<Difference> {
    for shown in changes.iter_mut().flat_map(|change| [&mut change.before, &mut change.after]).flatten() {
        if let Some(Value::String(text)) = shown.get_mut("url") {
            let (base, query) = text.split_once('?').map_or((text.as_str(), ""), |(base, _)| (base, "?..."));
            let (origin, path) = base.split_at(base.match_indices('/').nth(2).map_or(base.len(), |(at, _)| at));
            *text = format!("{origin}{}{query}", redact_path(origin, path, scanner));
        }
    }
    changes
}
