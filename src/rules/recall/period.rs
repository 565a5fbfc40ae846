//! A search without words: the events between two times.

use std::ops::RangeInclusive;

use super::hit::Hit;
use super::request::Search;
use super::scope::Searched;
use super::search::Sessions;
use super::{index, pieces};
use crate::ledger::Ledger;
use crate::render::recall;
use crate::rules::log::stored;
use crate::types::error::Result;

/// The first events from `since` on, or without that the last ones before `until`, the newest first.
pub(super) fn hits(sessions: &mut Sessions, search: &Search) -> Result<Vec<Hit>> {
    let (mut hits, backward) = (Vec::new(), search.only.since.is_none());
    if backward && search.only.until.is_none() {
        return Ok(hits);
    }
    let time =
        |hit: &Hit| hit.event.timestamp.unwrap_or_default() * if backward { -1.0 } else { 1.0 };
    for session in 0..sessions.searched.len() {
        let (span, searched) = (sessions.span(session, search), &sessions.searched[session]);
        let ledger = sessions.ledger(session);
        // Only what is nearer than the last of a full list can still get on it.
        let bound = hits.last().filter(|_| hits.len() == search.limit).map_or(f64::INFINITY, time);
        for mut hit in in_session(&ledger, searched, search, span, backward)? {
            if time(&hit) < bound {
                hit.surround(&ledger, search, searched)?;
                hits.push(hit);
            }
        }
        hits.sort_by(|a, b| time(a).total_cmp(&time(b)));
        hits.truncate(search.limit);
    }
    Ok(hits)
}

fn in_session(
    ledger: &Ledger,
    searched: &Searched,
    search: &Search,
    span: RangeInclusive<u64>,
    backward: bool,
) -> Result<Vec<Hit>> {
    let (mut outside, times) = (index::pieces(ledger)?, search.only.times());
    outside.retain(|piece| piece.latest < times.start || times.end <= piece.earliest);
    let mut spans = pieces::gaps(&outside, *span.start(), *span.end());
    if backward {
        spans.reverse();
    }
    let mut hits = Vec::new();
    for span in spans {
        let mut events = stored::events(ledger, span, backward, search.limit)?;
        while hits.len() < search.limit
            && let Some(event) = events.next().transpose()?
        {
            if event.is_live()
                && search.only.admits(ledger, &event)?
                && searched.path(ledger, &search.only)?.is_none_or(|path| path.has(event.seq.0))
            {
                let event = search.only.trim(event);
                let text = recall::searchable(&event);
                hits.extend((!text.is_empty()).then(|| Hit::new(ledger, event, &text)));
            }
        }
    }
    Ok(hits)
}
