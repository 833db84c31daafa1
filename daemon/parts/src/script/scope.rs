//! What a script's names stand for.

use crate::{arguments::unknown, is_unknown};
use serde_json::Value;
use std::collections::{HashMap, HashSet};

/// What a first reading finds to change, so that the second does not rely on it.
#[derive(Clone, Default, PartialEq)]
pub struct Changes<'a> {
    /// Names that are assigned to, in any scope.
    pub names: HashSet<&'a str>,
    /// Some list or object is changed, and any name could stand for it.
    pub contents: bool,
}

#[derive(Default)]
pub struct Scope<'a> {
    pub changes: Changes<'a>,
    /// For each name its bindings, the innermost last.
    bindings: HashMap<&'a str, Vec<Value>>,
    declared: Vec<&'a str>,
    /// How many of those are the script's top level's.
    top: usize,
    top_names: HashSet<&'a str>,
}

impl<'a> Scope<'a> {
    pub fn knowing(changes: Changes<'a>) -> Self {
        Self { changes, ..Self::default() }
    }

    /// Returns what [`close`](Self::close) takes.
    pub fn open(&self) -> usize {
        self.declared.len()
    }

    pub fn close(&mut self, opened: usize) {
        for name in self.declared.drain(opened..) {
            self.bindings.get_mut(name).and_then(Vec::pop);
        }
    }

    /// Says that the names so far are all that the top level has.
    pub fn end_top(&mut self) {
        self.top = self.declared.len();
        self.top_names = self.declared.iter().copied().collect();
    }

    /// Whether an inner block has declared the name.
    pub fn is_hidden(&self, name: &str) -> bool {
        self.bindings.get(name).is_some_and(|bindings| bindings.len() > usize::from(self.top_names.contains(name)))
    }

    /// Takes the inner names away, until [`come_back`](Self::come_back).
    pub fn leave_to_top(&mut self) -> Vec<(&'a str, Value)> {
        let inner = self.declared.drain(self.top..).rev();
        inner.filter_map(|name| Some((name, self.bindings.get_mut(name)?.pop()?))).collect()
    }

    pub fn come_back(&mut self, inner: Vec<(&'a str, Value)>) {
        for (name, value) in inner.into_iter().rev() {
            self.declare(name);
            self.initialize(name, value);
        }
    }

    pub fn declare(&mut self, name: &'a str) {
        self.declared.push(name);
        self.bindings.entry(name).or_default().push(unknown());
    }

    /// Gives the innermost declaration of `name` its value.
    pub fn initialize(&mut self, name: &str, value: Value) {
        if let Some(binding) = self.bindings.get_mut(name).and_then(|bindings| bindings.last_mut()) {
            *binding = value;
        }
    }

    pub fn is_declared(&self, name: &str) -> bool {
        self.bindings.get(name).is_some_and(|bindings| !bindings.is_empty())
    }

    pub fn value(&self, name: &str) -> Option<&Value> {
        let value = self.binding(name).filter(|value| !is_unknown(value) && !is_empty(value))?;
        (!self.changes.contents || !(value.is_array() || value.is_object())).then_some(value)
    }

    /// Whether it starts as `[]`, `{}` or another new list. Its value is never relied on, so filling it changes nothing that is.
    pub fn is_collector(&self, name: &str) -> bool {
        self.binding(name).is_some_and(is_empty)
    }

    fn binding(&self, name: &str) -> Option<&Value> {
        self.bindings.get(name)?.last().filter(|_| !self.changes.names.contains(name))
    }
}

fn is_empty(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(|object| object.is_empty())
}
