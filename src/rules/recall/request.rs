//! What a search asks for.

use crate::rules::log::selection::Selection;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;
use crate::types::limits;

/// What to search for.
///
/// # What matches
///
/// A search covers an event's author and the text that a summarizer would get. A terminal's colour
/// codes and escaped line breaks hide no word.
///
/// - Words match whatever their case, accents or endings. Words such as *where* and *the* count
///   only if the query has no other.
/// - An identifier such as `ORD-48213`, `/var/log/app.log` or `X7K9Q` is a phrase without its
///   quotes. The marks between its words are not compared.
/// - A word of five letters or more that no event has matches the words that are one typo away.
/// - In Chinese, Japanese, Korean and Thai, any two characters in a row match, and a single Chinese
///   one counts for less. Quotes ask for all of them in order.
/// - An empty query gives the first events from `since` on, or else the last ones before `until`.
///
/// Endings are known for Arabic, English, Greek, Russian and Tamil. Danish, Dutch, Finnish, French,
/// German, Hungarian, Italian, Norwegian, Portuguese, Romanian, Spanish, Swedish and Turkish have
/// theirs where an event is long enough to tell its language, which takes about a sentence.
///
/// A query may have 64 KiB, but only its first 64 words and 16 phrases or identifiers count.
///
/// # Ranking
///
/// Words are scored by BM25, and those of the two events on each side count too, at a third and a
/// sixth. An event with a phrase or an identifier comes before all that have only words. Two rules
/// then change the order:
///
/// - A copy of a better hit's text gives way to other matches.
/// - The two newest events that match nearly as well as the best are among the first eight, since
///   they may correct the others.
///
/// With an embedder, words and meaning count half each, and an event gains if the query names its
/// author, or its day or month in English or as an ISO date. A hit by meaning alone has its best
/// chunk as its snippet. A query that is one identifier or phrase has no such hits.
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
