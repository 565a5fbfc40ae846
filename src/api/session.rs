//! The handle on one session.

use super::events::Events;
use super::service::Runs;
use super::store::Store;
use super::subscription::Subscription;
use crate::rules::invocation::replay::Replay;
use crate::rules::log::conversation::{Conversation, ConversationQuery};
use crate::rules::log::read::{Page, Read};
use crate::rules::path::Path;
use crate::rules::session::target::Target;
use crate::service::operations as op;
use crate::types::append::{Append, Appended, Entry, Position};
use crate::types::checkpoint::{Checkpoint, Step};
use crate::types::error::{Error, Result};
use crate::types::event::looks_like_milliseconds;
use crate::types::event::{Point, Seq};
use crate::types::lease::{Claim, Epoch, Lease};
use crate::types::session::{Edit, Incarnation, SessionInfo, SessionKey};
use crate::types::state::State;
use std::sync::Once;

/// With `recall`, the index catches up after this many events.
const INDEX_STEP: u64 = 128;

/// One incarnation of a session. The handle is cheap to clone, and caches nothing.
///
/// Once the session is deleted, every call fails with [`Error::SessionNotFound`], or with
/// [`Error::SessionReplaced`] if its name was used again. See [`Store`] for the other errors
/// that any call can give.
#[derive(Clone, Debug)]
pub struct Session {
    pub(crate) store: Store,
    target: Target,
    pub(crate) path: Option<Path>,
}

impl Session {
    pub(crate) fn new(store: Store, target: Target) -> Self {
        Self { store, target, path: None }
    }

    pub(crate) fn bind(&mut self, incarnation: Incarnation) {
        self.target.incarnation = Some(incarnation);
    }

    /// A handle for background work, which does not keep the store open.
    pub(crate) fn unowned(&self) -> Self {
        Self { store: self.store.unowned(), target: self.target.clone(), path: self.path.clone() }
    }

    /// For a verbatim session, whose framework keeps the list of messages itself: a handle whose
    /// prompts, summaries and recall go by the events at these positions, in this order, and show
    /// no other. A summary serves every list that begins with what it covers.
    pub fn along(&self, positions: impl IntoIterator<Item = Seq>) -> Self {
        Self { path: Some(Path::of(positions)), ..self.clone() }
    }

    /// A page of the conversation as plain messages, which are the same under every framework. It has
    /// no undone event, and of a framework that keeps branches only the newest.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a query with both `before` and `after`, and [`Error::LimitExceeded`].
    pub fn conversation(&self, query: &ConversationQuery) -> Result<Conversation> {
        self.run(query.clone())
    }

    /// The session's name.
    pub fn key(&self) -> &SessionKey {
        &self.target.key
    }

    /// The incarnation that the handle is bound to.
    pub fn incarnation(&self) -> Option<Incarnation> {
        self.target.incarnation
    }

    /// The session as it is now.
    pub fn info(&self) -> Result<SessionInfo> {
        self.run(op::GetSession)
    }

    /// Changes the title, labels or time to live, or starts keeping history. No append conflicts
    /// with this.
    ///
    /// # Errors
    /// [`Error::LimitExceeded`].
    pub fn edit(&self, edit: &Edit) -> Result<SessionInfo> {
        self.run(edit.clone())
    }

    /// Deletes the session. One commit makes it vanish; its records are then removed in batches.
    /// Shared state stays. Returns whether it existed.
    pub fn delete(&self) -> Result<bool> {
        self.store.service()?.delete(&self.target)
    }

    pub(crate) fn run<O: Runs<Subject = Target>>(&self, operation: O) -> Result<O::Answer> {
        self.store.run(&self.target, operation)
    }
}

/// The log and the state.
impl Session {
    /// Appends events and checkpoints with their state changes, all or nothing. On return they
    /// survive a crash or a power cut.
    ///
    /// An event whose id and content are already stored is a retry, and gets its first position.
    ///
    /// A retry applies nothing, whatever position it expects, for the life of the session, pruned
    /// or not. A batch may mix retries with new events. Content is what the caller gave, without
    /// the defaults that the store filled in. A checkpoint's id is unique in its session too.
    ///
    /// No reader sees the entries before they are durable. There is no unsynced mode: speed comes
    /// from batches, and from writers that share a sync. An append costs the size of its state
    /// delta, not that of the state.
    ///
    /// # Errors
    /// [`Error::Conflict`] if the log does not end where expected; [`Error::IdReused`] or
    /// [`Error::Rewound`] for an id that is not a retry; [`Error::Fenced`] or
    /// [`Error::InvocationStatus`] for an invocation that is not the caller's to write;
    /// [`Error::LimitExceeded`].
    pub fn append(&self, append: impl Into<Append>) -> Result<Appended> {
        let mut append = append.into();
        if !self.store.options().resumability {
            append.entries.retain(|entry| matches!(entry, Entry::Event(_)));
            append.lease = None;
        }
        append.policy.get_or_insert_with(|| self.store.options().overrides());
        warn_of_milliseconds(&append);
        let appended = self.run(append)?;
        let before = appended.last_seq.0.saturating_sub(appended.positions.len() as u64);
        let crosses_step = before / INDEX_STEP != appended.last_seq.0 / INDEX_STEP;
        if crosses_step && !self.target.draft {
            self.index_soon();
        }
        if appended.last_seq.0 > before && !self.target.draft {
            self.embed_soon();
        }
        Ok(appended)
    }

    /// One page of the log, from one snapshot.
    ///
    /// # Errors
    /// [`Error::Pruned`] if the read names its start and meets a position that retention removed.
    pub fn read(&self, read: &Read) -> Result<Page> {
        self.run(read.clone())
    }

    /// The events of a read, fetched a page at a time, up to where the log ended at the first page.
    ///
    /// A page has at most 1,000 events or about 1 MiB. In a long read without a limit or a filter,
    /// two threads fetch up to six pages ahead.
    pub fn events(&self, read: Read) -> Events {
        Events::new(self.clone(), read)
    }

    /// Catches up from `from`, or from where the log is unbroken, and then follows it live.
    /// A slow subscriber holds one page, and no writer up.
    ///
    /// A pruned position is reported by the subscription.
    pub fn subscribe(&self, from: impl Into<Option<Seq>>) -> Result<Subscription> {
        let feed = self.store.service()?.subscribe(&self.target, from.into())?;
        Ok(Subscription::new(self.store.clone(), feed))
    }

    /// The session's keys, merged with its user's and its app's.
    pub fn state(&self) -> Result<State> {
        self.run(op::GetState { at: None })
    }

    /// The session's own keys as they were after the event at `seq`, by replay.
    ///
    /// That works from the newest summary's end on, or at any position if history is kept.
    ///
    /// # Errors
    /// [`Error::Pruned`] names the oldest position that can still be replayed.
    pub fn state_at(&self, seq: Seq) -> Result<State> {
        self.run(op::GetState { at: Some(seq) })
    }

    /// Undoes everything from a point on, by appending a marker, whose position is returned.
    /// State, summaries and checkpoints are as they were before the point. Shared keys stay.
    ///
    /// The oldest possible point is the first event that no summary covers, or if the session keeps
    /// its history, the first that it has kept. Summaries that reach the point go, which makes a
    /// compaction due.
    ///
    /// Undone checkpoints can be made again under the same ids, with any content. An invocation
    /// whose first event is undone is gone. One that is cut short is as it was at that point, under
    /// a new epoch that fences its earlier owner out. A failed or abandoned one whose records were
    /// already pruned stays ended.
    ///
    /// # Errors
    /// [`Error::Pruned`] names the oldest possible point; [`Error::Rewound`] if it is already
    /// undone; [`Error::EventNotFound`]; [`Error::InvocationNotFound`].
    pub fn rewind(&self, before: impl Into<Point>) -> Result<Position> {
        self.run(op::Rewind { before: before.into(), marker: self.store.options().ids.uuid() })
    }

    /// Copies the session, whole or up to a point, into a new one of the same app and user that
    /// shares nothing with it. An empty id is replaced by a UUID.
    ///
    /// The copy has the same title, labels and time to live. Invocations that were running are
    /// interrupted in it.
    ///
    /// # Errors
    /// [`Error::SessionExists`], and those of [`Session::rewind`].
    pub fn fork(&self, id: &str, before: Option<Point>) -> Result<Session> {
        let id = self.store.id_or_new(id.to_owned());
        let info = self.run(op::Fork { id, before, nonce: self.store.nonce() })?;
        Ok(self.store.attach(info.key, info.incarnation))
    }
}

/// Resumable invocations.
impl Session {
    /// Begins an invocation. Every write under the lease renews it.
    ///
    /// Only this, or a `Step::Began`, begins one. An invocation id on an event counts toward the
    /// compaction interval, but by itself pins and leases nothing.
    ///
    /// # Errors
    /// [`Error::InvocationStatus`] if it has begun before.
    pub fn begin(&self, invocation: &str) -> Result<Lease> {
        let appended = self.append(Checkpoint::new(invocation, Step::Began))?;
        // With resumability off nothing was stored, and the lease is never looked at.
        Ok(appended.lease.unwrap_or_else(|| Lease::new(invocation, Epoch(0))))
    }

    /// What the checkpoints say of an invocation, without claiming it.
    ///
    /// Compaction never changes the replay of an unfinished invocation. A call is among its pending
    /// calls, with its idempotency key, from the moment that `CallStarted` is stored. Give the tool
    /// that key on the first attempt too.
    ///
    /// # Errors
    /// [`Error::InvocationNotFound`]; [`Error::Pruned`] for an ended one whose records are gone;
    /// [`Error::ResumabilityOff`].
    pub fn replay(&self, invocation: &str) -> Result<Replay> {
        self.resumable()?.run(op::ReplayInvocation { invocation: invocation.to_owned() })
    }

    /// Claims a paused or interrupted invocation, and fences its earlier owner out.
    ///
    /// A claim raises the epoch, and every later write under an older lease fails with
    /// [`Error::Fenced`]. While the successor is running, so does an event that names the
    /// invocation and comes without its lease. An owner whose lease ran out, and from whom nobody
    /// has claimed, may simply go on.
    ///
    /// # Errors
    /// [`Error::InvocationStatus`] if it is running, as it is for the loser of two claimants, or
    /// has ended; and those of [`Session::replay`].
    pub fn resume(&self, invocation: &str) -> Result<(Lease, Replay)> {
        self.claim(invocation, None)
    }

    /// As [`Session::resume`], but even if the holder of `epoch` still seems to be running it.
    ///
    /// # Errors
    /// As [`Session::resume`], and [`Error::Fenced`] if the epoch has moved on.
    pub fn take_over(&self, invocation: &str, epoch: Epoch) -> Result<(Lease, Replay)> {
        self.claim(invocation, Some(epoch))
    }

    fn claim(&self, invocation: &str, from: Option<Epoch>) -> Result<(Lease, Replay)> {
        let claim = Claim { invocation: invocation.to_owned(), from, nonce: self.store.nonce() };
        let lease = self.resumable()?.run(claim)?;
        Ok((lease, self.replay(invocation)?))
    }

    /// Keeps an invocation running through a long step that writes nothing.
    ///
    /// # Errors
    /// [`Error::Fenced`] if someone else has claimed it.
    pub fn renew(&self, lease: &Lease) -> Result<()> {
        self.resumable()
            .map_or(Ok(()), |session| session.run(op::RenewLease { lease: lease.clone() }))
    }

    /// Ends a lease now, so that the invocation is interrupted and can be resumed at once.
    ///
    /// # Errors
    /// As [`Session::renew`].
    pub fn release(&self, lease: &Lease) -> Result<()> {
        self.resumable()
            .map_or(Ok(()), |session| session.run(op::ReleaseLease { lease: lease.clone() }))
    }

    /// Gives a paused or interrupted invocation up, which frees the events that it pinned.
    ///
    /// # Errors
    /// [`Error::InvocationStatus`] if it is running or has ended otherwise.
    pub fn abandon(&self, invocation: &str) -> Result<()> {
        self.run(op::AbandonInvocation { invocation: invocation.to_owned() })
    }

    pub(crate) fn resumable(&self) -> Result<&Self> {
        if self.store.options().resumability { Ok(self) } else { Err(Error::ResumabilityOff) }
    }
}

/// Once in a process, since a caller who does it does it every time.
fn warn_of_milliseconds(append: &Append) {
    static WARNED: Once = Once::new();
    let is_suspect = |entry: &Entry| matches!(entry, Entry::Event(event) if event.timestamp.is_some_and(looks_like_milliseconds));
    if append.entries.iter().any(is_suspect) {
        WARNED.call_once(|| {
            tracing::warn!(
                "a timestamp looks like milliseconds; it is stored as given, and read as seconds"
            )
        });
    }
}
