//! What an index has for a query: for each word and each exact thing, the events that may have it.

use std::ops::RangeInclusive;

use bytes::Bytes;
use itertools::Itertools;

use super::postings::{Postings, entries, unite};
use super::query::Query;
use super::terms::Term;
use super::{index, pieces};
use crate::format::record::Piece;
use crate::ledger::Ledger;
use crate::types::error::Result;

/// Of one session.
#[derive(Default)]
pub(super) struct Matches {
    /// In order. A piece that has nothing of the query has none.
    pub parts: Vec<Part>,
    pub documents: f32,
    pub words: f32,
}

pub(super) struct Part {
    pub first_seq: u64,
    pub lengths: Bytes,
    /// For each word of the query.
    pub lists: Vec<Bytes>,
    /// For each exact thing, the events that have all of its words, in whatever order.
    pub exact: Vec<Vec<u64>>,
}

/// Pieces by their places, each with some terms in order.
type Asked = Vec<(usize, Vec<Term>)>;
/// For each piece that was asked, the lists of the terms that it has.
type Lists = Vec<Vec<(Term, Bytes)>>;

impl Matches {
    /// Reads the pieces that reach into a span, and scans what they leave of it.
    pub fn in_log(ledger: &Ledger, query: &Query, span: RangeInclusive<u64>) -> Result<Self> {
        let (mut found, mut pieces) = (Self::default(), index::pieces(ledger)?);
        for gap in pieces::gaps(&pieces, *span.start(), *span.end()) {
            for postings in index::scan(ledger, gap)? {
                found.add(&postings?, query)?;
            }
        }
        pieces.retain(|piece| piece.overlaps(&span));
        let lengths = |which: &[usize]| {
            let records = index::read(ledger, which.iter().map(|at| (&pieces[*at], 0)))?;
            Ok(records.into_iter().map(|record| record.lengths).collect())
        };
        found.gather(&pieces, query, |asked| read_lists(ledger, &pieces, asked), lengths)?;
        found.parts.sort_by_key(|part| part.first_seq);
        Ok(found)
    }

    pub fn add(&mut self, postings: &Postings, query: &Query) -> Result<()> {
        let of =
            |terms: Vec<Term>| terms.into_iter().filter_map(|it| Some((it, postings.list(it)?)));
        let lists = |asked: Asked| Ok(asked.into_iter().map(|(_, it)| of(it).collect()).collect());
        self.gather(&[postings.piece()], query, lists, |_| Ok(vec![postings.lengths()]))
    }

    /// Each call of `lists` and `lengths` is one round trip, for some of the pieces.
    fn gather(
        &mut self,
        pieces: &[Piece],
        query: &Query,
        lists: impl Fn(Asked) -> Result<Lists>,
        lengths: impl Fn(&[usize]) -> Result<Vec<Bytes>>,
    ) -> Result<()> {
        let possible_in = |piece: &Piece| query.terms_in(piece.languages).collect();
        let found = lists(pieces.iter().map(possible_in).enumerate().collect())?;
        let mut parts = Vec::from_iter(pieces.iter().zip(found).map(|(piece, found)| Part {
            first_seq: piece.first_seq,
            lengths: Bytes::new(),
            lists: by_word(query, &found),
            exact: vec![Vec::new(); query.exact.len()],
        }));
        for (number, exact) in query.exact.iter().enumerate() {
            let mut hopeful = Vec::from_iter(0..pieces.len());
            for (round, term) in exact.terms.iter().enumerate() {
                let found = lists(hopeful.iter().map(|at| (*at, vec![*term])).collect())?;
                for (at, found) in hopeful.iter().zip(found) {
                    let common = &mut parts[*at].exact[number];
                    let offsets = found.iter().flat_map(|(_, list)| entries(list)).map(|it| it.0);
                    *common = match round {
                        0 => offsets.collect(),
                        _ => offsets.filter(|it| common.binary_search(it).is_ok()).collect(),
                    };
                }
                hopeful.retain(|at| !parts[*at].exact[number].is_empty());
            }
        }
        let scored = Vec::from_iter(parts.iter().positions(Part::has_words));
        scored.iter().zip(lengths(&scored)?).for_each(|(at, lengths)| parts[*at].lengths = lengths);
        self.documents += pieces.iter().map(|piece| piece.documents as f32).sum::<f32>();
        self.words += pieces.iter().map(|piece| piece.words as f32).sum::<f32>();
        parts.retain(|part| part.has_words() || part.exact.iter().any(|it| !it.is_empty()));
        self.parts.extend(parts);
        Ok(())
    }

    /// Whether an event up to a position has a word.
    pub fn has_word(&self, word: usize, through: u64) -> bool {
        let first = |part: &Part| Some(part.first_seq + entries(&part.lists[word]).next()?.0);
        self.parts.iter().find_map(first).is_some_and(|seq| seq <= through)
    }
}

impl Part {
    fn has_words(&self) -> bool {
        self.lists.iter().any(|list| !list.is_empty())
    }
}

fn by_word(query: &Query, found: &[(Term, Bytes)]) -> Vec<Bytes> {
    let mut lists = vec![Vec::new(); query.words.len()];
    for (term, list) in found {
        query.words_with(*term).for_each(|word| lists[word].push(list.clone()));
    }
    lists.into_iter().map(unite).collect()
}

/// Reads each bucket once, however many of the terms are in it.
fn read_lists(ledger: &Ledger, pieces: &[Piece], asked: Asked) -> Result<Lists> {
    let mut groups = Vec::new();
    for (number, (at, terms)) in asked.iter().enumerate() {
        let piece = &pieces[*at];
        let together = terms.chunk_by(|a, b| piece.bucket_of(*a) == piece.bucket_of(*b));
        groups.extend(together.map(|terms| (number, piece, terms)));
    }
    let records = groups.iter().map(|(_, piece, terms)| (*piece, piece.bucket_of(terms[0])));
    let mut lists = vec![Vec::new(); asked.len()];
    for ((number, _, terms), bucket) in groups.iter().zip(index::read(ledger, records)?) {
        lists[*number].extend(bucket.lists_of(terms));
    }
    Ok(lists)
}
