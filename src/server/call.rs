//! A call that was let in. It reaches the store only by saying which app it is about.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;

use super::token::Grant;
use super::{Access, Apps, Shared};
use crate::api::session::Session;
use crate::api::store::Store;
use crate::rules::session::target::Target;
use crate::types::error::{Error, Result};
use crate::types::session::SessionKey;
use crate::wire::{api, field};

pub(super) struct Call {
    shared: Arc<Shared>,
    grant: Arc<Grant>,
    /// Held until the work ends, which may be after the client has gone.
    _slots: Vec<OwnedSemaphorePermit>,
}

impl Call {
    pub fn new(shared: Arc<Shared>, grant: Arc<Grant>, slots: Vec<OwnedSemaphorePermit>) -> Self {
        Self { shared, grant, _slots: slots }
    }

    /// The store, for work on one app, or with `None` on all of them.
    pub fn store(&self, app: Option<&str>, access: Access) -> Result<&Store> {
        self.grant.check(app, access)?;
        Ok(&self.shared.store)
    }

    pub fn target(
        &self,
        session: Option<api::SessionRef>,
        access: Access,
    ) -> Result<(&Store, Target)> {
        let target: Target = field("session", session)?;
        Ok((self.store(Some(&target.key.app), access)?, target))
    }

    pub fn session(&self, session: Option<api::SessionRef>, access: Access) -> Result<Session> {
        let (store, target) = self.target(session, access)?;
        Ok(Session::new(store.clone(), target))
    }

    pub fn draft(&self, session: Option<api::SessionRef>) -> Result<(&Store, Target)> {
        let (store, target) = self.target(session, Access::Write)?;
        let incarnation = target
            .incarnation
            .ok_or_else(|| Error::invalid("session: a draft is named with its incarnation"))?;
        Ok((store, Target::draft(&target.key, incarnation.0)))
    }

    /// Runs a listing, and leaves out what belongs to apps that the caller may not see.
    pub fn listing<T>(
        &self,
        app: Option<&str>,
        list: impl FnOnce(&Store) -> Result<Vec<T>>,
        session_of: fn(&T) -> &SessionKey,
    ) -> Result<Vec<T>> {
        let store = if app.is_some() { self.store(app, Access::Read)? } else { &self.shared.store };
        let mut items = list(store)?;
        items.retain(|item| self.grant.covers(&session_of(item).app));
        Ok(items)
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
        if let Some(key) = session.filter(|_| events > 0 && self.shared.config.summarizer.is_some())
        {
            self.shared.backlog.add(key);
        }
    }

    pub fn stall_timeout(&self) -> Duration {
        self.shared.config.stall_timeout
    }

    pub fn is_stopping(&self) -> bool {
        self.shared.stop.is_requested()
    }

    /// Any caller may ask this.
    pub fn check_health(&self, (): ()) -> Result<()> {
        self.shared.store.health()
    }

    /// Any caller may ask this.
    pub fn get_server_info(&self, (): ()) -> Result<api::ServerInfo> {
        let options = self.shared.store.options();
        Ok(api::ServerInfo {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            format: crate::format::FORMAT_VERSION,
            request_max_bytes: self.shared.config.request_max_bytes as u64,
            resumability: options.resumability,
            lease: options.lease.try_into().ok(),
        })
    }
}
