//! Which of the candidates are the hits, and in what order.
//!
//! Scores decide, with two exceptions. What would show nothing new gives way to all that would. And
//! the newest words on the subject are among the first, since they may correct all the others.

use std::collections::{BinaryHeap, HashSet};
use std::hash::{DefaultHasher, Hasher};

use itertools::Itertools;

use super::hit::Hit;
use super::ranking::Candidate;
use super::words::{folded, words};
use crate::types::error::Result;

/// As many as an agent's tool shows at once.
pub(crate) const FIRST_PAGE: usize = 8;
/// How many of those may be the newest. A question that has just been asked is one of them.
const NEWEST: usize = 2;
/// An event is on the subject if it has so much of the query's words as the hit with the most, or is
/// so near to its meaning as the nearest.
const OF_THE_WORDS: f32 = 0.9;
const OF_THE_MEANING: f32 = 0.8;
/// These bound the events that are read in vain, in a log that is full of one text.
const REPEATS_MAX: usize = 1000;
const NEWEST_TRIED: usize = 64;
const NEWEST_PLACES: usize = 16;

pub(super) enum Verdict {
    /// With the [`fingerprint`] of its text.
    Hit(Box<Hit>, u64),
    /// It scores less than the index said.
    Less(Candidate),
    None,
}

/// Equal for texts that differ only in case, spaces and punctuation.
pub(super) fn fingerprint(text: &str) -> u64 {
    /// A longer text is taken as it is, which is quicker.
    const COMPARED_MAX_BYTES: usize = 4096;
    let mut hasher = DefaultHasher::new();
    if text.len() > COMPARED_MAX_BYTES {
        hasher.write(text.as_bytes());
    } else {
        hasher.write(words(text).iter().map(|word| folded(word.text)).join(" ").as_bytes());
    }
    hasher.finish()
}

struct Chosen {
    candidate: Candidate,
    hit: Hit,
    fingerprint: u64,
}

impl Chosen {
    /// Whether it is an event, or has that as a neighbour.
    fn shows(&self, other: &Candidate) -> bool {
        self.candidate.place == other.place
            && (self.candidate.seq == other.seq
                || self.hit.around.iter().any(|it| it.seq.0 == other.seq))
    }
}

pub(super) fn fill(
    candidates: Vec<Candidate>,
    limit: usize,
    mut read: impl FnMut(Candidate) -> Result<Verdict>,
) -> Result<Vec<Hit>> {
    let (mut candidates, mut passed) = (BinaryHeap::from(candidates), Vec::new());
    let (mut chosen, mut repeats, mut texts) = (Vec::<Chosen>::new(), Vec::new(), HashSet::new());
    while chosen.len() < limit
        && passed.len() < limit + REPEATS_MAX
        && let Some(candidate) = candidates.pop()
    {
        match read(candidate)? {
            Verdict::Hit(hit, fingerprint) => {
                let is_shown = candidate.exact == 0 && chosen.iter().any(|it| it.shows(&candidate));
                let is_new = texts.insert(fingerprint) && !is_shown;
                if is_new { &mut chosen } else { &mut repeats }.push(Chosen {
                    candidate,
                    hit: *hit,
                    fingerprint,
                });
                repeats.truncate(limit);
                passed.push(candidate);
            }
            Verdict::Less(less) => candidates.push(less),
            Verdict::None => {}
        }
    }
    chosen.extend(repeats);

    let page = limit.min(FIRST_PAGE);
    let first_page = chosen.get(..page).unwrap_or_default().iter().map(|it| it.candidate);
    if let Some(best) = first_page.reduce(Candidate::with_the_most_of) {
        let on_subject = candidates.into_iter().chain(passed).filter(|it| it.is_like(&best));
        promote(&mut chosen, page, newest(on_subject, page * NEWEST / FIRST_PAGE, &mut read)?);
    }
    let mut ceiling = f64::INFINITY;
    let hits = chosen.into_iter().take(limit).map(|Chosen { hit, .. }| {
        ceiling = ceiling.min(hit.score);
        Hit { score: ceiling, ..hit }
    });
    Ok(hits.collect())
}

impl Candidate {
    fn with_the_most_of(self, other: Self) -> Self {
        let coverage = self.coverage.max(other.coverage);
        Self { coverage, closeness: self.closeness.max(other.closeness), ..self }
    }

    fn is_like(&self, best: &Self) -> bool {
        let has = |share: f32, own: f32, best: f32| best > 0.0 && own >= best * share;
        self.exact & best.exact == best.exact
            && (best.exact != 0
                || has(OF_THE_WORDS, self.coverage, best.coverage)
                || has(OF_THE_MEANING, self.closeness, best.closeness))
    }
}

/// The newest few that differ in their texts. Only its event tells a candidate's time, so those are
/// read that stand last in the sessions that were written last.
fn newest(
    candidates: impl Iterator<Item = Candidate>,
    count: usize,
    read: &mut impl FnMut(Candidate) -> Result<Verdict>,
) -> Result<Vec<Chosen>> {
    let by_place = candidates.into_group_map_by(|candidate| candidate.place);
    let mut found = Vec::new();
    for (_, candidates) in by_place.into_iter().k_largest_by_key(NEWEST_PLACES, |it| it.0) {
        let mut texts = HashSet::new();
        for candidate in candidates.into_iter().k_largest_by_key(NEWEST_TRIED, |it| it.seq) {
            if texts.len() == count {
                break;
            }
            if let Verdict::Hit(hit, fingerprint) = read(candidate)?
                && texts.insert(fingerprint)
            {
                found.push(Chosen { candidate, hit: *hit, fingerprint });
            }
        }
    }
    let time = |it: &Chosen| it.hit.event.timestamp.unwrap_or_default();
    found.sort_by(|a, b| time(b).total_cmp(&time(a)));
    Ok(found.into_iter().unique_by(|it| it.fingerprint).take(count).collect())
}

/// Puts each of the newest at the end of the first page, unless that shows it already.
fn promote(chosen: &mut Vec<Chosen>, page: usize, newest: Vec<Chosen>) {
    let mut kept = Vec::new();
    for new in newest {
        let candidate = new.candidate;
        if !chosen[..page].iter().any(|it| it.shows(&candidate)) {
            chosen.retain(|it| {
                (it.candidate.place, it.candidate.seq) != (candidate.place, candidate.seq)
            });
            let is_spare = |it: &Chosen| !kept.iter().any(|newer| it.shows(newer));
            let Some(last) = chosen[..page].iter().rposition(is_spare) else { return };
            let displaced = chosen.remove(last);
            chosen.splice(page - 1..page - 1, [new, displaced]);
        }
        kept.push(candidate);
    }
}
