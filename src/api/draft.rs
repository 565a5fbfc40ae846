//! The handle on a session that is not published yet.

use super::session::Session;
use super::store::Store;
use crate::rules::session::target::Target;
use crate::service::Unpublished;
use crate::service::lifecycle::Publication;
use crate::service::operations::DiscardDraft;
use crate::types::append::{Append, Appended};
use crate::types::error::Result;

/// A session that nobody can see yet, from [`Store::draft_session`]. Dropping it discards it.
///
/// A draft replays a history, so its checkpoints need no lease, its events change no shared state,
/// and the invocations that it leaves running are interrupted.
#[derive(Debug)]
pub struct Draft {
    store: Store,
    subject: Unpublished,
    published: bool,
}

impl Draft {
    pub(crate) fn new(store: Store, target: Target) -> Self {
        Self { store, subject: Unpublished(target), published: false }
    }

    /// As [`Session::append`].
    ///
    /// # Errors
    /// As [`Session::append`].
    pub fn append(&self, append: impl Into<Append>) -> Result<Appended> {
        Session::new(self.store.clone(), self.subject.0.clone()).append(append)
    }

    /// Makes the session visible, whole, in one commit.
    ///
    /// # Errors
    /// [`Error::SessionExists`](crate::Error::SessionExists) if its name is taken by a session that
    /// it may not replace.
    pub fn publish(mut self, publication: &Publication) -> Result<Session> {
        let info = self.store.run(&self.subject, publication.clone())?;
        self.published = true;
        Ok(self.store.attach(info.key, info.incarnation))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.published
            && let Err(error) = self.store.run(&self.subject, DiscardDraft)
        {
            tracing::debug!(%error, "a draft is left for the next sweep");
        }
    }
}
