//! Registered servers or peers, found by name or by any spelling of their URL.

use super::names::fold;
use crate::HostPort;
use std::collections::HashMap;
use toolgate_api::Endpoint;
use toolgate_spelling::normal_path;
use url::Url;

#[derive(Default)]
pub struct Registry {
    by_name: HashMap<String, Entry>,
    /// Names by host and normal path, in order.
    by_place: HashMap<HostPort, HashMap<String, Vec<String>>>,
    by_folded_name: HashMap<String, Vec<String>>,
}

struct Entry {
    endpoint: Endpoint,
    target: HostPort,
    path: String,
}

impl Registry {
    pub fn new(mut entries: Vec<(&Endpoint, Option<(HostPort, Url)>)>) -> Self {
        entries.sort_unstable_by_key(|(endpoint, _)| &endpoint.name);
        let mut registry = Self::default();
        for (endpoint, place) in entries {
            // A server on stdio is known by the name that its wrapper gives.
            let Some((target, url)) = place else { continue };
            let (name, path) = (&endpoint.name, normal_path(url.path()));
            registry.by_place.entry(target.clone()).or_default().entry(path.clone()).or_default().push(name.clone());
            registry.by_folded_name.entry(fold(name)).or_default().push(name.clone());
            registry.by_name.insert(name.clone(), Entry { endpoint: endpoint.clone(), target, path });
        }
        registry
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub fn names(&self) -> Vec<String> {
        self.by_name.keys().cloned().collect()
    }

    pub fn host_of(&self, name: &str) -> Option<String> {
        self.by_name.get(name).map(|entry| entry.target.host.to_string())
    }

    pub fn at(&self, target: &HostPort, path: &str) -> Option<&Endpoint> {
        self.first(self.by_place.get(target)?.get(&normal_path(path))?)
    }

    /// The entry with the longest path that is this one or leads to it.
    pub fn at_or_above(&self, target: &HostPort, path: &str) -> Option<&Endpoint> {
        let (paths, path) = (self.by_place.get(target)?, normal_path(path));
        let leads_here =
            |base: &str| path.strip_prefix(base).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.first(paths.iter().filter(|(base, _)| leads_here(base)).max_by_key(|(base, _)| base.len())?.1)
    }

    /// The other names of the same URL.
    pub fn twins_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let names = self.by_name.get(name).and_then(|entry| self.by_place.get(&entry.target)?.get(&entry.path));
        names.into_iter().flatten().map(String::as_str).filter(move |twin| *twin != name)
    }

    /// The names that an agent may have respelled as this.
    pub fn spelled_like(&self, spelling: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.by_folded_name.get(&fold(spelling)).into_iter().flatten().map(String::as_str)
    }

    fn first(&self, names: &[String]) -> Option<&Endpoint> {
        self.by_name.get(names.first()?).map(|entry| &entry.endpoint)
    }
}
