//! A call that was let in. Its request is checked against its token before anything answers it.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;
use tonic::codegen::http::HeaderMap;

use super::token::Grant;
use super::{Apps, Config, Role, Shared, chores};
use crate::api::session::Session;
use crate::api::store::Store;
use crate::rules::session::target::Target;
use crate::service::Access;
use crate::types::error::{Error, Result};
use crate::types::opening::Opening;
use crate::types::session::SessionKey;
use crate::wire::{Reach, Remote};

pub(super) struct Call {
    shared: Arc<Shared>,
    store: Store,
    grant: Arc<Grant>,
    /// Held until the work ends, which may be after the client has gone.
    _permits: Vec<OwnedSemaphorePermit>,
}

impl Call {
    pub fn new(
        shared: Arc<Shared>,
        grant: Arc<Grant>,
        headers: &HeaderMap,
        permits: Vec<OwnedSemaphorePermit>,
    ) -> Result<Self> {
        let guest = headers.get(Opening::HEADER).filter(|_| matches!(shared.role, Role::Host));
        let guest = guest.map(|it| it.to_str().unwrap_or_default().parse()).transpose()?;
        Ok(Self { store: shared.store.working_for(guest), shared, grant, _permits: permits })
    }

    /// Reads the request, and refuses it if the caller's token does not allow it.
    pub fn admit<O: Remote>(&self, request: O::Request) -> Result<(O::Subject, O)> {
        self.grant.check(O::reach(&request), O::TERMS.access)?;
        let (subject, operation) = O::from_request(request)?;
        self.grant.check(Reach::Any, operation.access())?;
        Ok((subject, operation))
    }

    /// For a call without an end. Its client asks again, and is judged by the new tokens.
    pub fn check_token_stands(&self) -> Result<()> {
        if self.shared.keyring.still_has(&self.grant) {
            return Ok(());
        }
        Err(Error::unavailable(format!("the token {:?} was changed or removed", self.grant.name)))
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn session(&self, target: Target) -> Session {
        Session::new(self.store().clone(), target)
    }

    /// A listing that names an app needs a token for it.
    pub fn check_listing(&self, app: Option<&str>) -> Result<()> {
        self.grant.check(app.map_or(Reach::Any, |app| Reach::App(app.to_owned())), Access::Read)
    }

    pub fn may_see(&self, session: &SessionKey) -> bool {
        self.grant.covers(&session.app)
    }

    /// The caller's apps, unless its token is for all.
    pub fn apps(&self) -> Option<BTreeSet<String>> {
        match &self.grant.apps {
            Apps::Named(names) => Some(names.clone()),
            _ => None,
        }
    }

    /// The caller's app, if its token is for just one.
    pub fn only_app(&self) -> Option<&String> {
        match &self.grant.apps {
            Apps::Named(names) if names.len() == 1 => names.first(),
            _ => None,
        }
    }

    pub fn note_append(&self, session: Option<&SessionKey>, events: usize) {
        self.shared.metrics.appended_events.inc_by(events as u64);
        if let Some(key) = session.filter(|_| events > 0) {
            chores::compact_soon(&self.shared, key);
        }
    }

    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    pub fn is_stopping(&self) -> bool {
        self.shared.stop.is_requested()
    }
}
