//! What a subscription gives, and where that comes from.

use std::time::Duration;

use crate::types::error::Result;
use crate::types::event::{LoggedEvent, Seq};

/// What a [`Subscription`](crate::Subscription) yields.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "nearly every update is the large one")]
pub enum Update {
    /// The next event. Each comes once, in order.
    Event(LoggedEvent),
    /// Everything up to this position has been yielded, and what follows is live. It comes once.
    CaughtUp(Seq),
}

/// The source of a [`Subscription`](crate::Subscription).
pub(crate) trait Feed: Send {
    /// The next update, or `None` if there was none in time.
    fn next(&mut self, timeout: Duration) -> Result<Option<Update>>;
}
