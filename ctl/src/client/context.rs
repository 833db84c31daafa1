//! What every command gets: the daemon to ask, the org to work on, and how to print.

use super::{Client, Route};
use crate::terminal::output::Output;
use toolgate_api::DEFAULT_ORG;

pub struct Context {
    pub client: Client,
    pub out: Output,
    /// `--org`, if it was given.
    pub chosen_org: Option<String>,
}

impl Context {
    pub fn org(&self) -> &str {
        self.chosen_org.as_deref().unwrap_or(DEFAULT_ORG)
    }

    /// How a hint starts, so that following it acts on the same org.
    pub fn ctl(&self) -> String {
        self.chosen_org.as_ref().map_or("toolgatectl".into(), |org| format!("toolgatectl --org {org}"))
    }

    /// `/api/organizations/{org}/{path}`.
    pub fn org_route(&self, path: &'static str) -> Route {
        Route::api("organizations").join(self.org()).join_fixed(path)
    }
}
