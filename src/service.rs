//! The operations behind a [`Store`](crate::Store): done by the engine, or asked of a server.

use std::any::Any;
use std::time::Duration;

use crate::backend::Row;
use crate::context::Tokens;
use crate::invocation::Claim;
use crate::{
    Append, Appended, Compacted, CompactionPolicy, Context, Edit, Expired, Expiry, Incarnation,
    InvocationPage, InvocationQuery, Lease, NewSession, Page, Plan, Point, Position, Progress,
    Publication, Read, Replay, Result, Seq, SessionInfo, SessionKey, SessionPage, SessionQuery,
    State, StateDelta, Stats, Ticket, Update, Verification, WorkingSet,
};

/// The session that an operation is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub key: SessionKey,
    /// `None` means whichever has the name now.
    pub incarnation: Option<Incarnation>,
    /// Whether the incarnation is an unpublished one.
    pub draft: bool,
}

/// Each method is documented where [`Store`](crate::Store) or [`Session`](crate::Session) calls it.
///
/// A `token` is random and names one attempt, so that a repeat of it gives the same answer. For
/// `create` and `draft`, the token is the new session's incarnation.
pub(crate) trait Service: Any + Send + Sync {
    fn create(&self, key: &SessionKey, new: &NewSession, token: u64) -> Result<SessionInfo>;
    fn info(&self, target: &Target) -> Result<SessionInfo>;
    fn edit(&self, target: &Target, edit: &Edit) -> Result<SessionInfo>;
    fn sessions(&self, query: &SessionQuery) -> Result<SessionPage>;

    fn append(&self, target: &Target, append: &Append) -> Result<Appended>;
    fn read(&self, target: &Target, read: &Read) -> Result<Page>;
    fn subscribe(&self, target: &Target, from: Option<Seq>) -> Result<Box<dyn Feed>>;
    /// `marker` is the id of the event that records the rewind.
    fn rewind(&self, target: &Target, before: &Point, marker: &str) -> Result<Position>;

    fn state(&self, target: &Target) -> Result<State>;
    fn state_at(&self, target: &Target, seq: Seq) -> Result<State>;
    fn shared_state(&self, app: &str, user: Option<&str>) -> Result<State>;
    /// Returns the keys that were left as they are because they hold another value.
    fn seed_shared_state(&self, app: &str, user: &str, state: &StateDelta) -> Result<Vec<String>>;

    /// The context's usage is left for the caller's meter to fill in from the tokens.
    fn context(&self, target: &Target, filter_keep: usize) -> Result<(Context, Tokens)>;
    fn working_set(&self, target: &Target) -> Result<WorkingSet>;
    fn plan(&self, target: &Target, policy: &CompactionPolicy) -> Result<Option<Plan>>;
    fn commit_summary(&self, target: &Target, ticket: &Ticket, text: &str) -> Result<Compacted>;
    fn prune(&self, target: &Target) -> Result<u64>;

    fn invocations(&self, query: &InvocationQuery) -> Result<InvocationPage>;
    fn replay(&self, target: &Target, invocation: &str) -> Result<Replay>;
    fn claim(&self, target: &Target, claim: &Claim) -> Result<Lease>;
    /// Extends a lease, or with `hold` false ends it.
    fn renew(&self, target: &Target, lease: &Lease, hold: bool) -> Result<()>;
    fn abandon(&self, target: &Target, invocation: &str) -> Result<()>;

    fn fork(
        &self,
        target: &Target,
        before: Option<&Point>,
        child: &SessionKey,
        token: u64,
    ) -> Result<SessionInfo>;
    fn draft(&self, key: &SessionKey, new: &NewSession, token: u64) -> Result<SessionInfo>;
    fn publish(&self, draft: &Target, publication: &Publication) -> Result<SessionInfo>;
    /// Also discards a draft. Returns whether there was anything to delete.
    fn delete(&self, target: &Target) -> Result<bool>;
    /// Returns how many sessions went. Without a session, everything of the user goes.
    fn erase(&self, app: &str, user: &str, session: Option<&str>) -> Result<u64>;
    fn expire(&self, expiry: &Expiry) -> Result<Expired>;
    fn stats(&self, largest: usize) -> Result<Stats>;

    /// Hands every record of one snapshot to `sink`, in key order, a page at a time.
    fn dump(&self, sink: &mut dyn FnMut(Vec<Row>) -> Result<()>) -> Result<()>;
    /// An error from `progress` ends it.
    fn verify(&self, progress: &mut dyn FnMut(Progress) -> Result<()>) -> Result<Verification>;
    fn vacuum(&self) -> Result<()>;
    fn health(&self) -> Result<()>;
    fn close(&self) -> Result<()>;
}

/// The source of a [`Subscription`](crate::Subscription).
pub(crate) trait Feed: Send {
    /// The next update, or `None` if there was none in time.
    fn next(&mut self, timeout: Duration) -> Result<Option<Update>>;
}
