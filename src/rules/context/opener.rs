//! The request that opened the running invocation. A prompt has it even once it is covered.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::format::record::{self, Invocation, NumberedEvent};
use crate::ledger::Ledger;
use crate::render;
use crate::rules::compaction::summary::{self, Attachment};
use crate::rules::invocation::stored as invocations;
use crate::rules::log::stored;
use crate::types::error::Result;
use crate::types::event::LoggedEvent;

/// A larger request is kept only where its invocation is plainly not over.
const SMALL_BYTES: usize = 64 << 10;
const OPENING_MAX_EVENTS: u64 = 8;

/// An event's invocation, if that may still be running. One that no checkpoint began never ends.
fn running(ledger: &Ledger, event: &LoggedEvent) -> Result<Option<Invocation>> {
    let Some(id) = &event.invocation_id else { return Ok(None) };
    Ok(invocations::get(ledger, id)?.filter(|run| run.is_unfinished() || !run.is_begun()))
}

fn first_live(ledger: &Ledger, from: u64, backward: bool) -> Result<Option<LoggedEvent>> {
    let mut events = stored::events(ledger, from..=ledger.head.last_seq, backward, 1)?;
    events.find(|event| event.as_ref().map_or(true, LoggedEvent::is_live)).transpose()
}

fn is_request(event: &LoggedEvent) -> bool {
    event.is_summarizable() && event.calls.is_empty() && event.results.is_empty()
}

/// The positions at which an invocation's request may lie.
fn opening(run: &Invocation) -> RangeInclusive<u64> {
    run.first_seq..=run.first_seq.saturating_add(OPENING_MAX_EVENTS - 1)
}

/// An invocation's request, up to a position: its first event that says anything, and the user's
/// that follow at once. `copies` stand in for those that were pruned.
fn request(
    ledger: &Ledger,
    run: &Invocation,
    up_to: u64,
    copies: &[NumberedEvent],
) -> Result<Vec<LoggedEvent>> {
    let mut request = Vec::new();
    for seq in opening(run).take_while(|seq| *seq <= up_to) {
        let copy = || copies.iter().find(|it| it.seq == seq).cloned().map(LoggedEvent::from);
        let event = stored::get(ledger, seq)?.or_else(copy);
        let Some(event) = event.filter(|it| it.invocation_id.as_ref() == Some(&run.id)) else {
            continue;
        };
        if !is_request(&event) || !(request.is_empty() || event.author == "user") {
            break;
        }
        request.extend((!render::for_model(&event).is_empty()).then_some(event));
    }
    Ok(request)
}

/// The openers for a summary that ends at `last_seq` to keep a copy of, since the events themselves
/// may be pruned: that of the invocation which its end cuts through, and that of the newest.
pub(crate) fn to_keep(
    ledger: &Ledger,
    previous: Option<&record::Summary>,
    last_seq: u64,
) -> Result<Vec<NumberedEvent>> {
    let newest = first_live(ledger, *ledger.uncovered().start(), true)?;
    let mut openers = BTreeMap::new();
    for later in first_live(ledger, last_seq + 1, false)?.into_iter().chain(newest) {
        let Some(run) = running(ledger, &later)?.filter(|run| run.first_seq <= last_seq) else {
            continue;
        };
        let goes_on = run.is_unfinished() || !is_request(&later) || later.seq.0 == run.first_seq;
        let kept = request(ledger, &run, last_seq, previous.map_or(&[], |it| &it.openers))?;
        let kept = kept.iter().filter(|it| goes_on || it.payload.len() <= SMALL_BYTES);
        openers.extend(kept.map(|opener| (opener.seq, NumberedEvent::from(opener))));
    }
    Ok(openers.into_values().collect())
}

/// The covered openers that a prompt shows, given the newest event in it. With `all_kept` those that
/// the summary keeps stay after their invocations end, so that the prompt's start does not change.
pub(super) fn to_show(
    ledger: &Ledger,
    summary: &record::Summary,
    newest: Option<&LoggedEvent>,
    all_kept: bool,
) -> Result<Vec<LoggedEvent>> {
    let run = newest.map(|event| running(ledger, event)).transpose()?.flatten();
    let is_all = all_kept || newest.is_none();
    let may_be_its = |seq: &u64| run.as_ref().is_some_and(|run| opening(run).contains(seq));
    let mut openers = Vec::new();
    if summary.opener_seqs.iter().any(|seq| is_all || may_be_its(seq)) {
        let kept = summary::with(ledger, summary.clone(), &[Attachment::Openers])?.openers;
        openers.extend(kept.into_iter().map(LoggedEvent::from));
        openers.retain(|it| is_all || it.invocation_id.as_ref() == run.as_ref().map(|run| &run.id));
    }
    // An unfinished invocation's events are never pruned, so it needs no copy.
    if let Some(run) = run.as_ref().filter(|run| run.is_unfinished()) {
        openers.extend(request(ledger, run, summary.last_seq, &[])?);
    }
    Ok(openers)
}
