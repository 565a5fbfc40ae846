//! Following a session's log as it grows.

use std::time::Duration;

use crate::service::Feed;
use crate::{LoggedEvent, Result, Seq, Store};

/// What a [`Subscription`] yields.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "nearly every update is the large one")]
pub enum Update {
    /// The next event. Each comes once, in order.
    Event(LoggedEvent),
    /// Everything up to this position has been yielded, and what follows is live. It comes once.
    CaughtUp(Seq),
}

/// A session's events, old and then new. As an iterator it blocks, and ends after an error.
pub struct Subscription {
    feed: Box<dyn Feed>,
    /// Kept open for as long as the subscription lives.
    store: Store,
    failed: bool,
}

impl Subscription {
    pub(crate) fn new(store: Store, feed: Box<dyn Feed>) -> Self {
        Self { feed, store, failed: false }
    }

    /// The next update, or `None` if there was none in time.
    ///
    /// # Errors
    /// [`Error::Pruned`](crate::Error::Pruned) if retention overtook the subscriber;
    /// [`Error::SessionNotFound`](crate::Error::SessionNotFound) once the session is deleted.
    pub fn next_within(&mut self, timeout: Duration) -> Result<Option<Update>> {
        self.store.service()?;
        self.feed.next(timeout)
    }
}

impl Iterator for Subscription {
    type Item = Result<Update>;

    fn next(&mut self) -> Option<Result<Update>> {
        while !self.failed {
            if let Some(update) = self.next_within(Duration::from_secs(60)).transpose() {
                self.failed = update.is_err();
                return Some(update);
            }
        }
        None
    }
}
