//! What a search finds: an event whose own text bears the index out, and a snippet of that.

use std::collections::BTreeSet;

use serde::Serialize;

use super::query::Query;
use super::request::Search;
use super::scope::Searched;
use super::terms::Terms;
use super::words::{Word, words};
use crate::dialect::Log;
use crate::ledger::Ledger;
use crate::render::clip;
use crate::rules::log::stored;
use crate::types::error::Result;
use crate::types::event::{LoggedEvent, Seq};
use crate::types::session::SessionKey;

const SNIPPET_CHARS: usize = 300;
/// How much of a snippet comes before its first match, and how far its other matches may lie.
const LEAD_BYTES: usize = 80;
const REACH_BYTES: usize = 200;
/// Only so many matches are tried as a snippet's first.
const STARTS_MAX: usize = 500;
/// How far from a hit its neighbours are looked for, past those that are undone or hidden.
const AROUND_MAX_DISTANCE: u64 = 256;

/// An event that a search found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// The app of its session.
    pub app: String,
    /// The user of its session.
    pub user: String,
    /// The id of its session.
    pub session: String,
    /// Its position.
    pub seq: Seq,
    /// Higher is better. Scores compare only within one search.
    pub score: f64,
    /// The part of its text that matches best, on one line.
    pub snippet: String,
    /// Where the snippet begins, in characters of the text that the tool `read_history` gives.
    pub offset: usize,
    /// Whether it was found by its meaning alone, and has no word of the query.
    pub by_meaning: bool,
    /// The event. For a summary it is a stand-in by the author `summary`, with the summary's text.
    pub event: LoggedEvent,
    /// Its neighbours, oldest first.
    pub around: Vec<LoggedEvent>,
    /// Set if it is a summary of pruned events: it covers the positions from this one to `seq`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary_from: Option<Seq>,
}

impl Hit {
    /// The name of its session.
    pub fn key(&self) -> SessionKey {
        (&self.app, &self.user, &self.session).into()
    }

    /// An event that shows the start of its text, and has no score and no neighbours yet.
    pub(super) fn new(ledger: &Ledger, event: LoggedEvent, text: &str) -> Self {
        let SessionKey { app, user, id } = ledger.head.key();
        Self {
            app,
            user,
            session: id,
            seq: event.seq,
            score: 0.0,
            snippet: clip(text, SNIPPET_CHARS),
            offset: 0,
            by_meaning: false,
            event,
            around: Vec::new(),
            summary_from: None,
        }
    }

    /// Has it show its text from a byte on.
    pub(super) fn show_from(&mut self, text: &str, start: usize, max_chars: usize) {
        self.offset = text[..start].chars().count();
        self.snippet = match start {
            0 => clip(text, max_chars),
            _ => format!("…{}", clip(&text[start..], max_chars - 1)),
        };
    }

    /// Has it show a little of what comes before a match.
    pub(super) fn show_match(&mut self, text: &str, at: usize) {
        if at > LEAD_BYTES && text.len() > SNIPPET_CHARS {
            let lead = (at - LEAD_BYTES..=at).find(|at| text.is_char_boundary(*at)).unwrap_or(at);
            let start = text[lead..at].find(char::is_whitespace).map_or(lead, |gap| lead + gap);
            self.show_from(text, start, SNIPPET_CHARS);
        }
    }

    /// Gives it those of its neighbours that the search may show.
    pub(super) fn surround(
        &mut self,
        ledger: &Ledger,
        search: &Search,
        searched: &Searched,
    ) -> Result<()> {
        if search.around == 0 || self.summary_from.is_some() {
            return Ok(());
        }
        let (seq, through) = (self.seq.0, searched.through);
        if let Some(path) = searched.path(ledger, &search.only)? {
            self.around = ledger.at(&Vec::from_iter(path.around(seq, search.around)))?;
            self.around.sort_by_key(|event| event.seq);
            return Ok(());
        }
        let before = seq.saturating_sub(AROUND_MAX_DISTANCE).max(1)..=seq - 1;
        let after = seq + 1..=through.min(seq + AROUND_MAX_DISTANCE);
        for (span, backward) in [(before, true), (after, false)] {
            let is_wanted = |event: &LoggedEvent| event.is_live() && search.only.shows(event);
            let near = stored::events(ledger, span, backward, search.around)?;
            for event in near.filter(|it| it.as_ref().map_or(true, is_wanted)).take(search.around) {
                self.around.push(search.only.trim(event?));
            }
        }
        self.around.sort_by_key(|event| event.seq);
        Ok(())
    }
}

/// What a text really has of a query.
pub(super) struct Match {
    /// A bit for each exact thing.
    pub exact: u32,
    /// Where it matches best.
    pub at: usize,
}

impl Match {
    /// The document begins with `skipped` bytes that are not of its text.
    pub fn find(
        (document, skipped): (&str, usize),
        query: &Query,
        weights: &[f32],
        terms: &mut Terms,
    ) -> Option<Self> {
        let words = words(document);
        let places = Vec::from_iter(query.exact.iter().map(|exact| exact.find(&words)));
        let exact = places.iter().rev().fold(0, |bits, at| bits << 1 | u32::from(at.is_some()));
        if let Some(at) = places.into_iter().flatten().next() {
            return Some(Self { exact, at: at.saturating_sub(skipped) });
        }
        let wanted = |(term, word): (_, Word)| {
            let at = word.at;
            query.words_with(term).map(move |number| (at, number))
        };
        let (found, _) = terms.of_document(&words, skipped);
        let mut matches = Vec::from_iter(found.into_iter().flat_map(wanted));
        matches.sort_unstable();
        let worth = |from: usize| {
            let near = matches[from..].iter().take_while(|it| it.0 < matches[from].0 + REACH_BYTES);
            BTreeSet::from_iter(near.map(|it| it.1))
                .into_iter()
                .map(|word| weights[word])
                .sum::<f32>()
        };
        let starts = (0..matches.len().min(STARTS_MAX)).rev().map(|from| (from, worth(from)));
        let (best, _) = starts.max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(Self { exact, at: matches[best].0.saturating_sub(skipped) })
    }
}

/// Where a text has a query's words, in order and apart.
#[cfg(feature = "server")]
pub(crate) fn matches(text: &str, query: &str) -> Vec<std::ops::Range<usize>> {
    use itertools::Itertools;

    let mut terms = Terms::new();
    let query = Query::parse(query, &mut terms);
    let is_wanted = |term| {
        query.words_with(term).next().is_some()
            || query.exact.iter().any(|it| it.terms.contains(&term))
    };
    let found =
        terms.of_document(&words(text), 0).0.into_iter().filter(|(term, _)| is_wanted(*term));
    let spans = found.map(|(_, word)| word.at..word.end()).sorted_by_key(|span| span.start);
    spans
        .coalesce(|a, b| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) })
        .collect()
}
