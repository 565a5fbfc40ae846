//! The operations behind a [`Store`](crate::Store): done by the engine, or asked of a server.

pub(crate) mod feed;
pub(crate) mod lifecycle;
pub(crate) mod report;

use self::feed::Feed;
use self::lifecycle::{Expired, Expiry, Publication, Stats};
use self::report::{Progress, Verification};
use crate::format::Row;
use crate::rules::compaction::commit::Compacted;
use crate::rules::compaction::plan::Plan;
use crate::rules::compaction::ticket::Ticket;
use crate::rules::context::prompt::Context;
use crate::rules::context::working_set::WorkingSet;
use crate::rules::invocation::listing::{InvocationPage, InvocationQuery};
use crate::rules::invocation::replay::Replay;
use crate::rules::log::read::{Page, Read};
use crate::rules::session::listing::{SessionPage, SessionQuery};
use crate::rules::session::target::Target;
use crate::types::append::{Append, Appended, Position};
use crate::types::error::Result;
use crate::types::event::{Point, Seq};
use crate::types::lease::{Claim, Lease};
use crate::types::meter::Tokens;
use crate::types::policy::CompactionPolicy;
use crate::types::session::{Edit, NewSession, SessionInfo, SessionKey};
use crate::types::state::{State, StateDelta};
use std::any::Any;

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
