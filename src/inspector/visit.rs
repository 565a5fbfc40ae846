//! The store as one visitor may see it. Pages have no other way to it.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::api::session::Session;
use crate::api::store::Store;
use crate::rules::invocation::listing::{InvocationInfo, InvocationQuery};
use crate::rules::recall::hit::Hit;
use crate::rules::recall::request::{Asked, Search};
use crate::rules::session::listing::SessionQuery;
use crate::service::operations::FindAll;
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
    /// Without one, all.
    user: Option<String>,
    is_wanted: Box<dyn Fn() -> bool + Send>,
}

impl Visit {
    /// `is_wanted` turns false when an answer that waits should give up.
    pub fn new(
        store: Store,
        location: Option<String>,
        is_wanted: impl Fn() -> bool + Send + 'static,
    ) -> Self {
        Self {
            store,
            location,
            token: None,
            apps: None,
            user: None,
            is_wanted: Box::new(is_wanted),
        }
    }

    /// By the holder of a token, which may be for some apps only, and for one user.
    pub fn under(self, token: &str, apps: Option<BTreeSet<String>>, user: Option<&str>) -> Self {
        Self { token: Some(token.to_owned()), apps, user: user.map(str::to_owned), ..self }
    }

    pub(super) fn is_wanted(&self) -> bool {
        (self.is_wanted)()
    }

    pub(super) fn session(&self, key: &SessionKey) -> Result<Session> {
        self.check(&key.app, Some(&key.user))?;
        self.store.session(key)
    }

    /// Up to `limit` of the apps that have sessions, by name.
    pub(super) fn apps(&self, limit: usize) -> Result<BTreeSet<String>> {
        if let Some(apps) = &self.apps {
            return Ok(apps.iter().take(limit).cloned().collect());
        }
        let (mut apps, mut query) = (BTreeSet::new(), SessionQuery::default().page_size(1));
        while apps.len() < limit {
            let page = self.store.session_page(&query)?;
            apps.extend(page.sessions.into_iter().map(|found| found.key.app));
            let Some(next) = page.next else { break };
            query.after = Some(next.past_app());
        }
        Ok(apps)
    }

    pub(super) fn sessions(
        &self,
        app: &str,
        query: SessionQuery,
    ) -> Result<impl Iterator<Item = Result<SessionInfo>> + use<>> {
        let user = query.user.or_else(|| self.user.clone());
        self.check(app, user.as_deref())?;
        Ok(self.store.sessions(SessionQuery { app: Some(app.to_owned()), user, ..query }))
    }

    pub(super) fn invocations(
        &self,
        mut query: InvocationQuery,
    ) -> Result<impl Iterator<Item = Result<InvocationInfo>>> {
        if self.user.is_some() {
            query.app = query.app.or_else(|| self.apps.as_ref()?.first().cloned());
            query.user = query.user.or_else(|| self.user.clone());
        }
        query.app.iter().try_for_each(|app| self.check(app, query.user.as_deref()))?;
        let found = self.store.invocations(query);
        Ok(found.filter_ok(|it| self.check(&it.session.app, Some(&it.session.user)).is_ok()))
    }

    /// In all that the visitor may see of an app, of a user, or of both.
    pub(super) fn search(
        &self,
        app: Option<&str>,
        user: Option<&str>,
        search: &Search,
    ) -> Result<Vec<Hit>> {
        let (named, user) =
            (app.map(|app| BTreeSet::from([app.to_owned()])), user.or(self.user.as_deref()));
        app.into_iter().try_for_each(|app| self.check(app, user))?;
        let Some(user) = user else {
            return match named.or_else(|| self.apps.clone()) {
                // To the store, a search of no apps is one of all.
                Some(apps) if apps.is_empty() => Ok(Vec::new()),
                apps => self.store.find_all(FindAll {
                    apps: apps.unwrap_or_default(),
                    asked: Asked::new(search),
                }),
            };
        };
        let mut hits = Vec::new();
        for app in named.map_or_else(|| self.apps(usize::MAX), Ok)? {
            self.check(&app, Some(user))?;
            hits.extend(self.store.search(&app, user, search)?);
            hits.sort_by(|a, b| b.score.total_cmp(&a.score));
            hits.truncate(search.limit);
        }
        Ok(hits)
    }

    /// The variables that a shell needs for the commands that the pages offer, each with what it holds.
    pub(super) fn variables(&self) -> Vec<(&'static str, &'static str)> {
        let options = self.store.options();
        let is_served = self.location.as_ref().is_some_and(|it| it.starts_with("http"));
        let needs_token = self.token.is_some() || (is_served && options.token.is_some());
        let needs_key = !is_served && options.encryption_key.is_some();
        let needs = [
            self.location.is_none().then_some(("LONGLOG_STORE", "the store's address")),
            needs_token.then_some(("LONGLOG_TOKEN", "a token that may write")),
            needs_key.then_some(("LONGLOG_ENCRYPTION_KEY", "the store's key")),
        ];
        needs.into_iter().flatten().collect()
    }

    fn check(&self, app: &str, user: Option<&str>) -> Result<()> {
        let reason = match (self.token.as_ref().zip(self.apps.as_ref()), self.user.as_deref()) {
            (Some((token, apps)), _) if !apps.contains(app) => {
                format!("the token {token:?} is not for the app {app:?}")
            }
            (_, Some(own)) if Some(own) != user => {
                format!("the token is only for the user {own:?}")
            }
            _ => return Ok(()),
        };
        Err(Error::Denied { reason })
    }
}
