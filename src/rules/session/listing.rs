//! The listings of sessions: one index for each app and user, alone and with each label.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::format::key::{Key, KeyRange, Partition, Space, digest};
use crate::format::record::{Head, Mark};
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

    fn range(&self) -> Result<KeyRange> {
        let label = self.labels.first_key_value();
        let prefix = match (&self.app, &self.user) {
            (None, None) => of_all(label),
            (Some(app), None) => of_all(label).name(app),
            (Some(app), Some(user)) => of_user(app, user, label),
            (None, Some(_)) => {
                return Err(Error::invalid("to list a user's sessions, name the app"));
            }
        };
        Cursor::narrow(self.after.as_ref(), prefix.range())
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

type Label<'a> = Option<(&'a String, &'a String)>;

fn of_all(label: Label) -> Key {
    listing(&[], label)
}

fn of_user(app: &str, user: &str, label: Label) -> Key {
    listing(&["user", app, user], label)
}

fn listing(owner: &[&str], label: Label) -> Key {
    let label = label.map(|(name, value)| [name.as_str(), value]);
    let names: Vec<_> = owner.iter().copied().chain(label.into_iter().flatten()).collect();
    Key::new(Space::Listing, Partition(digest(&names)))
}

/// The index entries of a session.
pub(crate) fn entries(head: &Head, session: Partition) -> impl Iterator<Item = Key> {
    let labels = head.labels.iter().map(Some).chain([None]).filter(|_| head.is_published());
    labels
        .flat_map(|label| [of_all(label).name(&head.app), of_user(&head.app, &head.user, label)])
        .map(move |listing| listing.number(!head.listed_at).bytes(&session.0))
}

/// Keeps the listings in step with a head that is made, changed or removed.
pub(crate) fn update(view: &mut View, session: Partition, old: Option<&Head>, new: Option<&Head>) {
    let place = |head| {
        let &Head { listed_at, ref labels, .. } = head;
        (listed_at, labels)
    };
    if old.map(place) == new.map(place) {
        return;
    }
    for key in old.into_iter().flat_map(|head| entries(head, session)) {
        view.delete(key);
    }
    for key in new.into_iter().flat_map(|head| entries(head, session)) {
        view.put(key, &Mark {});
    }
}

pub(crate) fn page(view: &mut View, query: &SessionQuery) -> Result<SessionPage> {
    let size = limits::page_size(query.page_size)?;
    let (mut range, mut sessions) = (query.range()?, Vec::new());
    // Further labels only filter, so the search is bounded, and a page may come back short.
    let mut allowance = 10 * limits::PAGE_MAX_ENTRIES;
    loop {
        let wanted = size - sessions.len();
        let entries = view.rows(range.clone()).expecting(wanted + 1).decoded().take(wanted + 1);
        let mut entries: Vec<(Key, Mark)> = entries.collect::<Result<_>>()?;
        let more = entries.len() > wanted;
        entries.truncate(wanted);

        let heads = entries.iter().map(|(key, _)| Key::new(Space::Head, Partition(key.suffix())));
        view.prefetch(heads.clone().collect())?;
        for key in heads {
            let head: Head = view.get(&key)?.ok_or_else(|| {
                Error::corrupt(format!("a listing names {key:?}, which is missing"))
            })?;
            if query.labels.iter().all(|(name, value)| head.labels.get(name) == Some(value)) {
                sessions.push(head.info());
            }
        }

        allowance = allowance.saturating_sub(wanted);
        let next = entries.pop().filter(|_| more).map(|(key, _)| Cursor(key));
        if next.is_none() || sessions.len() == size || allowance == 0 {
            return Ok(SessionPage { sessions, next });
        }
        range = Cursor::narrow(next.as_ref(), range)?;
    }
}
