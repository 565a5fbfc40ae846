//! The requests and answers of publishing, expiring and counting.

use std::time::Duration;

use super::report::Problem;
use crate::rules::invocation::listing::InvocationInfo;
use crate::types::event::Seq;
use crate::types::session::{Incarnation, SessionInfo, SessionKey};
use crate::types::state::State;

/// How a [`Draft`](crate::Draft) is published.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Publication {
    /// Marks it as imported, with a text by which the importer will know its source again.
    pub source: Option<String>,
    /// What its own keys must be in the end, whatever its events add up to. Other keys are ignored.
    pub state: Option<State>,
    /// A session that it replaces, provided that this is unchanged since it was imported.
    pub replace: Option<Incarnation>,
    /// With this, `replace` may name any session, provided that its log ends here.
    pub expected: Option<Seq>,
}

/// What a sweep removes. By default, only sessions that have outlived a time to live of their own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Expiry {
    /// The time to live of sessions that have none, from their last write.
    pub default_ttl: Option<Duration>,
    /// Abandons paused and interrupted invocations that have been idle this long.
    pub abandon_after: Option<Duration>,
    /// Only reports what would be done.
    pub dry_run: bool,
}

/// What a sweep did, or would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Expired {
    /// The sessions deleted.
    pub sessions: Vec<SessionKey>,
    /// The invocations abandoned, as they stood before.
    pub abandoned: Vec<InvocationInfo>,
    /// How many sessions had outlived their time, but stay for an unfinished invocation.
    pub spared: u64,
    /// The damage that it passed over. A session that is named here may not be wholly removed.
    pub damaged: Vec<Problem>,
}

/// A store's contents in figures. Writers go on while it is counted, so it is not one snapshot.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// How many sessions there are.
    pub sessions: u64,
    /// The payload bytes of their stored events.
    pub payload_bytes: u64,
    /// What the store takes up on disk, where its backend can tell.
    pub disk_bytes: Option<u64>,
    /// Each kind of record, the largest first.
    pub records: Vec<RecordStats>,
    /// The sessions with the most payload bytes, the largest first.
    pub largest: Vec<SessionInfo>,
    /// The events that an [`Embedder`](crate::Embedder) has been through.
    pub embedded_events: u64,
    /// The others, which only their words can find.
    pub unembedded_events: u64,
}

/// The records of one kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct RecordStats {
    /// What they are, such as `events` or `summaries`.
    pub kind: String,
    /// How many there are.
    pub count: u64,
    /// Their keys and values, before compression.
    pub bytes: u64,
}
