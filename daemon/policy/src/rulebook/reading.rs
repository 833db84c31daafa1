//! A call, taken apart for the rules.

use super::Rulebook;
use super::names::{Name, fold};
use serde_json::Value;
use std::collections::HashMap;
use toolgate_api::{Callee, HTTP_METHODS, HTTP_REQUEST, Hints, LocalKind, ToolMapping};
use toolgate_parts::{MAX_PARTS, Part, Path, Reason, Tool, Unknown, What};

/// What rules may want of a call beyond its names. Nothing is asked for that no rule needs.
pub trait Details {
    /// Free-form input is a string.
    fn arguments(&self) -> &Value;

    /// Whether a number in them was written with more digits than their tree keeps.
    fn has_rounded_number(&self) -> bool {
        false
    }

    /// The annotations of a tool that a script calls.
    fn hints_of(&self, _: &Callee) -> Hints {
        Hints::default()
    }
}

impl Details for Value {
    fn arguments(&self) -> &Value {
        self
    }
}

/// The tools that an admin mapped, by folded name.
#[derive(Default)]
pub struct Mappings(HashMap<String, Vec<ToolMapping>>);

impl Mappings {
    pub fn new<'a>(all: impl IntoIterator<Item = &'a ToolMapping>) -> Self {
        let mut mappings = Self::default();
        all.into_iter().for_each(|mapping| mappings.0.entry(fold(&mapping.name)).or_default().push(mapping.clone()));
        mappings
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.values().flatten().map(|mapping| mapping.name.as_str())
    }

    fn of(&self, name: &Name) -> Option<&ToolMapping> {
        let alike = self.0.get(&fold(&name.text))?;
        alike.iter().find(|mapping| mapping.name == name.text).or(alike.first().filter(|_| name.lossy))
    }
}

pub enum Values<'a> {
    /// A question about names alone.
    NotGiven,
    /// A vendor runs the tool, or the trail did not keep them.
    Unseen,
    Given(&'a dyn Details),
    /// Those of a call in a script.
    Written(Value),
}

impl Values<'_> {
    pub fn get(&self) -> Option<&Value> {
        match self {
            Self::Given(details) => Some(details.arguments()),
            Self::Written(value) => Some(value),
            Self::NotGiven | Self::Unseen => None,
        }
    }
}

pub struct Call<'a> {
    pub names: Vec<Name>,
    pub hints: Hints,
    pub values: Values<'a>,
    pub kind: Option<LocalKind>,
    /// Whether its `local:` names are as good as its own for an allow.
    pub earns_allow: bool,
    pub parts: Vec<Part>,
    /// For a call in a script: what it calls, and how that was written.
    pub scripted: Option<(Callee, String)>,
}

pub struct Reading<'a> {
    pub call: Call<'a>,
    /// `None` unless the call is a script.
    pub script: Option<Script<'a>>,
    pub last_cd: Option<Path>,
}

#[derive(Default)]
pub struct Script<'a> {
    pub calls: Vec<Call<'a>>,
    /// The first thing in it that could be a call of any tool.
    pub unknown: Option<(String, Reason)>,
}

impl Rulebook {
    /// How a call with these names is read, and whether that may earn it an allow.
    pub(super) fn tool_of(&self, callee: &Callee, names: &[Name]) -> Option<(Tool<'_>, bool)> {
        let mapped = |name: &Name| {
            let ToolMapping { name: written, kind, field } = self.tools.of(name)?;
            Some((Tool::mapped(*kind, field), name.earns_allow && *written == name.text))
        };
        let mapped = (!self.tools.0.is_empty()).then(|| names.iter().rev().find_map(mapped)).flatten();
        mapped.or_else(|| Some((builtin(callee)?, true)))
    }

    /// Whether some mapping, an admin's or a built-in one, gives this call a `local:` name.
    pub fn is_mapped(&self, callee: &Callee) -> bool {
        self.tool_of(callee, &self.names_of(callee)).is_some()
    }

    pub(super) fn read<'a>(&self, callee: &Callee, hints: Hints, values: Values<'a>) -> Reading<'a> {
        let details = if let Values::Given(details) = values { Some(details) } else { None };
        let (mut call, is_script, last_cd) = self.read_one(callee, hints, values);
        let mut script = is_script.then(Script::default);
        let Some(Script { calls, unknown }) = &mut script else { return Reading { call, script, last_cd } };
        let mut parts = 0;
        for Part { text, what } in std::mem::take(&mut call.parts) {
            match what {
                What::Call(_) if parts > MAX_PARTS => drop(unknown.get_or_insert((text, Reason::TooLarge))),
                What::Call(toolgate_parts::Call { name, arguments }) => {
                    let callee = model_call(name, None, &arguments);
                    let hints = details.map(|details| details.hints_of(&callee)).unwrap_or_default();
                    match self.read_one(&callee, hints, Values::Written(arguments)) {
                        (_, true, _) => drop(unknown.get_or_insert((text, Reason::TooDeep))),
                        (inner, ..) => {
                            parts += inner.parts.len();
                            calls.push(Call { scripted: Some((callee, text)), ..inner });
                        }
                    }
                }
                What::Unknown(Unknown { kind: None, reason }) => drop(unknown.get_or_insert((text, reason))),
                what => call.parts.push(Part { text, what }),
            }
        }
        Reading { call, script, last_cd }
    }

    /// The call, whether it is a script, and where it leaves the shell.
    pub(super) fn read_one<'a>(
        &self,
        callee: &Callee,
        hints: Hints,
        values: Values<'a>,
    ) -> (Call<'a>, bool, Option<Path>) {
        let names = self.names_of(callee);
        let values = match (callee, &values) {
            (Callee::Hosted { .. } | Callee::HostedMcp { .. }, Values::Given(_)) => Values::Unseen,
            // A gRPC send.
            (Callee::A2a { .. }, Values::Given(details)) if details.arguments().is_null() => Values::Unseen,
            _ => values,
        };
        let found = self.tool_of(callee, &names);
        let earns_allow = found.is_some_and(|(_, earns_allow)| earns_allow);
        let mut call = Call { names, hints, values, kind: None, earns_allow, parts: Vec::new(), scripted: None };
        let Some((tool, _)) = found else { return (call, false, None) };
        let unseen =
            |kind| Part { text: String::new(), what: What::Unknown(Unknown { kind, reason: Reason::Argument }) };
        let (kind, list, last_cd) = match (call.values.get().map(|arguments| tool.parts(arguments)), &call.values) {
            (Some(parts), _) => (parts.kind, parts.list, parts.last_cd),
            (None, Values::Unseen) => (tool.kind(), vec![unseen(tool.kind())], None),
            (None, _) => (tool.kind(), Vec::new(), None),
        };
        (call.kind, call.parts) = (kind, list);
        (call, kind.is_none(), last_cd)
    }
}

/// Only a model's call can be to the agent's own tool.
pub fn builtin(callee: &Callee) -> Option<Tool<'static>> {
    let Callee::Model { name, namespace, .. } = callee else { return None };
    Tool::builtin(name).filter(|_| !namespace.as_ref().is_some_and(|namespace| namespace.starts_with("mcp__")))
}

/// A call in a model's answer. Where its name may spell `http_request`, rules know it by its method.
pub fn model_call(name: String, namespace: Option<String>, arguments: &Value) -> Callee {
    let written = arguments.get("method").and_then(Value::as_str).filter(|_| name.ends_with(HTTP_REQUEST));
    let method = HTTP_METHODS.into_iter().find(|known| written.is_some_and(|text| text.eq_ignore_ascii_case(known)));
    Callee::Model { name, namespace, method: method.map(Into::into) }
}
