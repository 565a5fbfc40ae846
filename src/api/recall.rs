//! Finding events again, and removing what they said.

use std::time::Duration;

use super::embedding;
use super::session::Session;
use super::store::Store;
use crate::rules::recall::fusion;
use crate::rules::recall::hit::Hit;
use crate::rules::recall::request::{Asked, Search};
use crate::rules::recall::scope::Others;
use crate::rules::redaction::{Redacted, Redaction};
use crate::service::{App, Operation, Visible, operations as op};
use crate::types::embedder::Embedder;
use crate::types::error::Result;
use crate::types::session::SessionKey;

/// Search and redaction.
impl Session {
    /// The events that best match a query, the best first. It finds an event as soon as its append
    /// has returned, and never one that is undone, redacted or pruned. In place of pruned events it
    /// finds their summaries. With an [`Embedder`](crate::Embedder), it also finds an event by its
    /// meaning once that has been embedded.
    ///
    /// The first search of a long session builds its index, and takes as long as reading all of it.
    ///
    /// The index affects only speed, since a search scans what the index lacks. A search first
    /// indexes what has come since the last, if that is 32 events or more. It only scans where
    /// writes fail, and in a store of an earlier format, which it does not upgrade. The index names
    /// the version of the code that built it, and another version builds it again. Indexing is no
    /// change to the session: conflicts, listings, expiry and a repeated import do not see it.
    ///
    /// # Errors
    /// [`Error::LimitExceeded`](crate::Error::LimitExceeded).
    pub fn search(&self, search: &Search) -> Result<Vec<Hit>> {
        self.search_with(None, search)
    }

    pub(crate) fn search_with(&self, others: Option<Others>, search: &Search) -> Result<Vec<Hit>> {
        let SessionKey { app, user, id } = self.key().clone();
        let (session, incarnation, asked) = (Some(id), self.incarnation(), Asked::new(search));
        self.store.find(
            App(app),
            op::Find { user, session, incarnation, others, path: self.path.clone(), asked },
        )
    }

    /// Builds the search index again from the log, and drops the vectors that are damaged. With an
    /// [`Embedder`](crate::Embedder) it also drops those of other models, and returns once every
    /// event has been embedded.
    ///
    /// # Errors
    /// [`Error::Unavailable`](crate::Error::Unavailable) if the embedder fails.
    pub fn reindex(&self) -> Result<()> {
        self.run(op::Index { anew: true, words_only: self.store.options().embedder.is_some() })?;
        self.embed_all()
    }

    /// With recall, has the index brought up to date on another thread.
    pub(crate) fn index_soon(&self) {
        if self.store.options().has_recall() {
            let session = self.unowned();
            self.store.background().indexing.add(self.key().clone(), Duration::ZERO, move || {
                if let Err(error) = session.run(op::Index { anew: false, words_only: true }) {
                    tracing::debug!(%error, "a session was not indexed");
                }
                None
            });
        }
    }

    /// Replaces the payloads and state values of some events with a marker, wherever they were
    /// copied. It then rewrites the files that held them, as an
    /// erasure does. Events keep their positions, ids and calls, and no retry brings one back.
    ///
    /// Answers of the recall tools that quote them are redacted too, in any of the user's sessions.
    /// Forks and backups keep the secret. So do other events that repeat it, unless it is given as
    /// [`Redaction::containing`].
    ///
    /// It takes a pass over the session. Beside the events, it changes these:
    ///
    /// - State values that came from them are replaced, in the present state, snapshots and
    ///   rewinds.
    /// - So are their calls' arguments and results in checkpoints. Under ADK's plugins, a resumed
    ///   call without its arguments is answered with an error, and is not run.
    /// - In a record of what was sent, messages that were in no event and came after a redacted one
    ///   are wiped. So are instructions and tools that quote it.
    /// - An event's receipt loses its hash, since a short secret could be guessed from that. Any
    ///   append under its id is then a retry, and stores nothing.
    /// - Where history is kept, the first summary that was given one of them is withdrawn with all
    ///   later ones, and a summary in progress is refused.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) for a position that the log has not reached, or at
    /// which no summary ends.
    pub fn redact(&self, redaction: &Redaction) -> Result<Redacted> {
        self.run(redaction.clone())
    }
}

impl Store {
    /// As [`Session::search`], in all of a user's sessions in an app.
    ///
    /// # Errors
    /// As [`Session::search`].
    pub fn search(&self, app: &str, user: &str, search: &Search) -> Result<Vec<Hit>> {
        self.search_with(app, user, None, search)
    }

    pub(crate) fn search_with(
        &self,
        app: &str,
        user: &str,
        others: Option<Others>,
        search: &Search,
    ) -> Result<Vec<Hit>> {
        let (user, asked) = (user.to_owned(), Asked::new(search));
        let find = op::Find { user, session: None, incarnation: None, others, path: None, asked };
        self.find(App(app.to_owned()), find)
    }

    /// As [`Session::search`], in the sessions of every user: of one app, or of all that the caller
    /// may see. It is for operators, and reads something of each session.
    ///
    /// # Errors
    /// As [`Session::search`].
    pub fn search_all(&self, app: Option<&str>, search: &Search) -> Result<Vec<Hit>> {
        let apps = app.into_iter().map(str::to_owned).collect();
        self.find_all(op::FindAll { apps, asked: Asked::new(search) })
    }

    pub(crate) fn find(&self, app: App, mut find: op::Find) -> Result<Vec<Hit>> {
        if let Some(embedder) = self.embedder_for(&find.asked) {
            let model = embedder.model().to_owned();
            let plan = self.run(&app, op::PlanSearch { find: find.clone(), model })?;
            for id in &plan.unembedded {
                self.attach((&app.0, &find.user, id), None).embed_soon();
            }
            find.asked.go_by(plan.text.and_then(|text| embedding::of_query(embedder, text)));
        }
        self.run(&app, find)
    }

    pub(crate) fn find_all(&self, mut find: op::FindAll) -> Result<Vec<Hit>> {
        find.check()?;
        if let Some(embedder) = self.embedder_for(&find.asked) {
            let text = fusion::text_to_embed(&find.asked.search, std::iter::empty());
            find.asked.go_by(text.and_then(|text| embedding::of_query(embedder, text)));
        }
        self.run(&Visible, find)
    }

    fn embedder_for(&self, asked: &Asked) -> Option<&Embedder> {
        self.options()
            .embedder
            .as_ref()
            .filter(|_| asked.vector.is_none() && !asked.search.words_only)
    }
}
