//! What a search asks for.

use crate::rules::log::selection::Selection;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;
use crate::types::limits;

/// What to search for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Search {
    /// Any text: a question, some words, an identifier, or a phrase in quotes. Without a word in
    /// it, the search gives the events between the times of `only`, if that names any.
    pub query: String,
    /// At most this many hits: 10 by default, and no more than [`limits::PAGE_MAX_ENTRIES`].
    pub limit: usize,
    /// How many neighbours on each side come with a hit, up to [`limits::AROUND_MAX_EVENTS`].
    /// A match that is such a neighbour of a better one gives way to matches elsewhere.
    pub around: usize,
    /// The first position to search.
    pub from: Option<Seq>,
    /// The last.
    pub to: Option<Seq>,
    /// Which events may be hits.
    pub only: Selection,
    /// Whether to find nothing by its meaning alone, even with an [`Embedder`](crate::Embedder).
    pub words_only: bool,
}

impl Search {
    /// For the ten best hits.
    pub fn new(query: impl Into<String>) -> Self {
        let (query, only) = (query.into(), Selection::default());
        Self { query, limit: 10, around: 0, from: None, to: None, only, words_only: false }
    }

    /// Sets the most hits.
    pub fn limit(mut self, hits: usize) -> Self {
        self.limit = hits;
        self
    }

    /// Sets the neighbours on each side.
    pub fn around(mut self, events: usize) -> Self {
        self.around = events;
        self
    }

    pub(crate) fn check(&self) -> Result<()> {
        limits::check_bytes("a query", self.query.len(), limits::QUERY_MAX_BYTES)?;
        limits::check("the number of hits", self.limit, limits::PAGE_MAX_ENTRIES)?;
        limits::check("the number of neighbours", self.around, limits::AROUND_MAX_EVENTS)
    }

    pub(super) fn has(&self, first: u64, last: u64) -> bool {
        self.from.is_none_or(|from| from.0 <= last) && self.to.is_none_or(|to| first <= to.0)
    }
}

/// A search, with the vector of its query once there is one.
#[derive(Clone, Debug)]
pub(crate) struct Asked {
    pub search: Search,
    pub vector: Option<QueryVector>,
}

impl Asked {
    pub fn new(search: &Search) -> Self {
        Self { search: search.clone(), vector: None }
    }

    /// Takes what the caller's embedder gave. If that is nothing, no server's is asked in its place.
    pub fn go_by(&mut self, vector: Option<QueryVector>) {
        (self.search.words_only, self.vector) = (vector.is_none(), vector);
    }

    pub fn check(&self) -> Result<()> {
        self.vector.iter().try_for_each(|vector| check_vector(&vector.values))?;
        self.search.check()
    }
}

/// What an embedder has made of a query.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct QueryVector {
    pub model: String,
    pub values: Vec<f32>,
}

/// Refuses what no embedder should give.
pub(crate) fn check_vector(values: &[f32]) -> Result<()> {
    limits::check("the number of a vector's dimensions", values.len(), limits::DIMENSIONS_MAX)?;
    if values.is_empty() || !values.iter().all(|value| value.is_finite()) {
        return Err(Error::invalid("a vector must have some numbers, and only finite ones"));
    }
    Ok(())
}
