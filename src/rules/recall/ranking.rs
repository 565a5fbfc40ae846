//! Which events the index offers for a query, and their scores.
//!
//! Words score by BM25. A turn often makes sense only beside its neighbours, so their words count
//! too, for less. Each exact thing is worth more than all the words together.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use bytes::Bytes;

use super::index;
use super::postings::{Postings, entries, lengthen};
use super::query::Query;
use super::words::Term;
use crate::format::record::Piece;
use crate::ledger::Ledger;
use crate::rules::log::undone::Undone;
use crate::types::error::Result;

/// BM25's usual `k1` and `b`.
const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.75;
/// What a word counts for in the event itself, in the next one, and in the one after that.
const NEARNESS: [f32; 3] = [1.0, 1.0 / 3.0, 1.0 / 6.0];

/// What one session's index has for a query.
#[derive(Default)]
pub(super) struct Found {
    parts: Vec<Part>,
    documents: f32,
    words: f32,
}

struct Part {
    first_seq: u64,
    lengths: Bytes,
    /// For each word of the query.
    lists: Vec<Bytes>,
    /// For each exact thing, the events that have all of its words, in whatever order.
    exact: Vec<Vec<u64>>,
}

impl Found {
    /// Reads the pieces that reach into a span, and scans what they leave of it.
    pub fn in_log(ledger: &Ledger, query: &Query, span: RangeInclusive<u64>) -> Result<Self> {
        let (mut found, mut pieces) = (Self::default(), index::pieces(ledger)?);
        for gap in index::gaps(&pieces, *span.start(), *span.end()) {
            for postings in index::scan(ledger, gap)? {
                found.add(&postings?, query)?;
            }
        }
        pieces.retain(|piece| piece.overlaps(&span));
        let lists = |which: &[usize], term| {
            let records = which.iter().map(|at| (&pieces[*at], pieces[*at].bucket_of(term)));
            Ok(index::read(ledger, records)?.iter().map(|bucket| bucket.list(term)).collect())
        };
        let lengths = |which: &[usize]| {
            let records = index::read(ledger, which.iter().map(|at| (&pieces[*at], 0)))?;
            Ok(records.into_iter().map(|record| record.lengths).collect())
        };
        found.gather(&pieces, query, lists, lengths)?;
        found.parts.sort_by_key(|part| part.first_seq);
        Ok(found)
    }

    pub fn add(&mut self, postings: &Postings, query: &Query) -> Result<()> {
        let lists = |_: &[usize], term| Ok(vec![postings.list(term)]);
        self.gather(&[postings.piece()], query, lists, |_| Ok(vec![postings.lengths()]))
    }

    /// Each call of `lists` and `lengths` is one round trip, for some of the pieces.
    fn gather(
        &mut self,
        pieces: &[Piece],
        query: &Query,
        lists: impl Fn(&[usize], Term) -> Result<Vec<Bytes>>,
        lengths: impl Fn(&[usize]) -> Result<Vec<Bytes>>,
    ) -> Result<()> {
        let all = Vec::from_iter(0..pieces.len());
        let mut parts = Vec::from_iter(pieces.iter().map(|piece| Part {
            first_seq: piece.first_seq,
            lengths: Bytes::new(),
            lists: Vec::new(),
            exact: vec![Vec::new(); query.exact.len()],
        }));
        for term in &query.words {
            parts
                .iter_mut()
                .zip(lists(&all, *term)?)
                .for_each(|(part, list)| part.lists.push(list));
        }
        for (number, exact) in query.exact.iter().enumerate() {
            let mut hopeful = all.clone();
            for (round, term) in exact.terms.iter().enumerate() {
                for (at, list) in hopeful.iter().zip(lists(&hopeful, *term)?) {
                    let (common, offsets) = (&mut parts[*at].exact[number], entries(&list));
                    let offsets = offsets.map(|(offset, _)| offset);
                    *common = match round {
                        0 => offsets.collect(),
                        _ => offsets.filter(|it| common.binary_search(it).is_ok()).collect(),
                    };
                }
                hopeful.retain(|at| !parts[*at].exact[number].is_empty());
            }
        }
        let has_words = |at: &usize| parts[*at].lists.iter().any(|list| !list.is_empty());
        let scored = Vec::from_iter(all.iter().copied().filter(has_words));
        scored.iter().zip(lengths(&scored)?).for_each(|(at, lengths)| parts[*at].lengths = lengths);
        self.documents += pieces.iter().map(|piece| piece.documents as f32).sum::<f32>();
        self.words += pieces.iter().map(|piece| piece.words as f32).sum::<f32>();
        self.parts.extend(parts);
        Ok(())
    }
}

/// What each part of a query is worth, by how rare it is in all that is searched.
pub(super) struct Weights {
    pub words: Vec<f32>,
    exact: Vec<f32>,
    mean_length: f32,
}

impl Weights {
    pub fn new<'a>(query: &Query, all: impl Iterator<Item = &'a Found> + Clone) -> Self {
        let documents = all.clone().map(|found| found.documents).sum::<f32>().max(1.0);
        let rarity = |count: &dyn Fn(&Part) -> usize| {
            let with_it =
                all.clone().flat_map(|found| &found.parts).map(count).sum::<usize>() as f32;
            (((documents - with_it).max(0.0) + 0.5) / (with_it + 0.5)).ln_1p()
        };
        let words = Vec::from_iter(
            (0..query.words.len()).map(|at| rarity(&|part| entries(&part.lists[at]).count())),
        );
        let most = words.iter().sum::<f32>() * (SATURATION + 1.0);
        let exact = (0..query.exact.len()).map(|at| most + rarity(&|part| part.exact[at].len()));
        let mean_length = all.clone().map(|found| found.words).sum::<f32>().max(1.0) / documents;
        Self { exact: exact.collect(), words, mean_length }
    }

    /// The events that have some part of the query themselves. `place` is theirs in the search.
    pub fn candidates(&self, found: &Found, place: usize, undone: &Undone) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for (number, part) in found.parts.iter().enumerate() {
            let beside = &found.parts[number.saturating_sub(1)..found.parts.len().min(number + 2)];
            let (scores, has_word) = self.score_words(part, beside);
            let mut exact = BTreeMap::<usize, u32>::new();
            for (bit, offsets) in part.exact.iter().enumerate() {
                offsets.iter().for_each(|at| *exact.entry(*at as usize).or_default() |= 1 << bit);
            }
            let plain = (0..scores.len()).filter(|at| has_word[*at] && !exact.contains_key(at));
            for (offset, exact) in plain.map(|at| (at, 0)).chain(exact.clone()) {
                let seq = part.first_seq.saturating_add(offset as u64);
                let by_words = scores.get(offset).copied().unwrap_or(0.0);
                let candidate = Candidate { score: 0.0, by_words, exact, place, seq };
                candidates.extend(undone.is_live(seq).then(|| self.with_exact(candidate, exact)));
            }
        }
        candidates
    }

    /// For each position of a part: its score by words, and whether it has one of them itself.
    fn score_words(&self, part: &Part, beside: &[Part]) -> (Vec<f32>, Vec<bool>) {
        const REACH: i64 = NEARNESS.len() as i64 - 1;
        let positions = part.lengths.len();
        let (mut scores, mut has_word) = (vec![0.0; positions], vec![false; positions]);
        let (mut near, mut touched) = (vec![0.0_f32; positions], Vec::new());
        let within = part.first_seq.saturating_sub(REACH as u64)
            ..part.first_seq + positions as u64 + REACH as u64;
        for (word, weight) in self.words.iter().enumerate().filter(|_| positions > 0) {
            for (seq, frequency) in beside.iter().flat_map(|it| self.frequencies(it, word, &within))
            {
                for distance in -REACH..=REACH {
                    let offset =
                        seq.wrapping_sub(part.first_seq).wrapping_add_signed(distance) as usize;
                    let Some(sum) = near.get_mut(offset) else { continue };
                    touched.extend((*sum == 0.0).then_some(offset));
                    *sum += frequency * NEARNESS[distance.unsigned_abs() as usize];
                    has_word[offset] |= distance == 0;
                }
            }
            for offset in touched.drain(..) {
                let frequency = std::mem::take(&mut near[offset]);
                scores[offset] +=
                    weight * frequency * (SATURATION + 1.0) / (frequency + SATURATION);
            }
        }
        (scores, has_word)
    }

    /// How often the events at some positions have a word, for their length.
    fn frequencies(
        &self,
        part: &Part,
        word: usize,
        within: &Range<u64>,
    ) -> impl Iterator<Item = (u64, f32)> {
        let entries = entries(&part.lists[word]).map_while(|(offset, count)| {
            let length = lengthen(*part.lengths.get(usize::try_from(offset).ok()?)?);
            let norm = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * length / self.mean_length;
            Some((part.first_seq + offset, count as f32 / norm))
        });
        entries.skip_while(|(seq, _)| *seq < within.start).take_while(|(seq, _)| *seq < within.end)
    }

    /// The candidate, if these are the exact things that it has.
    pub fn with_exact(&self, candidate: Candidate, exact: u32) -> Candidate {
        let weights = self.exact.iter().enumerate().filter(|(bit, _)| exact >> bit & 1 == 1);
        let score = candidate.by_words + weights.map(|(_, weight)| weight).sum::<f32>();
        Candidate { score, exact, ..candidate }
    }
}

/// The greatest is the best, and of equals the newest.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Candidate {
    pub score: f32,
    by_words: f32,
    /// A bit for each exact thing that it may have.
    pub exact: u32,
    pub place: usize,
    pub seq: u64,
}

impl Eq for Candidate {}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        self.score
            .total_cmp(&other.score)
            .then((self.place, self.seq).cmp(&(other.place, other.seq)))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
