//! The rule for a search, in one session or in several.

use std::ops::RangeInclusive;

use super::fusion::{self, Meaning};
use super::hit::{Hit, Match};
use super::matches::Matches;
use super::page::{self, Verdict};
use super::postings::{Postings, document};
use super::query::Query;
use super::ranking::{Candidate, Tally, Weights};
use super::request::{Asked, QueryVector, Search};
use super::scope::Searched;
use super::terms::Terms;
use super::vectors::{self, chunks};
use super::{index, period};
use crate::dialect::MARKER;
use crate::format::key::Key;
use crate::format::record::{self, Head};
use crate::ledger::Ledger;
use crate::ledger::view::View;
use crate::rules::compaction::summary;
use crate::rules::log::selection::Viewer;
use crate::rules::log::stored;
use crate::rules::log::undone::Undone;
use crate::rules::session::target::Target;
use crate::types::clock::Present;
use crate::types::error::Result;
use crate::types::event::{Event, LoggedEvent, Seq};

/// An agent's query often repeats a word of the message that it answers, typo and all. So that word
/// is guessed at even if the newest few events have it.
const JUST_SAID_EVENTS: u64 = 6;

/// One search. It may be given its sessions in several rounds, and then knows from the earlier ones
/// how rare each word is.
pub(crate) struct Searcher<'a> {
    search: &'a Search,
    vector: Option<&'a QueryVector>,
    query: Query,
    terms: Terms,
    tally: Tally,
}

/// The sessions of a round, and the snapshot in which they are read.
pub(crate) struct Sessions<'a, 'r> {
    pub view: &'a mut View<'r>,
    /// The most recently written last.
    pub searched: &'a [Searched],
    pub present: Present<'a>,
}

/// A session's log, or one of its summaries.
pub(super) struct Place {
    /// Its place among the sessions.
    pub session: usize,
    pub span: RangeInclusive<u64>,
    pub summary: Option<LoggedEvent>,
    pub undone: Undone,
    matches: Matches,
}

impl<'r> Sessions<'_, 'r> {
    pub fn ledger(&mut self, session: usize) -> Ledger<'_, 'r> {
        let Searched { partition, head, .. } = &self.searched[session];
        Ledger::new(self.view, *partition, head.clone(), self.present)
    }

    /// Reads some records of every session in a few round trips.
    fn prefetch(&mut self, keys: impl Fn(&Ledger) -> Result<Vec<Key>>) -> Result<()> {
        const KEYS_AT_ONCE: usize = 2000;
        let (mut wanted, count) = (Vec::new(), self.searched.len());
        for session in 0..count {
            wanted.extend(keys(&self.ledger(session))?);
            if wanted.len() >= KEYS_AT_ONCE || session + 1 == count {
                self.view.prefetch(std::mem::take(&mut wanted))?;
            }
        }
        Ok(())
    }

    /// The sessions whose indexes are worth bringing up to date, each with whether to leave nothing
    /// out. The one that lacks the most comes first.
    pub fn unindexed(&mut self) -> Result<Vec<(Target, bool)>> {
        /// In so many sessions, even a few events each take long to scan.
        const MANY: usize = 16;
        self.prefetch(|ledger| Ok(Vec::from_iter(index::catalog_key(ledger))))?;
        let (mut behind, count) = (Vec::new(), self.searched.len());
        for session in 0..count {
            let all = count >= MANY && session + 1 < count;
            let gap = index::due(&self.ledger(session), all)?;
            behind.extend(gap.map(|gap| (gap.end() - gap.start(), session, all)));
        }
        behind.sort_unstable_by(|a, b| b.cmp(a));
        let target = |head: &Head| Target::published(&head.key(), Some(head.incarnation));
        Ok(behind.into_iter().map(|(_, at, all)| (target(&self.searched[at].head), all)).collect())
    }

    pub(super) fn span(&self, session: usize, search: &Search) -> RangeInclusive<u64> {
        let last = search.to.map_or(u64::MAX, |to| to.0).min(self.searched[session].through);
        search.from.map_or(1, |from| from.0.max(1))..=last
    }
}

impl<'a> Searcher<'a> {
    pub fn new(Asked { search, vector }: &'a Asked) -> Self {
        let mut terms = Terms::new();
        let query = Query::parse(&search.query, &mut terms);
        let vector = vector.as_ref().filter(|_| fusion::is_for_meaning(search));
        Self { search, vector, query, terms, tally: Tally::default() }
    }

    /// The best hits in some sessions. Of equal ones, those in a later session come first.
    pub fn round(&mut self, sessions: &mut Sessions) -> Result<Vec<Hit>> {
        if self.query.is_empty() {
            return period::hits(sessions, self.search);
        }
        if sessions.searched.len() > 1 {
            sessions.prefetch(|ledger| index::small_records(ledger, &self.query))?;
        }
        let (query, places) = self.look_up(sessions)?;
        places.iter().for_each(|place| self.tally.add(&query, &place.matches));
        let weights = Weights::new(&query, &self.tally);
        let mut candidates = Vec::from_iter(places.iter().enumerate().map(|(at, place)| {
            let mut candidates = weights.candidates(&place.matches, at);
            candidates.retain(|it| place.span.contains(&it.seq) && place.undone.is_live(it.seq));
            candidates
        }));

        let mut meaning = None;
        if let Some(vector) = self.vector {
            sessions.prefetch(|ledger| Ok(Vec::from_iter(vectors::catalog_key(ledger))))?;
            if sessions.searched.len() > 1 {
                sessions.prefetch(|ledger| vectors::small_records(ledger, &vector.model))?;
            }
            meaning = Meaning::measure(sessions, &places, self.search, vector)?;
        }
        let candidates = match &mut meaning {
            Some(meaning) => meaning.fuse(sessions, &places, &candidates, &weights)?,
            None => candidates.drain(..).flatten().filter(Candidate::is_match).collect(),
        };
        let (search, terms, meaning) = (self.search, &mut self.terms, meaning.as_ref());
        let mut judge = Judge { sessions, places: &places, search, query, weights, meaning, terms };
        page::fill(candidates, search.limit, |candidate| judge.read(candidate))
    }

    /// The query, with guesses for its words that nothing has, and what each place has of it.
    fn look_up(&mut self, sessions: &mut Sessions) -> Result<(Query, Vec<Place>)> {
        let places = places(sessions, &self.query, self.search)?;
        let is_missing = |word| {
            !places.iter().any(|place| {
                let is_own = self.search.only.viewer.is_some()
                    && place.session + 1 == sessions.searched.len()
                    && place.summary.is_none();
                let skipped = if is_own { JUST_SAID_EVENTS } else { 0 };
                place.matches.has_word(word, place.span.end().saturating_sub(skipped))
            })
        };
        Ok(match self.query.with_guesses(is_missing, &mut self.terms) {
            Some(query) => {
                let places = self::places(sessions, &query, self.search)?;
                (query, places)
            }
            None => (self.query.clone(), places),
        })
    }
}

fn places(sessions: &mut Sessions, query: &Query, search: &Search) -> Result<Vec<Place>> {
    let mut places = Vec::new();
    for session in 0..sessions.searched.len() {
        let (span, through) = (sessions.span(session, search), sessions.searched[session].through);
        let ledger = sessions.ledger(session);
        let last_pruned = ledger.progress().last_pruned;
        let summaries = if last_pruned > 0 { summary::live(&ledger)? } else { Vec::new() };
        for summary in summaries.iter().filter(|it| it.first_seq <= last_pruned) {
            let (first, last) = (summary.first_seq, summary.last_seq);
            if last <= through && search.has(first, last) {
                let event = stand_in(summary, search.only.viewer.as_ref());
                let (mut postings, mut matches) = (Postings::new(last), Matches::default());
                postings.add(&event, &mut Terms::new());
                matches.add(&postings, query)?;
                let (summary, undone) = (Some(event), Undone::default());
                places.push(Place { session, span: first..=last, summary, undone, matches });
            }
        }
        let matches = Matches::in_log(&ledger, query, span.clone())?;
        places.push(Place {
            session,
            span,
            summary: None,
            undone: Undone::load(&ledger, 1)?,
            matches,
        });
    }
    Ok(places)
}

/// A summary as an event, with only the parts that a viewer may read.
fn stand_in(summary: &record::Summary, viewer: Option<&Viewer>) -> LoggedEvent {
    let text = match viewer.filter(|_| !summary.branches.is_empty()) {
        Some(viewer) => {
            let parts = summary.branches.iter().filter(|(branch, _)| viewer.sees_branch(branch));
            Vec::from_iter(parts.map(|(_, text)| text.as_str())).join("\n\n")
        }
        None => summary.text.clone(),
    };
    let id = format!("summary-{}-{}", summary.first_seq, summary.last_seq);
    let time = summary.last_timestamp.unwrap_or(summary.created_at as f64 / 1e6);
    let event = Event::text("summary", &text).id(id).timestamp(time);
    let redacted = summary.text == MARKER;
    LoggedEvent { redacted, ..LoggedEvent::new(Seq(summary.last_seq), event) }
}

/// Reads a candidate's event, to see whether it bears the index out.
struct Judge<'a, 's, 'r> {
    sessions: &'a mut Sessions<'s, 'r>,
    places: &'a [Place],
    search: &'a Search,
    query: Query,
    weights: Weights,
    meaning: Option<&'a Meaning>,
    terms: &'a mut Terms,
}

impl Judge<'_, '_, '_> {
    fn read(&mut self, candidate: Candidate) -> Result<Verdict> {
        let (place, only) = (&self.places[candidate.place], &self.search.only);
        let searched = &self.sessions.searched[place.session];
        let ledger = self.sessions.ledger(place.session);
        if searched.path(&ledger, only)?.is_some_and(|path| !path.has(candidate.seq)) {
            return Ok(Verdict::None);
        }
        let event = match &place.summary {
            Some(event) => event.clone(),
            None => stored::at(&ledger, candidate.seq, &place.undone)?
                .ok_or_else(|| stored::missing(&ledger, candidate.seq))?,
        };
        if !only.admits(&ledger, &event)? {
            return Ok(Verdict::None);
        }
        let event = only.trim(event);
        let (document, skipped) = (document(&event), event.author.len() + 1);
        let Some(text) = document.get(skipped..) else { return Ok(Verdict::None) };
        let found = candidate.is_match().then(|| {
            Match::find((&document, skipped), &self.query, &self.weights.words, self.terms)
        });
        let exact = found.iter().flatten().next().map_or(0, |found| found.exact);
        if candidate.exact & !exact != 0 {
            // It has the words of an exact thing, but not in their order.
            return Ok(Verdict::Less(self.weights.with_exact(candidate, exact)));
        }
        let mut hit = Hit::new(&ledger, event, text);
        if let Some(found) = found.flatten() {
            hit.show_match(text, found.at);
        } else if let Some(meaning) = self.meaning
            && let Some(best) = meaning.best_chunk(&ledger, candidate)?
        {
            let chunk = chunks::of(text).nth(best).unwrap_or(0..text.len().min(chunks::MAX_BYTES));
            let end = (chunk.end..).find(|at| text.is_char_boundary(*at)).unwrap_or(chunk.end);
            hit.show_from(&text[..end], chunk.start, chunks::MAX_BYTES + 1);
            hit.by_meaning = true;
        } else {
            return Ok(Verdict::None);
        }
        hit.score = candidate.score.into();
        hit.summary_from = place.summary.as_ref().map(|_| Seq(*place.span.start()));
        hit.surround(&ledger, self.search, searched)?;
        Ok(Verdict::Hit(Box::new(hit), page::fingerprint(text)))
    }
}
