//! Listing invocations across the store, without reading any event.

use std::time::SystemTime;

use crate::format::key::{Key, KeyRange, Space};
use crate::format::naming::Naming;
use crate::format::record::{Head, Invocation};
use crate::ledger::view::View;
use crate::rules::session::listing::Cursor;
use crate::types::clock::{Present, from_micros};
use crate::types::error::{Error, Result};
use crate::types::event::Seq;
use crate::types::lease::{Epoch, Status};
use crate::types::limits;
use crate::types::session::{Incarnation, SessionKey};

/// An invocation that a checkpoint has begun.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InvocationInfo {
    /// Its session.
    pub session: SessionKey,
    /// Its session's incarnation.
    pub incarnation: Incarnation,
    /// Its id.
    pub id: String,
    /// How it stands.
    pub status: Status,
    /// Its newest epoch.
    pub epoch: Epoch,
    /// Why it paused or failed; otherwise empty.
    pub reason: String,
    /// The position of its first event, if it has one.
    pub first_seq: Option<Seq>,
    /// When it was last written to or renewed, by the store's clock.
    pub updated_at: SystemTime,
}

impl Invocation {
    pub(crate) fn info(&self, head: &Head, present: Present) -> InvocationInfo {
        InvocationInfo {
            session: head.key(),
            incarnation: Incarnation(head.incarnation),
            id: self.id.clone(),
            status: self.status(present),
            epoch: Epoch(self.epoch),
            reason: self.reason.clone(),
            first_seq: (self.first_seq > 0 && !self.undone).then_some(Seq(self.first_seq)),
            updated_at: from_micros(self.updated_at),
        }
    }
}

/// Which invocations to list. The default is all of them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InvocationQuery {
    /// Only those that are running, paused or interrupted. These have an index of their own.
    pub unfinished: bool,
    /// Only this app's.
    pub app: Option<String>,
    /// Only this user's.
    pub user: Option<String>,
    /// Only those of sessions with this id.
    pub session: Option<String>,
    /// How many to look at for one page: 100 by default, and at most [`limits::PAGE_MAX_ENTRIES`].
    pub page_size: usize,
    /// Where the previous page ended.
    pub after: Option<Cursor>,
}

impl Default for InvocationQuery {
    fn default() -> Self {
        Self {
            unfinished: false,
            app: None,
            user: None,
            session: None,
            page_size: 100,
            after: None,
        }
    }
}

impl InvocationQuery {
    /// Those that are running, paused or interrupted.
    pub fn unfinished() -> Self {
        Self { unfinished: true, ..Self::default() }
    }

    /// Only one session's.
    pub fn session(self, key: impl Into<SessionKey>) -> Self {
        let SessionKey { app, user, id } = key.into();
        Self { app: Some(app), user: Some(user), session: Some(id), ..self }
    }

    fn range(&self, naming: Naming) -> Result<KeyRange> {
        let space = if self.unfinished { Space::Unfinished } else { Space::Invocation };
        let range = match (&self.app, &self.user, &self.session) {
            (Some(app), Some(user), Some(id)) => {
                naming.session(&(app, user, id).into()).range(space)
            }
            (Some(app), Some(user), None) => naming.user(app, user).user_range(space),
            _ => space.range(),
        };
        Cursor::narrow(self.after.as_ref(), range)
    }

    fn matches(&self, head: &Head) -> bool {
        [(&self.app, &head.app), (&self.user, &head.user), (&self.session, &head.id)]
            .into_iter()
            .all(|(wanted, name)| wanted.as_ref().is_none_or(|wanted| wanted == name))
    }
}

/// One page of invocations.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InvocationPage {
    /// Those of one session stand together.
    pub invocations: Vec<InvocationInfo>,
    /// Set if there may be more.
    pub next: Option<Cursor>,
}

pub(crate) fn page(
    view: &mut View,
    query: &InvocationQuery,
    present: Present,
) -> Result<InvocationPage> {
    let size = limits::page_size(query.page_size)?;
    let rows = view.rows(query.range(view.naming)?).expecting(size).take(size);
    let mut entries: Vec<Key> = rows.map(|row| Ok(row?.0)).collect::<Result<_>>()?;
    let keys_of =
        |entry: &Key| [Key::new(Space::Head, entry.partition()), entry.in_space(Space::Invocation)];
    view.prefetch(entries.iter().flat_map(keys_of).collect())?;

    let mut invocations = Vec::new();
    for [head, key] in entries.iter().map(keys_of) {
        // A draft's invocations, and a deleted session's, have entries too.
        let head = view.get::<Head>(&head)?.filter(|head| head.incarnation == key.incarnation());
        let Some(head) = head.filter(|head| query.matches(head)) else { continue };
        let missing = || Error::corrupt(format!("the index names {key:?}, which is missing"));
        let invocation: Invocation = view.get(&key)?.ok_or_else(missing)?;
        if invocation.is_begun() {
            invocations.push(invocation.info(&head, present));
        }
    }
    let next = if entries.len() == size { entries.pop().map(Cursor::after) } else { None };
    Ok(InvocationPage { invocations, next })
}
