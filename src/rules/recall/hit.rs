//! What a search finds: an event whose own text bears the index out, and a snippet of that.

use std::collections::BTreeSet;

use serde::Serialize;

use super::query::Query;
use super::words::{Terms, Word, words};
use crate::render::clip;
use crate::types::event::{LoggedEvent, Seq};

const SNIPPET_CHARS: usize = 300;
/// How much of a snippet comes before its first match, and how far its other matches may lie.
const LEAD_BYTES: usize = 80;
const REACH_BYTES: usize = 200;
/// Only so many matches are tried as a snippet's first.
const STARTS_MAX: usize = 500;

/// An event that a search found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// The id of its session.
    pub session: String,
    /// Its position.
    pub seq: Seq,
    /// Higher is better. Scores compare only within one search.
    pub score: f64,
    /// The part of its text that matches best, on one line.
    pub snippet: String,
    /// The event. For a summary it is a stand-in by the author `summary`, with the summary's text.
    pub event: LoggedEvent,
    /// Its neighbours, oldest first.
    pub around: Vec<LoggedEvent>,
    /// Set if it is a summary of pruned events: it covers the positions from this one to `seq`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary_from: Option<Seq>,
}

/// What a text really has of a query.
pub(super) struct Match {
    /// A bit for each exact thing.
    pub exact: u32,
    /// Where it matches best.
    at: usize,
}

impl Match {
    pub fn find(text: &str, query: &Query, weights: &[f32], terms: &mut Terms) -> Option<Self> {
        let words = words(text);
        let places = Vec::from_iter(query.exact.iter().map(|exact| exact.find(&words)));
        let exact = places.iter().rev().fold(0, |bits, at| bits << 1 | u32::from(at.is_some()));
        if let Some(at) = places.into_iter().flatten().next() {
            return Some(Self { exact, at });
        }
        let wanted = |(term, word): (_, Word)| {
            Some((word.at, query.words.iter().position(|wanted| *wanted == term)?))
        };
        let mut matches = Vec::from_iter(terms.of_all(&words).into_iter().filter_map(wanted));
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
        Some(Self { exact, at: matches[best].0 })
    }

    /// The text begins with `skipped` bytes that no snippet shows.
    pub fn snippet(&self, text: &str, skipped: usize) -> String {
        let (text, at) = (&text[skipped..], self.at.saturating_sub(skipped));
        if at <= LEAD_BYTES || text.len() <= SNIPPET_CHARS {
            return clip(text, SNIPPET_CHARS);
        }
        let lead = (at - LEAD_BYTES..=at).find(|at| text.is_char_boundary(*at)).unwrap_or(at);
        let start = text[lead..at].find(char::is_whitespace).map_or(lead, |gap| lead + gap);
        format!("…{}", clip(&text[start..], SNIPPET_CHARS - 1))
    }
}
