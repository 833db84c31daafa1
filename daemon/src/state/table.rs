//! A bounded map of named entries that is cheap to copy and to compare with its copy.

use super::Error;
use imbl::{OrdMap, ordmap::DiffItem};
use jiff::Timestamp;
use std::{collections::BTreeMap, sync::Arc};
use toolgate_api::Row;

/// What a table holds.
pub struct Kind {
    /// As keys in the store and differences name it.
    pub key: &'static str,
    /// As messages name it.
    pub noun: &'static str,
    pub limit: usize,
}

pub struct Table<T> {
    pub(super) kind: &'static Kind,
    entries: OrdMap<Arc<str>, Shared<T>>,
}

/// Equal only to itself, so that comparing two tables reads no entry.
struct Shared<T>(Arc<T>);

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Clone for Table<T> {
    fn clone(&self) -> Self {
        Self { kind: self.kind, entries: self.entries.clone() }
    }
}

impl<T> Table<T> {
    pub(super) fn new(kind: &'static Kind) -> Self {
        Self { kind, entries: OrdMap::new() }
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<T>> {
        self.entries.get(name).map(|entry| &entry.0)
    }

    pub fn find(&self, name: &str) -> Result<&Arc<T>, Error> {
        self.get(name).ok_or_else(|| missing(self.kind, name))
    }

    /// In name order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Arc<T>)> {
        self.entries.iter().map(|(name, entry)| (&**name, &entry.0))
    }

    pub fn values(&self) -> impl Iterator<Item = &Arc<T>> {
        self.entries.values().map(|entry| &entry.0)
    }

    pub fn add(&mut self, name: &str, entry: T) -> Result<Arc<T>, Error> {
        let Kind { noun, limit, .. } = self.kind;
        if self.entries.contains_key(name) {
            return Err(Error::Conflict(format!("{noun} {name:?} already exists. Choose another name")));
        }
        if self.count() >= *limit {
            return Err(Error::Conflict(format!("cannot add {noun} {name:?}: the limit is {limit}. Remove one first")));
        }
        Ok(self.set(name, entry))
    }

    pub fn set(&mut self, name: &str, entry: T) -> Arc<T> {
        let entry = Arc::new(entry);
        self.entries.insert(name.into(), Shared(entry.clone()));
        entry
    }

    pub fn edit(&mut self, name: &str) -> Result<&mut T, Error>
    where
        T: Clone,
    {
        self.entries.get_mut(name).map(|entry| Arc::make_mut(&mut entry.0)).ok_or_else(|| missing(self.kind, name))
    }

    pub fn remove(&mut self, name: &str) -> Result<Arc<T>, Error> {
        self.entries.remove(name).map(|entry| entry.0).ok_or_else(|| missing(self.kind, name))
    }

    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.retain_named(|_, entry| keep(entry));
    }

    fn retain_named(&mut self, keep: impl Fn(&str, &T) -> bool) {
        for (name, _) in self.entries.clone().iter().filter(|(name, entry)| !keep(name, &entry.0)) {
            self.entries.remove(name);
        }
    }

    /// Whether neither was touched since one was copied from the other.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.entries.ptr_eq(&other.entries)
    }

    /// The entries that `new` may have added, replaced or removed: name, before and after.
    pub(super) fn touched<'a>(&'a self, new: &'a Self) -> Vec<(&'a str, Option<&'a T>, Option<&'a T>)> {
        let sides = |item: DiffItem<'a, 'a, Arc<str>, Shared<T>>| match item {
            DiffItem::Add(name, after) => (&**name, None, Some(&*after.0)),
            DiffItem::Update { old: (name, before), new: (_, after) } => (&**name, Some(&*before.0), Some(&*after.0)),
            DiffItem::Remove(name, before) => (&**name, Some(&*before.0), None),
        };
        self.entries.diff(&new.entries).map(sides).collect()
    }
}

impl<T: PartialEq> Table<Row<T>> {
    pub fn add_row(&mut self, name: &str, value: T) -> Result<Arc<Row<T>>, Error> {
        let now = Timestamp::now();
        self.add(name, Row { value, created_at: now, updated_at: now })
    }

    /// Adds or replaces a row. One that stays the same keeps its timestamps.
    pub fn put_row(&mut self, name: &str, value: T) -> Result<Arc<Row<T>>, Error> {
        match self.get(name) {
            None => self.add_row(name, value),
            Some(row) if row.value == value => Ok(row.clone()),
            Some(row) => Ok(self.set(name, Row { value, created_at: row.created_at, updated_at: Timestamp::now() })),
        }
    }

    /// Makes `values` the table's only rows.
    pub(super) fn replace_rows(&mut self, values: BTreeMap<String, T>) -> Result<(), Error> {
        self.retain_named(|name, _| values.contains_key(name));
        values.into_iter().try_for_each(|(name, value)| self.put_row(&name, value).map(drop))
    }
}

pub(super) fn missing(kind: &Kind, name: &str) -> Error {
    Error::NotFound(format!("there is no {} named {name:?}", kind.noun))
}
