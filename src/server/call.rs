//! A call that was let in. Its request is checked against its token before anything answers it.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;
use tonic::codegen::http::HeaderMap;

use super::keyring::Grant;
use super::{Apps, Config, Role, Shared, chores};
use crate::api::session::Session;
use crate::api::store::Store;
use crate::client::FOR_USER_HEADER;
use crate::rules::session::target::Target;
use crate::service::Access;
use crate::types::error::{Error, Result};
use crate::types::opening::Opening;
use crate::types::session::SessionKey;
use crate::wire::{Reach, Remote};

pub(super) struct Call {
    pub shared: Arc<Shared>,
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
        let is_for_user = grant.user().is_some() || headers.contains_key(FOR_USER_HEADER);
        Ok(Self {
            store: shared.store.working_for(guest, is_for_user),
            shared,
            grant,
            _permits: permits,
        })
    }

    /// Reads the request, and refuses it if the caller's token does not allow it.
    pub fn admit<O: Remote>(&self, request: O::Request) -> Result<(O::Subject, O)> {
        let reach = O::reach(&request);
        self.grant.check(&reach, O::TERMS.access)?;
        let (subject, operation) = O::from_request(request)?;
        self.grant.check(&Reach::Any, operation.access())?;
        if matches!(reach, Reach::App(_)) {
            self.grant.check_user(operation.user())?;
        }
        Ok((subject, operation))
    }

    /// For a call without an end. Its client asks again, and is judged by the new tokens.
    pub fn check_token_stands(&self) -> Result<()> {
        if self.shared.keyring.still_has(&self.grant) {
            return Ok(());
        }
        Err(Error::unavailable(format!(
            "the token {:?} has expired, or was changed or removed",
            self.grant.name
        )))
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn session(&self, target: Target) -> Session {
        Session::new(self.store().clone(), target)
    }

    /// A listing that names an app needs a token for it.
    pub fn check_listing(&self, app: Option<&str>) -> Result<()> {
        self.grant.check(&app.map_or(Reach::Any, |app| Reach::App(app.to_owned())), Access::Read)
    }

    /// As [`Call::check_listing`]. With a user's token, a listing is that user's.
    pub fn narrow(&self, app: &mut Option<String>, user: &mut Option<String>) -> Result<()> {
        if let Some(own) = self.user() {
            *app = app.take().or_else(|| self.only_app().cloned());
            self.grant.check_user(Some(user.get_or_insert_with(|| own.to_owned())))?;
        }
        self.check_listing(app.as_deref())
    }

    pub fn may_see(&self, SessionKey { app, user, .. }: &SessionKey) -> bool {
        self.grant
            .check(&Reach::User { app: app.clone(), user: user.clone() }, Access::Read)
            .is_ok()
    }

    /// The caller, if its token is for one user.
    pub fn user(&self) -> Option<&str> {
        self.grant.user()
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
