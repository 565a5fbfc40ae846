//! The store as one visitor may see it. Pages have no other way to it.

use std::collections::BTreeSet;

use crate::api::session::Session;
use crate::api::store::Store;
use crate::rules::invocation::listing::{InvocationPage, InvocationQuery};
use crate::rules::recall::hit::Hit;
use crate::rules::recall::request::Search;
use crate::rules::session::listing::{Cursor, SessionQuery};
use crate::types::error::{Error, Result};
use crate::types::session::{SessionInfo, SessionKey};

/// One request that was let in.
pub(crate) struct Visit {
    store: Store,
    /// The store as `--store` takes it, unless that would show a secret.
    pub(super) location: Option<String>,
    pub(super) token: Option<String>,
    /// Without a list, all.
    apps: Option<BTreeSet<String>>,
    is_wanted: Box<dyn Fn() -> bool + Send>,
}

impl Visit {
    /// `is_wanted` turns false when an answer that waits should give up.
    pub fn new(
        store: Store,
        location: Option<String>,
        is_wanted: impl Fn() -> bool + Send + 'static,
    ) -> Self {
        Self { store, location, token: None, apps: None, is_wanted: Box::new(is_wanted) }
    }

    /// By the holder of a token, which is for some apps or for all.
    pub fn under(self, token: &str, apps: Option<BTreeSet<String>>) -> Self {
        Self { token: Some(token.to_owned()), apps, ..self }
    }

    pub(super) fn is_wanted(&self) -> bool {
        (self.is_wanted)()
    }

    pub(super) fn session(&self, key: &SessionKey) -> Result<Session> {
        self.check(&key.app)?;
        self.store.session(key)
    }

    /// Up to `limit` of the apps that have sessions, by name.
    pub(super) fn apps(&self, limit: usize) -> Result<BTreeSet<String>> {
        if let Some(apps) = &self.apps {
            return Ok(apps.iter().take(limit).cloned().collect());
        }
        let (mut apps, mut query) = (BTreeSet::new(), SessionQuery::default());
        while apps.len() < limit
            && let Some(found) = self.store.sessions(query.clone()).next().transpose()?
        {
            query.after = Some(Cursor::past_app(&found.key.app));
            apps.insert(found.key.app);
        }
        Ok(apps)
    }

    pub(super) fn sessions(
        &self,
        app: &str,
        query: SessionQuery,
    ) -> Result<impl Iterator<Item = Result<SessionInfo>> + use<>> {
        self.check(app)?;
        Ok(self.store.sessions(SessionQuery { app: Some(app.to_owned()), ..query }))
    }

    pub(super) fn invocations(&self, query: &InvocationQuery) -> Result<InvocationPage> {
        let mut page = self.store.invocation_page(query)?;
        page.invocations.retain(|found| self.check(&found.session.app).is_ok());
        Ok(page)
    }

    pub(super) fn search(&self, app: &str, user: &str, search: &Search) -> Result<Vec<Hit>> {
        self.check(app)?;
        self.store.search(app, user, search)
    }

    fn check(&self, app: &str) -> Result<()> {
        match self.token.as_ref().zip(self.apps.as_ref()) {
            Some((token, apps)) if !apps.contains(app) => Err(Error::Denied {
                reason: format!("the token {token:?} is not for the app {app:?}"),
            }),
            _ => Ok(()),
        }
    }
}
