//! How a value is stored: as JSON, under the lowest format that can hold it.
//!
//! The first release reads format 1, and skips the fields that it does not know, so it would take a conditional allow
//! for a plain one. A value with a newer field or of a newer kind is therefore format 2, which that release refuses.
//! Later releases refuse any field or kind that they do not know, so a new one needs no further format.

use anyhow::anyhow;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use std::{fmt::Display, sync::LazyLock};
use toolgate_api::LOCAL;

pub const NEWEST: u32 = 2;

/// All that the first release knows, by the start of the key. Never add to it. Leave a new field out of the JSON while
/// it is unused (`skip_serializing_if`), so that the other rows stay format 1.
pub static FORMAT_1: LazyLock<Value> = LazyLock::new(|| {
    let fields = |names: &str| names.split(' ').map(|name| (name, ())).collect::<Value>();
    let registered = json!({
        "endpoint": fields("name url trusted"), "credential": fields("header secret"), "created_at": (), "updated_at": ()
    });
    json!({
        "admin_token": fields("hash permission scope created_at"),
        "agent": fields("id org uid frozen created_at"),
        "agent_was_added": (),
        "guard": { "enabled": (), "rules": [fields("id name enabled pattern message surfaces")] },
        "history": {
            "revision": (), "time": (), "actor": (), "operation": (), "changes": [fields("kind name before after")]
        },
        "host": fields("name subject host action created_at updated_at"),
        "org": fields("mode created_at"),
        "peer": registered,
        "policy": fields("name subject tool action priority enabled limit class created_at updated_at"),
        "server": registered,
        "token": fields("agent hash created_at expires_at lease"),
    })
});

#[derive(Serialize, Deserialize)]
pub struct Versioned<T> {
    pub v: u32,
    pub value: T,
}

pub fn encode(key: &str, value: &impl Serialize) -> serde_json::Result<String> {
    let (kind, value) = (key.split('/').next().unwrap_or_default(), serde_json::to_value(value)?);
    let fits = FORMAT_1.get(kind).is_some_and(|known| fits_format_1(&value, known))
        && (kind != "history" || value["changes"].as_array().into_iter().flatten().all(change_fits_format_1));
    serde_json::to_string(&Versioned { v: if fits { 1 } else { NEWEST }, value })
}

fn change_fits_format_1(change: &Value) -> bool {
    let Some(row) = change["kind"].as_str().and_then(|kind| FORMAT_1.get(kind)) else { return false };
    // Of a server or a peer, the history holds only the endpoint.
    let known = row.get("endpoint").unwrap_or(row);
    ["before", "after"].iter().all(|side| fits_format_1(&change[side], known))
}

/// The first release would load a rule on a `local:` name, and match no call with it.
fn fits_format_1(value: &Value, known: &Value) -> bool {
    unknown_field(value, known).is_none() && !value["tool"].as_str().is_some_and(|tool| tool.starts_with(LOCAL))
}

/// A value as it is on disk.
pub struct Stored<'a>(pub &'a [u8]);

impl Stored<'_> {
    pub fn json(&self) -> anyhow::Result<&str> {
        match serde_json::from_slice::<Versioned<&RawValue>>(self.0)? {
            Versioned { v: ..=NEWEST, value } => Ok(value.get()),
            Versioned { v, .. } => Err(written_by_newer(format!("this version does not know format {v}"))),
        }
    }

    pub fn parse<T: Serialize + DeserializeOwned>(&self) -> anyhow::Result<T> {
        parse_exactly(&serde_json::from_str(self.json()?)?)
    }
}

/// Refuses a field that would be lost. `deny_unknown_fields` cannot: it does nothing under `flatten`, and `toolgatectl`
/// must be able to read a newer daemon's answers into the same types.
pub fn parse_exactly<T: Serialize + DeserializeOwned>(value: &Value) -> anyhow::Result<T> {
    let parsed = T::deserialize(value).map_err(written_by_newer)?;
    match unknown_field(value, &serde_json::to_value(&parsed)?) {
        Some(field) => Err(written_by_newer(format!("this version does not know the field {field:?}"))),
        None => Ok(parsed),
    }
}

/// The seal has ruled out damage.
pub fn written_by_newer(cause: impl Display) -> anyhow::Error {
    anyhow!(
        "{cause}. A newer Toolgate wrote it: install that version again, or restore a backup from before the upgrade"
    )
}

/// The path of a field that `value` has and `known` lacks. A list's first item stands in for those that it lacks.
fn unknown_field(value: &Value, known: &Value) -> Option<String> {
    match (value, known) {
        (Value::Object(fields), Value::Object(known)) => {
            fields.iter().find_map(|(name, field)| match known.get(name) {
                Some(known) => unknown_field(field, known).map(|inner| format!("{name}.{inner}")),
                None => Some(name.clone()),
            })
        }
        (Value::Array(items), Value::Array(known)) => {
            items.iter().enumerate().find_map(|(at, item)| unknown_field(item, known.get(at).or(known.first())?))
        }
        _ => None,
    }
}
