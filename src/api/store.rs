//! The handle on a store.

use std::sync::Arc;

use super::background::Background;
use super::connection::{Connections, Owner, Reopen};
use super::draft::Draft;
use super::service::{Provider, Runs, Service};
use super::session::Session;
use crate::backend::SURVIVES_FORK;
use crate::models::embedders;
use crate::rules::invocation::listing::{InvocationInfo, InvocationPage, InvocationQuery};
use crate::rules::session::listing::{SessionPage, SessionQuery};
use crate::rules::session::target::Target;
use crate::rules::session::with_state::SessionsWithState;
use crate::service::lifecycle::{Expired, Expiry, Stats};
use crate::service::{App, Visible, WholeStore, operations as op};
use crate::system::paging::paged;
use crate::types::error::{Error, Result};
use crate::types::opening::Opening;
use crate::types::options::Options;
use crate::types::session::{Incarnation, NewSession, SessionInfo, SessionKey};
use crate::types::state::{State, StateDelta};

/// A store of sessions. Clones share one connection, and may be used from any thread. A child of
/// `fork()` connects anew when it first uses one, or gets [`Error::Forked`] where it cannot.
///
/// Every call blocks. A write returns once it is durable, and is atomic under any crash. Work of
/// no bounded size takes several commits: erasing, expiring, pruning and seeding shared state. If
/// such a call fails it may be partly done, and repeating it finishes it.
///
/// Beside the errors that each method names, any call can fail with [`Error::Unavailable`],
/// [`Error::Corrupt`] or [`Error::Closed`], and any write with [`Error::OutcomeUnknown`].
#[derive(Clone)]
pub struct Store {
    connections: Arc<Connections>,
    /// Background work has none, so that it keeps no store open.
    _owner: Option<Arc<Owner>>,
    options: Arc<Options>,
    guest: Option<Opening>,
    /// Whether it acts for one user, and so without any app's state.
    is_for_user: bool,
}

impl Store {
    pub(crate) fn over(provider: Arc<dyn Provider>, reopen: Reopen, options: Options) -> Self {
        let connections = Arc::new(Connections::new(provider, reopen));
        let _owner = Some(Arc::new(Owner(Arc::clone(&connections))));
        Self { connections, _owner, options: Arc::new(options), guest: None, is_for_user: false }
    }

    /// Call this before `fork()` with all of the process's directories, so that a child can own one.
    ///
    /// If none of them has been used yet, they are closed, and each opens again at its first call,
    /// in whichever process makes that. Otherwise nothing changes: the children then reach a
    /// [shared](Options::share) directory through this process, and cannot open any other.
    ///
    /// # Errors
    /// As [`Store::close`].
    pub fn prepare_fork(stores: &[Self]) -> Result<()> {
        let is_unused = |store: &Self| store.connections.current().in_use().is_none();
        if SURVIVES_FORK && stores.iter().all(is_unused) {
            stores.iter().try_for_each(|store| store.connections.close_until_used())?;
        }
        Ok(())
    }

    /// A clone for a server's caller. With a guest, its leases and drafts are that process's.
    #[cfg(feature = "server")]
    pub(crate) fn working_for(&self, guest: Option<Opening>, is_for_user: bool) -> Self {
        Self { guest, is_for_user, ..self.clone() }
    }

    /// A clone that names no setting, and so follows each session's own policy.
    #[cfg(feature = "server")]
    pub(crate) fn following_sessions(&self) -> Self {
        Self { options: Arc::new(self.options.with_policy(Default::default())), ..self.clone() }
    }

    /// A clone that has other settings for compaction, history, the context, the meter, the embedder
    /// and resumability. The rest of the options took effect when the store was opened.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a policy that makes no sense.
    pub fn with_options(&self, options: Options) -> Result<Self> {
        check(&options)?;
        Ok(Self {
            options: Arc::new(Options {
                lease: self.options.lease,
                encryption_key: self.options.encryption_key.clone(),
                ..options
            }),
            ..self.clone()
        })
    }

    /// The options that the store was opened with.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Makes a session. An empty id in the key is replaced by a UUID.
    ///
    /// # Errors
    /// [`Error::SessionExists`], in which case no shared state is written either.
    pub fn create_session(&self, key: impl Into<SessionKey>, new: NewSession) -> Result<Session> {
        let (target, creation) = self.creation(key.into(), new);
        let info = self.run(&target, creation)?;
        Ok(self.attach(info.key, info.incarnation))
    }

    /// Opens an existing session.
    ///
    /// # Errors
    /// [`Error::SessionNotFound`].
    pub fn session(&self, key: impl Into<SessionKey>) -> Result<Session> {
        let info = self.attach(key, None).info()?;
        Ok(self.attach(info.key, info.incarnation))
    }

    /// Opens a session, making it if it is missing.
    ///
    /// # Errors
    /// [`Error::LimitExceeded`] for a name that is too long.
    pub fn session_or_create(&self, key: impl Into<SessionKey>) -> Result<Session> {
        let key = key.into();
        loop {
            match self.session(key.clone()) {
                Err(Error::SessionNotFound { .. }) => {}
                found => return found,
            }
            match self.create_session(key.clone(), NewSession::default()) {
                Err(Error::SessionExists { .. }) => {}
                made => return made,
            }
        }
    }

    /// A handle made without reading anything. Without an incarnation, each call goes to
    /// whichever session has the name at that moment.
    pub fn attach(
        &self,
        key: impl Into<SessionKey>,
        incarnation: impl Into<Option<Incarnation>>,
    ) -> Session {
        let target = Target { key: key.into(), incarnation: incarnation.into(), draft: false };
        Session::new(self.clone(), target)
    }

    /// Starts a session that nobody can see until it is published. Imports are built on this.
    ///
    /// # Errors
    /// [`Error::LimitExceeded`].
    pub fn draft_session(&self, key: impl Into<SessionKey>, new: NewSession) -> Result<Draft> {
        let (target, creation) = self.creation(key.into(), new);
        let info = self.run(&target, op::CreateDraft(creation))?;
        Ok(Draft::new(self.clone(), Target::draft(&info.key, info.incarnation.0)))
    }

    /// One page of sessions, the most recently written first. It reads no event.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a user without an app, or a cursor from another query.
    pub fn session_page(&self, query: &SessionQuery) -> Result<SessionPage> {
        self.run(&Visible, query.clone())
    }

    /// All the sessions of a query, fetched a page at a time.
    ///
    /// A listing costs its pages, and not the store. A session that is not written to meanwhile
    /// appears exactly once.
    pub fn sessions(
        &self,
        mut query: SessionQuery,
    ) -> impl Iterator<Item = Result<SessionInfo>> + use<> {
        let store = self.clone();
        paged(move || {
            let page = store.session_page(&query)?;
            query.after = page.next;
            Ok((page.sessions, query.after.is_some()))
        })
    }

    /// Every session of an app, or of one of its users, with its state, from one snapshot. Unlike
    /// the pages of [`Store::sessions`], this misses no session that is written to meanwhile.
    pub fn sessions_with_state(&self, app: &str, user: Option<&str>) -> Result<SessionsWithState> {
        self.run(&App(app.to_owned()), op::GetRoster { user: user.map(str::to_owned) })
    }

    /// One page of invocations, in no particular order. It may be empty before the last.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a cursor from another query.
    pub fn invocation_page(&self, query: &InvocationQuery) -> Result<InvocationPage> {
        self.run(&Visible, query.clone())
    }

    /// All the invocations of a query, fetched a page at a time.
    ///
    /// The unfinished ones come from an index, so no session is loaded for them.
    pub fn invocations(
        &self,
        mut query: InvocationQuery,
    ) -> impl Iterator<Item = Result<InvocationInfo>> + use<> {
        let store = self.clone();
        paged(move || {
            let page = store.invocation_page(&query)?;
            query.after = page.next;
            Ok((page.invocations, query.after.is_some()))
        })
    }

    /// An app's `app:` keys, and a user's `user:` keys if one is named, with their prefixes.
    pub fn shared_state(&self, app: &str, user: Option<&str>) -> Result<State> {
        self.run(&App(app.to_owned()), op::GetSharedState { user: user.map(str::to_owned) })
    }

    /// Sets those `app:` and `user:` keys of `state` that do not exist yet, each atomically.
    /// Returns the keys that were left because they hold another value.
    ///
    /// # Errors
    /// [`Error::LimitExceeded`].
    pub fn seed_shared_state(
        &self,
        app: &str,
        user: &str,
        state: &StateDelta,
    ) -> Result<Vec<String>> {
        let seeds = op::SeedSharedState { user: user.to_owned(), state: state.clone() };
        self.run(&App(app.to_owned()), seeds)
    }

    /// Deletes a session, and rewrites the files that held it, even if it was deleted before.
    /// Returns whether it existed. After a crash, the next opening or sweep finishes the job.
    ///
    /// No file of an embedded store then holds the content: not the journal, a table, a summary or
    /// an overlap. Names are hashed in keys, so RocksDB's own metadata holds none. Backups and
    /// forks remain.
    pub fn erase_session(&self, key: impl Into<SessionKey>) -> Result<bool> {
        let SessionKey { app, user, id } = key.into();
        Ok(self.run(&App(app), op::Erase { user, session: Some(id) })? > 0)
    }

    /// As [`Store::erase_session`], for all of a user's sessions and `user:` state.
    /// Returns the number of sessions.
    pub fn erase_user(&self, app: &str, user: &str) -> Result<u64> {
        self.run(&App(app.to_owned()), op::Erase { user: user.to_owned(), session: None })
    }

    /// Deletes the sessions whose time to live has run out, unless they have an unfinished
    /// invocation, and sweeps away what crashed imports and deletions left.
    ///
    /// Each session is deleted atomically.
    ///
    /// A time to live counts by the store's clock from the last append, edit, rewind or import. A
    /// compaction or a lease's renewal does not restart it. A damaged session is passed over, and
    /// reported.
    pub fn expire(&self, expiry: &Expiry) -> Result<Expired> {
        self.run(&WholeStore, expiry.clone())
    }

    /// Where the space goes, with the `largest` sessions. It reads the whole store.
    ///
    /// For as long as it lives, a session keeps a receipt of about 70 bytes for every event id and
    /// checkpoint id, a small record for each invocation and each rewind, and the latest event of
    /// each anchor key. Beside those and its state, a pruned session grows only by calls that never
    /// get a final answer, scopes that never end, and invocations that nobody finishes or abandons.
    pub fn stats(&self, largest: usize) -> Result<Stats> {
        self.run(&WholeStore, op::GetStats { largest })
    }

    /// Rewrites an embedded store's files now, as it would in time by itself, to free the space
    /// of what was deleted or pruned.
    pub fn vacuum(&self) -> Result<()> {
        self.run(&WholeStore, op::Vacuum)
    }

    /// Succeeds if the store can take writes.
    ///
    /// # Errors
    /// [`Error::Unavailable`], with the cause.
    pub fn health(&self) -> Result<()> {
        self.run(&Visible, op::CheckHealth)
    }

    /// Whether the store's directory was deleted, moved or replaced while it was open. Every call
    /// then fails with [`Error::Unavailable`], and [`Store::open`] gives whatever has the path now.
    /// This does not count as a use of the store, and is false where there is no directory.
    pub fn is_displaced(&self) -> bool {
        let provider = self.connections.current().opened();
        provider.is_some_and(|provider| provider.service().check_in_place().is_err())
    }

    /// Closes the store for every clone, after up to three seconds each for the summaries and the vectors
    /// that are being made in the background. Dropping the last clone does the same, but cannot report.
    ///
    /// # Errors
    /// [`Error::Unavailable`] if the close was not clean. Acknowledged writes are safe even then.
    pub fn close(&self) -> Result<()> {
        self.connections.close()
    }

    pub(crate) fn run<O: Runs>(&self, subject: &O::Subject, operation: O) -> Result<O::Answer> {
        operation.check()?;
        self.service()?.run(subject, operation, self.guest, self.is_for_user)
    }

    pub(crate) fn service(&self) -> Result<&Service> {
        let service = self.connections.provider()?.service();
        service.check_in_place().map(|()| service)
    }

    pub(crate) fn background(&self) -> &Background {
        &self.connections.current().background
    }

    /// A clone for background work, which fails with [`Error::Closed`] once the others are gone.
    pub(crate) fn unowned(&self) -> Self {
        Self { _owner: None, ..self.clone() }
    }

    pub(crate) fn nonce(&self) -> u64 {
        self.options().ids.nonce()
    }

    /// True the first time that it is asked about a session.
    pub(crate) fn is_first_warning(&self, session: Incarnation) -> bool {
        /// Past this many, a repeated warning is better than a leak.
        const REMEMBERED: usize = 100_000;
        let mut warned = self.connections.current().warned.lock();
        if warned.len() >= REMEMBERED {
            warned.clear();
        }
        warned.insert(session)
    }

    /// The id itself, or a UUID in place of an empty one.
    pub(crate) fn id_or_new(&self, id: String) -> String {
        if id.is_empty() { self.options().ids.uuid() } else { id }
    }

    /// The request for a new session, with what its caller left to the store.
    pub(crate) fn creation(
        &self,
        key: SessionKey,
        mut new: NewSession,
    ) -> (Target, op::CreateSession) {
        let key = SessionKey { id: self.id_or_new(key.id), ..key };
        new.keep_history.get_or_insert(self.options().keep_history);
        new.policy.get_or_insert_with(|| self.options().overrides());
        (Target::published(&key, None), op::CreateSession { new, nonce: self.nonce() })
    }
}

pub(crate) fn check(options: &Options) -> Result<()> {
    options.embedder.iter().try_for_each(embedders::check)?;
    options.compaction.check()
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
