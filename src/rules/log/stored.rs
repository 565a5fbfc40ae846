//! Events as they are stored, and the ways in which rules read them back.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::undone::Undone;
use crate::format::frame::unframe;
use crate::format::key::{Key, Space};
use crate::format::record;
use crate::ledger::Ledger;
use crate::types::error::{Error, Result};
use crate::types::event::{Event, LoggedEvent, Seq};

/// The stored events of a span, undone ones included. It skips what retention removed, and
/// reports any other gap as damage.
pub(crate) fn events(
    ledger: &Ledger,
    span: RangeInclusive<u64>,
    backward: bool,
    expecting: usize,
) -> Result<impl Iterator<Item = Result<LoggedEvent>>> {
    let undone = Undone::load(ledger, *span.start())?;
    let rows = ledger.view.rows(ledger.keys.span(Space::Event, span.clone()));
    let mut records = rows.backward(backward).expecting(expecting).decoded();
    // A span may reach past the log's end, as an invocation's can in a fork.
    let mut due = (*span.start()).max(ledger.progress().last_pruned + 1)
        ..=(*span.end()).min(ledger.head.last_seq);
    Ok(std::iter::from_fn(move || {
        let event = match records.next().transpose() {
            Ok(record) => record.map(|(key, record)| logged(key.position(), record, &undone)),
            Err(error) => return Some(Err(error)),
        };
        let is_survivor = event.as_ref().is_some_and(|event| event.seq.0 < *due.start());
        if is_survivor && (!backward || due.is_empty()) {
            return event.map(Ok);
        }
        match if backward { due.next_back() } else { due.next() } {
            Some(seq) if event.as_ref().is_none_or(|event| event.seq.0 != seq) => {
                Some(Err(missing(ledger, seq)))
            }
            _ => event.map(Ok),
        }
    }))
}

/// All the stored events of a span, oldest first.
pub(crate) fn forward(
    ledger: &Ledger,
    span: RangeInclusive<u64>,
) -> Result<impl Iterator<Item = Result<LoggedEvent>>> {
    events(ledger, span, false, usize::MAX)
}

/// The live events that no summary covers, newest first.
pub(crate) fn newest_live(ledger: &Ledger) -> Result<impl Iterator<Item = Result<LoggedEvent>>> {
    let events = events(ledger, ledger.uncovered(), true, 64)?;
    Ok(events.filter(|event| event.as_ref().map_or(true, LoggedEvent::is_live)))
}

/// Every event of a span, oldest first, or [`Error::Pruned`] where one is gone.
pub(crate) fn unbroken(
    ledger: &Ledger,
    span: RangeInclusive<u64>,
) -> Result<impl Iterator<Item = Result<LoggedEvent>>> {
    let mut events = forward(ledger, span.clone())?;
    Ok(span.map(move |seq| {
        let event = events.next().transpose()?;
        event.filter(|event| event.seq.0 == seq).ok_or_else(|| pruned(ledger, seq))
    }))
}

/// The event at a position, unless retention removed it.
pub(crate) fn get(ledger: &Ledger, seq: u64) -> Result<Option<LoggedEvent>> {
    events(ledger, seq..=seq, false, 1)?.next().transpose()
}

/// As [`get`], without a scan, for a caller that knows what is undone and what must be there.
pub(crate) fn at(ledger: &Ledger, seq: u64, undone: &Undone) -> Result<Option<LoggedEvent>> {
    let record = ledger.view.get(&ledger.keys.at(Space::Event, seq))?;
    Ok(record.map(|record| logged(seq, record, undone)))
}

/// The events at some positions, in one round trip. Only retention may have removed one.
pub(crate) fn many(
    ledger: &Ledger,
    positions: &[u64],
    undone: &Undone,
) -> Result<Vec<Option<LoggedEvent>>> {
    let keys = Vec::from_iter(positions.iter().map(|seq| ledger.keys.at(Space::Event, *seq)));
    let unbroken = ledger.progress().last_pruned + 1..=ledger.head.last_seq;
    let decode = |(key, value): (&Key, Option<_>)| match (key.position(), value) {
        (seq, Some(value)) => Ok(Some(logged(seq, unframe(key, &value)?, undone))),
        (seq, None) if unbroken.contains(&seq) => Err(missing(ledger, seq)),
        _ => Ok(None),
    };
    keys.iter().zip(ledger.view.get_many_raw(&keys)?).map(decode).collect()
}

/// The live events before one that make the calls which it answers, newest first.
pub(crate) fn callers(ledger: &Ledger, event: &Event, seq: u64) -> Result<Vec<LoggedEvent>> {
    /// How far back a call is looked for.
    const MAX_DISTANCE: u64 = 256;
    let mut unmatched: HashSet<_> = event.results.iter().map(|result| &result.id).collect();
    let mut earlier = events(ledger, seq.saturating_sub(MAX_DISTANCE).max(1)..=seq - 1, true, 2)?;
    let mut callers = Vec::new();
    while !unmatched.is_empty()
        && let Some(caller) = earlier.next().transpose()?
    {
        if caller.is_live() && caller.calls.iter().filter(|it| unmatched.remove(&it.id)).count() > 0
        {
            callers.push(caller);
        }
    }
    Ok(callers)
}

pub(crate) fn pruned(ledger: &Ledger, seq: u64) -> Error {
    Error::Pruned { requested: Seq(seq), oldest: Seq(ledger.progress().last_pruned + 1) }
}

pub(crate) fn missing(ledger: &Ledger, seq: u64) -> Error {
    Error::corrupt(format!("event {seq} of {} is missing", ledger.head.key()))
}

pub(crate) fn past_the_end(ledger: &Ledger, seq: u64) -> Error {
    Error::invalid(format!("there is no position {seq}: the log ends at {}", ledger.head.last_seq))
}

fn logged(seq: u64, record: record::Event, undone: &Undone) -> LoggedEvent {
    LoggedEvent { rewound: undone.contains(seq), ..LoggedEvent::from_record(seq, record) }
}
