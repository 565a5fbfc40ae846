//! Listing sessions, a page at a time.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::places::{InOrder, end_of_app, of_all, of_app, of_user};
use crate::format::key::{Key, KeyRange};
use crate::format::naming::Naming;
use crate::ledger::view::View;
use crate::types::error::{Error, Result};
use crate::types::limits;
use crate::types::session::SessionInfo;

/// Which sessions to list. Without an app they come app by app, each app's newest first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionQuery {
    /// Only this app's.
    pub app: Option<String>,
    /// Only this user's; it needs an app.
    pub user: Option<String>,
    /// Only those with all of these labels. The first by name is looked up; the rest filter.
    pub labels: BTreeMap<String, String>,
    /// The size of a page: 100 by default, and at most [`limits::PAGE_MAX_ENTRIES`].
    pub page_size: usize,
    /// Where the previous page ended.
    pub after: Option<Cursor>,
}

impl Default for SessionQuery {
    fn default() -> Self {
        Self { app: None, user: None, labels: BTreeMap::new(), page_size: 100, after: None }
    }
}

impl SessionQuery {
    /// An app's sessions.
    pub fn app(app: impl Into<String>) -> Self {
        Self { app: Some(app.into()), ..Self::default() }
    }

    /// Only one user's.
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.user = Some(user.into());
        self
    }

    /// Only those with a label.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// Sets the size of a page.
    pub fn page_size(mut self, size: usize) -> Self {
        self.page_size = size;
        self
    }

    fn range(&self, naming: Naming) -> Result<KeyRange> {
        let label = self.labels.first_key_value();
        let prefix = match (&self.app, &self.user) {
            (None, None) => of_all(naming, label),
            (Some(app), None) => of_app(naming, app, label),
            (Some(app), Some(user)) => of_user(naming, app, user, label),
            (None, Some(_)) => {
                return Err(Error::invalid("to list a user's sessions, name the app"));
            }
        };
        Ok(prefix.range())
    }
}

/// One page of a listing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SessionPage {
    /// The most recently written first.
    pub sessions: Vec<SessionInfo>,
    /// Set if there may be more.
    pub next: Option<Cursor>,
}

/// A place in a listing. Its text form is safe in a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor(Key);

impl Cursor {
    pub(crate) fn after(key: Key) -> Self {
        Self(key)
    }

    /// In the listing of all sessions, where the next app's begin.
    #[cfg_attr(not(feature = "server"), allow(dead_code, reason = "only the inspector skips"))]
    pub(crate) fn past_app(&self) -> Self {
        Self(end_of_app(&self.0))
    }

    /// The part of a listing's range that lies past the cursor.
    pub(crate) fn narrow(cursor: Option<&Self>, range: KeyRange) -> Result<KeyRange> {
        match cursor {
            None => Ok(range),
            Some(Self(key)) if range.contains(key) => Ok(key.successor()..range.end),
            Some(_) => Err(Error::invalid("the cursor belongs to another listing")),
        }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(self.0.as_bytes()))
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text);
        bytes.map(Key::from_bytes).map(Self).map_err(|_| Error::invalid("that is not a cursor"))
    }
}

pub(crate) fn page(view: &View, query: &SessionQuery) -> Result<SessionPage> {
    /// Further labels only filter, so the search is bounded, and a page may come back short.
    const SEARCHED_MAX: usize = 10 * limits::PAGE_MAX_ENTRIES;
    let (size, listing) = (limits::page_size(query.page_size)?, query.range(view.naming)?);
    Cursor::narrow(query.after.as_ref(), listing.clone())?;
    let after = query.after.as_ref().map(|Cursor(key)| key);

    let mut page = SessionPage { sessions: Vec::new(), next: None };
    let mut heads = InOrder::new(view, listing, after, size);
    let mut searched = 0;
    while let Some((place, head)) = heads.next()? {
        if query.labels.iter().all(|(name, value)| head.labels.get(name) == Some(value)) {
            page.sessions.push(head.info());
        }
        searched += 1;
        if page.sessions.len() == size || searched == SEARCHED_MAX {
            page.next = heads.has_more().then_some(Cursor(place));
            break;
        }
    }
    Ok(page)
}
