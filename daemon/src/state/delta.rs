//! What an edit did to the records: the writes that store it, how it is shown, and who may do it.

use super::records::{
    ADMIN_TOKEN, AGENT_WAS_ADDED_KEY, AdminTokenRecord, GUARD_KEY, ORG, OrgRecords, Records, Registered, TokenRecord,
};
use super::{Error, store::Batch, table::Table};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use toolgate_api::{Admin, Agent, Difference, HostAction, HostRule, Permission, Policy, Row};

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
        let (old, new) = (before.unwrap_or(&empty), after.unwrap_or(&empty));
        self.compare_in(name, &old.agents, &new.agents)?;
        self.compare_in(name, &old.tokens, &new.tokens)?;
        self.compare_in(name, &old.policies, &new.policies)?;
        self.compare_in(name, &old.hosts, &new.hosts)?;
        self.compare_in(name, &old.servers, &new.servers)?;
        self.compare_in(name, &old.peers, &new.peers)
    }

    fn compare_in<T: Entry>(&mut self, org: &str, old: &Table<T>, new: &Table<T>) -> serde_json::Result<()> {
        self.compare(&format!("{}/{org}", new.kind.key), old, new)
    }

    fn compare<T: Entry>(&mut self, prefix: &str, old: &Table<T>, new: &Table<T>) -> serde_json::Result<()> {
        let kind = new.kind;
        for (name, before, after) in old.touched(new).into_iter().filter(|(_, before, after)| before != after) {
            self.write(format!("{prefix}/{name}"), after)?;
            self.show(kind.key, name, before.map(T::shown), after.map(T::shown));
            if let Some((was, is)) = T::credential_change(before, after) {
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

/// Words that stand for a credential before and after a change.
type CredentialChange = (Option<&'static str>, Option<&'static str>);

trait Entry: Serialize + PartialEq {
    /// What the audit trail and the history hold of it.
    fn shown(&self) -> Value;

    fn credential_change(_before: Option<&Self>, _after: Option<&Self>) -> Option<CredentialChange> {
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
        json!({ "agent": self.agent, "expires_at": self.expires_at, "lease": self.lease })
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

impl Entry for Row<Policy> {
    fn shown(&self) -> Value {
        json!(self.value)
    }
}

impl Entry for Row<HostRule> {
    fn shown(&self) -> Value {
        json!(self.value)
    }

    fn reaches_past_org(before: Option<&Self>, after: Option<&Self>) -> Option<&'static str> {
        before.iter().chain(&after).any(|row| row.value.action == HostAction::Tunnel).then_some("tunnel rule")
    }
}

impl Entry for Row<Registered> {
    fn shown(&self) -> Value {
        json!(self.value.endpoint)
    }

    fn credential_change(before: Option<&Self>, after: Option<&Self>) -> Option<CredentialChange> {
        let [was, is] = [before, after].map(|row| row.and_then(|row| row.value.credential.as_ref()));
        (was != is).then(|| (was.and(Some("set")), is.and(Some(if was.is_some() { "replaced" } else { "set" }))))
    }
}

/// For the audit trail, which holds no query string: people put keys there.
pub(super) fn without_queries(mut changes: Vec<Difference>) -> Vec<Difference> {
    for shown in changes.iter_mut().flat_map(|change| [&mut change.before, &mut change.after]).flatten() {
        if let Some(Value::String(url)) = shown.get_mut("url")
            && let Some((base, _)) = url.split_once('?')
        {
            *url = format!("{base}?...");
        }
    }
    changes
}
