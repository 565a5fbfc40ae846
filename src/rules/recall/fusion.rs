//! The scores of events by their words and their meaning together.
//!
//! Each half is scaled so that the best event has all of it. An event gains a little for its length,
//! since a few words resemble anything, and more if the query names its author or its day. No vector
//! shows those two, and a name in a query would pull its vector to wherever the name is said.

use std::collections::HashMap;
use std::ops::Range;

use itertools::{EitherOrBoth, Itertools};

use super::dates::Dates;
use super::query::{Query, is_filler};
use super::ranking::{Candidate, NEARNESS, Weights};
use super::request::{QueryVector, Search};
use super::search::{Place, Sessions};
use super::terms::Terms;
use super::vectors::similarity::{Probe, Similarities};
use super::vectors::{self, chunks};
use super::words::words;
use crate::format::record::Shelf;
use crate::ledger::Ledger;
use crate::types::error::Result;

const WORDS: f32 = 0.5;
const MEANING: f32 = 0.5;
/// Times the logarithm of the number of words.
const LENGTH: f32 = 0.06;
const AUTHOR: f32 = 0.2;
const DATE: f32 = 0.4;
/// The length of an event that has no vector yet is not known.
const USUAL_WORDS: f32 = 24.0;
/// So many of the best by their estimates are measured again, with their neighbours.
const SHORTLIST: usize = 100;

/// Whether a vector can add to what words find. It cannot for an identifier or a phrase alone.
pub(super) fn is_for_meaning(search: &Search) -> bool {
    let query = Query::parse(&search.query, &mut Terms::new());
    let is_one_thing = !query.exact.is_empty() && search.query.split_whitespace().count() == 1;
    !(search.words_only || query.words.is_empty() || is_one_thing)
}

/// Where a query names an author.
fn mentions(query: &str, author: &str) -> Vec<Range<usize>> {
    let (said, name) = (words(query), words(author));
    if name.iter().all(|word| is_filler(word.text)) {
        return Vec::new();
    }
    let runs = said.windows(name.len());
    let runs = runs.filter(|run| run.iter().zip(&name).all(|(a, b)| a.folded() == b.folded()));
    let with_ending = |end: usize| {
        end + ["'s", "’s"].iter().find(|it| query[end..].starts_with(*it)).map_or(0, |it| it.len())
    };
    runs.map(|run| run[0].at..with_ending(run[name.len() - 1].end())).collect()
}

/// What to embed of a query: its start, without the names of authors unless it has nothing else.
pub(crate) fn text_to_embed<'a>(
    search: &Search,
    authors: impl Iterator<Item = &'a String>,
) -> Option<String> {
    let query = search.query.trim();
    let query = &query[..chunks::of(query).take(2).last()?.end];
    let named = Vec::from_iter(authors.unique().flat_map(|author| mentions(query, author)));
    let rest = query.char_indices().filter(|(at, _)| !named.iter().any(|it| it.contains(at)));
    let rest = String::from_iter(rest.map(|(_, c)| c));
    let says_more = words(&rest).iter().any(|word| !is_filler(word.text));
    is_for_meaning(search)
        .then(|| if says_more { &rest } else { query }.split_whitespace().join(" "))
}

/// How near each event is to a query's vector.
pub(super) struct Meaning {
    probe: Probe,
    /// For each place of the search that has vectors.
    measured: Vec<Option<Measured>>,
    shortlist: usize,
}

struct Measured {
    shelf: Shelf,
    similarities: Similarities,
    /// For each of their positions: what it gains, or NaN if the search has no use for its day.
    gains: Vec<f32>,
}

impl Meaning {
    /// `None` if no place has vectors of the query's model.
    pub fn measure(
        sessions: &mut Sessions,
        places: &[Place],
        search: &Search,
        vector: &QueryVector,
    ) -> Result<Option<Self>> {
        let (probe, mut gains) = (Probe::new(&vector.values), Gains::new(search));
        let mut measured = Vec::new();
        for place in places {
            let ledger = sessions.ledger(place.session);
            let shelf = vectors::shelf(&ledger, &vector.model)?;
            let is_usable = |it: &Shelf| it.dimensions as usize == vector.values.len();
            if shelf.as_ref().is_some_and(|it| it.dimensions > 0 && !is_usable(it)) {
                let model = &vector.model;
                tracing::warn!(
                    ?model,
                    "its vectors have changed their length; another model needs another name"
                );
            }
            let Some(shelf) = shelf.filter(|it| is_usable(it) && place.summary.is_none()) else {
                measured.push(None);
                continue;
            };
            let is_shown = |seq| place.span.contains(&seq) && place.undone.is_live(seq);
            let similarities =
                Similarities::estimate(&ledger, &shelf, &place.span, is_shown, &probe)?;
            let gains = gains.of(&shelf, &similarities);
            measured.push(Some(Measured { shelf, similarities, gains }));
        }
        let has_any = measured.iter().flatten().any(|it| it.similarities.known().next().is_some());
        Ok(has_any.then(|| Self { probe, measured, shortlist: SHORTLIST.max(search.limit * 2) }))
    }

    /// Every event that has a vector or some word of the query. `by_words` has each place's, in order.
    pub fn fuse(
        &mut self,
        sessions: &mut Sessions,
        places: &[Place],
        by_words: &[Vec<Candidate>],
        weights: &Weights,
    ) -> Result<Vec<Candidate>> {
        let is_rough = |it: &Measured| it.similarities.has_estimates();
        if self.measured.iter().flatten().any(is_rough) {
            let best = self.candidates(by_words, weights).k_largest(self.shortlist);
            let reach = NEARNESS.len() as u64 - 1;
            for (place, near) in best.map(|it| (it.place, it.seq)).into_group_map() {
                let Some(Measured { shelf, similarities, .. }) = &mut self.measured[place] else {
                    continue;
                };
                let seqs = near.iter().flat_map(|seq| seq.saturating_sub(reach)..=seq + reach);
                let ledger = sessions.ledger(places[place].session);
                similarities.refine(&ledger, shelf, seqs, &self.probe)?;
            }
        }
        Ok(self.candidates(by_words, weights).collect())
    }

    fn candidates(
        &self,
        by_words: &[Vec<Candidate>],
        weights: &Weights,
    ) -> impl Iterator<Item = Candidate> {
        let known = || self.measured.iter().flatten().flat_map(|it| it.similarities.known());
        let count = known().count() as f64;
        let mean = (known().map(|(_, it)| f64::from(it)).sum::<f64>() / count) as f32;
        let smooth = |it: &Option<Measured>| it.as_ref().map_or(Vec::new(), |it| it.smoothed(mean));
        let smoothed = Vec::from_iter(self.measured.iter().map(smooth));
        let all = || smoothed.iter().flatten().filter(|it| !it.is_nan());
        let middle = (all().map(|it| f64::from(*it)).sum::<f64>() / count) as f32;
        let range = (all().copied().fold(f32::MIN, f32::max) - middle).max(1e-6);
        let best_words = by_words.iter().flatten().map(|it| it.base).fold(1e-6, f32::max);
        let words_scale = weights.certainty / best_words;

        let places = self.measured.iter().zip(smoothed).zip(by_words).enumerate();
        places.flat_map(move |(place, ((measured, smoothed), by_words))| {
            let known =
                measured.iter().flat_map(|it| it.similarities.known().map(move |own| (it, own)));
            let seq_of = |(it, (at, _)): &(&Measured, (usize, f32))| it.similarities.seq(*at);
            let both = known.merge_join_by(by_words, move |a, b| seq_of(a).cmp(&b.seq));
            both.filter_map(move |both| {
                let (known, mut candidate) = match both {
                    EitherOrBoth::Both(known, candidate) => (Some(known), *candidate),
                    EitherOrBoth::Left(known) => {
                        (Some(known), Candidate::at(place, seq_of(&known)))
                    }
                    EitherOrBoth::Right(candidate) => {
                        (None, Some(*candidate).filter(Candidate::is_match)?)
                    }
                };
                let words = candidate.base * words_scale;
                // An event that has no vector yet is taken to mean as much as its words say.
                let (mut meaning, mut gain) = (words, LENGTH * USUAL_WORDS.ln());
                if let Some((measured, (at, own))) = known {
                    (meaning, gain) = ((smoothed[at] - middle) / range, measured.gains[at]);
                    candidate.closeness = own - mean;
                }
                let exact_things = candidate.score - candidate.base;
                candidate.base = WORDS * words + MEANING * meaning.max(-1.0) + gain;
                candidate.score = candidate.base + exact_things;
                (!gain.is_nan()).then_some(candidate)
            })
        })
    }

    /// Which chunk of a candidate's event is the nearest, if it has any vector.
    pub fn best_chunk(&self, ledger: &Ledger, candidate: Candidate) -> Result<Option<usize>> {
        let Some(Measured { shelf, similarities, .. }) = &self.measured[candidate.place] else {
            return Ok(None);
        };
        similarities.best_chunk(ledger, shelf, candidate.seq, &self.probe)
    }
}

impl Measured {
    /// Each similarity less the mean, with a part of its neighbours', as for words.
    fn smoothed(&self, mean: f32) -> Vec<f32> {
        let own = &self.similarities.values;
        let above = |at: usize| own.get(at).filter(|it| !it.is_nan()).map_or(0.0, |it| it - mean);
        let both_sides = |at: usize, by: usize| above(at.wrapping_sub(by)) + above(at + by);
        let near = |at| NEARNESS[1] * both_sides(at, 1) + NEARNESS[2] * both_sides(at, 2);
        own.iter().enumerate().map(|(at, own)| own - mean + near(at)).collect()
    }
}

/// What events gain for their length, their author and their day.
struct Gains<'a> {
    search: &'a Search,
    dates: Dates,
    for_words: [f32; 256],
    for_day: HashMap<i32, f32>,
    for_author: HashMap<String, f32>,
}

impl<'a> Gains<'a> {
    fn new(search: &'a Search) -> Self {
        let for_words = std::array::from_fn(|words| LENGTH * (words.max(1) as f32).ln());
        let (for_day, for_author) = Default::default();
        Self { search, dates: Dates::in_query(&search.query), for_words, for_day, for_author }
    }

    fn of(&mut self, shelf: &Shelf, similarities: &Similarities) -> Vec<f32> {
        let named = shelf.authors.iter().map(|author| self.author(author));
        let (authors, mut last) = (Vec::from_iter([0.0].into_iter().chain(named)), None);
        let gains = similarities.facts.iter().map(|facts| {
            let day = last.filter(|(day, _)| *day == facts.day);
            let (_, for_day) =
                *last.insert(day.unwrap_or_else(|| (facts.day, self.day(facts.day))));
            let for_author = authors.get(usize::from(facts.author)).unwrap_or(&0.0);
            self.for_words[usize::from(facts.words)] + for_author + for_day
        });
        gains.collect()
    }

    fn author(&mut self, author: &str) -> f32 {
        let gain = || if mentions(&self.search.query, author).is_empty() { 0.0 } else { AUTHOR };
        *self.for_author.entry(author.to_owned()).or_insert_with(gain)
    }

    fn day(&mut self, day: i32) -> f32 {
        *self.for_day.entry(day).or_insert_with(|| {
            let times = self.search.only.times();
            match (vectors::day_of(times.start)..=vectors::day_of(times.end)).contains(&day) {
                true if self.dates.are_near(day) => DATE,
                true => 0.0,
                false => f32::NAN,
            }
        })
    }
}
