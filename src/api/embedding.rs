//! Having a session's events embedded: in the background, or at once.
//!
//! The embedder belongs to a handle, and not to the store behind it. So the handle asks for texts and
//! sends their vectors, which works the same in one process, through a server, and for a function.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use super::session::Session;
use crate::models::embedders::{self, Purpose};
use crate::rules::recall::request::QueryVector;
use crate::service::operations as op;
use crate::types::embedder::{Embedder, Source};
use crate::types::error::{Error, Result};
use crate::types::event::Seq;

/// The events of so long are embedded together, and stored in one commit.
const GATHERING: Duration = Duration::from_millis(250);
/// After this long, a session with a backlog lets the others have their turns.
const TURN: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const PAUSE_MAX: Duration = Duration::from_secs(600);

impl Session {
    /// With an embedder, has the events that lack a vector embedded on another thread.
    pub(crate) fn embed_soon(&self) {
        if self.store.options().embedder.is_none() {
            return;
        }
        let (session, mut pause) = (self.unowned(), FIRST_PAUSE);
        self.store.background().embedding.add(self.key().clone(), GATHERING, move || {
            let started = Instant::now();
            match session.embed_while(false, || started.elapsed() < TURN) {
                Ok(is_done) => (!is_done).then_some(Duration::ZERO),
                Err(
                    Error::Closed
                    | Error::Denied { .. }
                    | Error::SessionNotFound { .. }
                    | Error::SessionReplaced { .. },
                ) => None,
                Err(error) => {
                    let session = session.key().to_string();
                    tracing::warn!(?session, %error, "some events are found only by their words for now");
                    let longer = PAUSE_MAX.min(pause * 2);
                    Some(std::mem::replace(&mut pause, longer))
                }
            }
        });
    }

    pub(super) fn embed_all(&self) -> Result<()> {
        self.embed_while(true, || true).map(drop)
    }

    /// Works up to where the log ended at the start, and says whether it got there.
    fn embed_while(&self, mut tidy: bool, go_on: impl Fn() -> bool) -> Result<bool> {
        let Some(embedder) = &self.store.options().embedder else { return Ok(true) };
        let (model, mut end) = (embedder.model(), None::<Seq>);
        while go_on() {
            let _turn = self.embedding_turn(embedder);
            let asked =
                op::PlanEmbedding { model: model.to_owned(), tidy: std::mem::take(&mut tidy) };
            let plan = self.run(asked)?;
            let Some(plan) =
                plan.filter(|it| it.ticket.first_seq <= *end.get_or_insert(it.log_end))
            else {
                return Ok(true);
            };
            let values = embedders::embed(embedder, &plan.texts, Purpose::Events)?.concat();
            self.run(op::CommitEmbedding { model: model.to_owned(), ticket: plan.ticket, values })?;
        }
        Ok(false)
    }

    /// An endpoint may work for several sessions at once. A model in this process gets one core.
    fn embedding_turn(&self, embedder: &Embedder) -> impl Sized {
        let turns = &self.store.background().embedding_turns;
        let number = match embedder.source {
            Source::Endpoint { .. } => {
                BuildHasherDefault::<DefaultHasher>::new().hash_one(self.key())
            }
            _ => 0,
        };
        turns[number as usize % turns.len()].lock()
    }
}

/// `None` if the embedder fails, so that the search goes by words.
pub(super) fn of_query(embedder: &Embedder, text: String) -> Option<QueryVector> {
    let vectors = embedders::embed(embedder, &[text], Purpose::Query)
        .inspect_err(|error| tracing::warn!(%error, "a search goes by words alone"));
    Some(QueryVector { model: embedder.model().to_owned(), values: vectors.ok()?.pop()? })
}
