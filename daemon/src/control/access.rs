//! Permission and scope. Each extractor here is a check, and they are a handler's only way to the daemon.
//!
//! `State::change` then judges what a write really did, which catches tunnel rules and uids on an org's routes.

use super::reply::{self, Result};
use super::{Control, extract::path_parameter};
use crate::state::{Error, OrgRecords, OrgSnapshot, Records, Snapshot};
use axum::{
    extract::FromRequestParts,
    response::{IntoResponse, Response},
};
use http::{StatusCode, request::Parts};
use std::{ops::Deref, sync::Arc};
use toolgate_api::{Admin, Applied, Permission};

/// The router's state. Only this module can open it.
#[derive(Clone)]
pub struct Guarded(Arc<Control>);

impl Guarded {
    pub fn new(daemon: Arc<Control>) -> Self {
        Self(daemon)
    }
}

/// Any admin. What it is shown of orgs must pass `sees`.
pub struct AnyAdmin {
    pub admin: Admin,
    pub daemon: Arc<Control>,
    pub snapshot: Arc<Snapshot>,
}

/// An admin with global scope.
pub struct Global<const WRITE: bool>(AnyAdmin);
pub type GlobalReader = Global<false>;
pub type GlobalWriter = Global<true>;

/// An admin whose scope covers the org in the path, which exists.
pub struct InOrg<const WRITE: bool> {
    any: AnyAdmin,
    pub name: String,
    pub org: OrgSnapshot,
}
pub type OrgReader = InOrg<false>;
pub type OrgWriter = InOrg<true>;

impl AnyAdmin {
    pub fn sees(&self, org: &str) -> bool {
        self.admin.scope.as_ref().is_none_or(|scope| scope == org)
    }

    /// Asked before the org is looked up, so that the answer does not tell which other orgs exist.
    pub fn require_org(&self, org: &str) -> Result<()> {
        match &self.admin.scope {
            Some(scope) if scope != org => self.refuse(&format!("is scoped to the org {scope:?}, not {org:?}")),
            _ => Ok(()),
        }
    }

    pub fn require_global(&self, what: &str) -> Result<()> {
        match &self.admin.scope {
            Some(scope) => self.refuse(&format!("is scoped to the org {scope:?}, and {what} needs global scope")),
            None => Ok(()),
        }
    }

    fn require_permission(&self, write: bool) -> Result<()> {
        if write && self.admin.permission != Permission::Write {
            return self.refuse("has config:read, and this needs config:write");
        }
        Ok(())
    }

    fn refuse(&self, why: &str) -> Result<()> {
        Err(Error::Forbidden(format!("{} {why}", self.admin.actor)))
    }
}

impl GlobalWriter {
    pub async fn change<T: Send + 'static>(
        &self,
        operation: &'static str,
        edit: impl FnOnce(&mut Records) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        Ok(self.daemon.state.change(self.admin.clone(), operation, edit).await?.0)
    }
}

impl OrgWriter {
    pub async fn change<T: Send + 'static>(
        &self,
        operation: &'static str,
        edit: impl FnOnce(&mut OrgRecords) -> Result<T> + Send + 'static,
    ) -> Result<(T, Applied)> {
        let name = self.name.clone();
        self.daemon.state.change(self.admin.clone(), operation, move |records| edit(records.orgs.edit(&name)?)).await
    }

    /// For what cuts an agent off, and so must not wait for the disk or for other changes.
    pub async fn stop(
        &self,
        operation: &'static str,
        edit: impl Fn(&mut OrgRecords) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let name = self.name.clone();
        self.daemon.state.stop(self.admin.clone(), operation, move |records| edit(records.orgs.edit(&name)?)).await
    }
}

impl FromRequestParts<Guarded> for AnyAdmin {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, Guarded(daemon): &Guarded) -> Result<Self, Response> {
        let Some(admin) = parts.extensions.get::<Admin>().cloned() else {
            return Err(reply::error(StatusCode::UNAUTHORIZED, "this needs an administrator"));
        };
        Ok(Self { admin, daemon: daemon.clone(), snapshot: daemon.state.snapshot() })
    }
}

impl<const WRITE: bool> FromRequestParts<Guarded> for Global<WRITE> {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &Guarded) -> Result<Self, Response> {
        let any = AnyAdmin::from_request_parts(parts, state).await?;
        any.require_permission(WRITE).and(any.require_global("this")).map_err(IntoResponse::into_response)?;
        Ok(Self(any))
    }
}

impl<const WRITE: bool> FromRequestParts<Guarded> for InOrg<WRITE> {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &Guarded) -> Result<Self, Response> {
        let any = AnyAdmin::from_request_parts(parts, state).await?;
        let checked = path_parameter(parts, "id").await.and_then(|name| {
            any.require_permission(WRITE)?;
            any.require_org(&name)?;
            Ok(Self { org: any.snapshot.find_org(&name)?.clone(), name, any })
        });
        checked.map_err(IntoResponse::into_response)
    }
}

impl<const WRITE: bool> Deref for Global<WRITE> {
    type Target = AnyAdmin;

    fn deref(&self) -> &AnyAdmin {
        &self.0
    }
}

impl<const WRITE: bool> Deref for InOrg<WRITE> {
    type Target = AnyAdmin;

    fn deref(&self) -> &AnyAdmin {
        &self.any
    }
}
