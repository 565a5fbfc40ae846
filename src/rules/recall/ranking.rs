//! The scores of events by their words.
//!
//! Words score by BM25. A turn often makes sense only beside its neighbours, so their words count
//! too, for less. Each exact thing is worth more than all the words together.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;

use super::matches::{Matches, Part};
use super::postings::{entries, lengthen};
use super::query::Query;

/// BM25's usual `k1` and `b`.
const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.75;
/// What a word counts for in the event itself, in the next one, and in the one after that.
pub(super) const NEARNESS: [f32; 3] = [1.0, 1.0 / 3.0, 1.0 / 6.0];

/// How much has been searched so far, and how many events of it have each part of the query.
#[derive(Clone, Default)]
pub(super) struct Tally {
    documents: f32,
    words: f32,
    with_word: Vec<usize>,
    with_exact: Vec<usize>,
}

impl Tally {
    pub fn add(&mut self, query: &Query, matches: &Matches) {
        self.with_word.resize(query.words.len(), 0);
        self.with_exact.resize(query.exact.len(), 0);
        self.documents += matches.documents;
        self.words += matches.words;
        for part in &matches.parts {
            let words = self.with_word.iter_mut().zip(&part.lists);
            words.for_each(|(count, list)| *count += entries(list).count());
            let exact = self.with_exact.iter_mut().zip(&part.exact);
            exact.for_each(|(count, offsets)| *count += offsets.len());
        }
    }
}

/// What each part of a query is worth, by how rare it is in all that is searched.
pub(super) struct Weights {
    pub words: Vec<f32>,
    exact: Vec<f32>,
    mean_length: f32,
    /// The greatest share among the words that were found. It is below 1 if all of them are guesses.
    pub certainty: f32,
}

impl Weights {
    pub fn new(query: &Query, tally: &Tally) -> Self {
        /// More than any event scores with its meaning.
        const ABOVE_MEANING: f32 = 2.0;
        let documents = tally.documents.max(1.0);
        let rarity = |with_it: &usize| {
            (((documents - *with_it as f32).max(0.0) + 0.5) / (*with_it as f32 + 0.5)).ln_1p()
        };
        let counted = query.words.iter().zip(&tally.with_word);
        let words = Vec::from_iter(counted.clone().map(|(word, count)| word.share * rarity(count)));
        let most = (words.iter().sum::<f32>() * (SATURATION + 1.0)).max(ABOVE_MEANING);
        Self {
            words,
            exact: tally.with_exact.iter().map(|count| most + rarity(count)).collect(),
            mean_length: tally.words.max(1.0) / documents,
            certainty: counted.filter(|it| *it.1 > 0).map(|it| it.0.share).fold(0.0, f32::max),
        }
    }

    /// In order, the events that have some part of the query, or whose neighbours do. `place` is
    /// their session's in the search.
    pub fn candidates(&self, matches: &Matches, place: usize) -> Vec<Candidate> {
        let (mut candidates, parts) = (Vec::new(), &matches.parts);
        for (number, part) in parts.iter().enumerate() {
            let beside = &parts[number.saturating_sub(1)..parts.len().min(number + 2)];
            let (scores, coverage) = self.score_words(part, beside);
            let mut exact = BTreeMap::<usize, u32>::new();
            for (bit, offsets) in part.exact.iter().enumerate() {
                offsets.iter().for_each(|at| *exact.entry(*at as usize).or_default() |= 1 << bit);
            }
            let scored = scores.iter().positions(|score| *score > 0.0);
            for offset in scored.merge(exact.keys().copied()).dedup() {
                let candidate = Candidate {
                    base: scores.get(offset).copied().unwrap_or(0.0),
                    coverage: coverage.get(offset).copied().unwrap_or(0.0),
                    ..Candidate::at(place, part.first_seq.saturating_add(offset as u64))
                };
                candidates.push(self.with_exact(candidate, *exact.get(&offset).unwrap_or(&0)));
            }
        }
        candidates
    }

    /// For each position of a part: its score by words, and the weight of those that it has itself.
    fn score_words(&self, part: &Part, beside: &[Part]) -> (Vec<f32>, Vec<f32>) {
        const REACH: i64 = NEARNESS.len() as i64 - 1;
        let positions = part.lengths.len();
        let (mut scores, mut coverage) = (vec![0.0; positions], vec![0.0; positions]);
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
                    coverage[offset] += if distance == 0 { *weight } else { 0.0 };
                }
            }
            for offset in touched.drain(..) {
                let frequency = std::mem::take(&mut near[offset]);
                scores[offset] +=
                    weight * frequency * (SATURATION + 1.0) / (frequency + SATURATION);
            }
        }
        (scores, coverage)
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
        let score = candidate.base + weights.map(|(_, weight)| weight).sum::<f32>();
        Candidate { score, exact, ..candidate }
    }
}

/// The greatest is the best, and of equals the newest.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Candidate {
    pub score: f32,
    /// Its score without the exact things.
    pub base: f32,
    /// The weight of the query's words that it has itself.
    pub coverage: f32,
    /// How far its own vector is nearer to the query's than the average one is.
    pub closeness: f32,
    /// A bit for each exact thing that it may have.
    pub exact: u32,
    pub place: usize,
    pub seq: u64,
}

impl Candidate {
    pub fn at(place: usize, seq: u64) -> Self {
        Self { place, seq, ..Self::default() }
    }

    /// Whether it has some part of the query itself.
    pub fn is_match(&self) -> bool {
        self.coverage > 0.0 || self.exact != 0
    }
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
