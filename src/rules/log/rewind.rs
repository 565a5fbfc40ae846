//! Rewinding: a marker at the end of the log undoes everything from an earlier position on.

use super::receipt::{self, Identity};
use super::undone::Undone;
use super::{append, stored};
use crate::format::record;
use crate::ledger::Ledger;
use crate::rules::{compaction, invocation, state};
use crate::types::append::Position;
use crate::types::error::{Error, Result};
use crate::types::event::{Event, Point, Seq};
use crate::types::state::StateDelta;

/// The author of the markers that the store writes itself.
const AUTHOR: &str = "longlog";

/// Appends a marker whose delta takes the session's own state back.
pub(crate) fn rewind(ledger: &mut Ledger, before: &Point, id: &str) -> Result<Position> {
    let marker = Event { rewind: Some(before.clone()), ..Event::default().id(id).author(AUTHOR) };
    marker.check()?;
    let marker = marker.to_record();
    let identity = Identity::of_event(&marker);
    if let Some(receipt) = identity.earlier(ledger)? {
        return Ok(Position { id: id.to_owned(), seq: Seq(receipt.seq), retried: true });
    }

    let target = live_target(ledger, before)?;
    let state_delta = state_change(ledger, target)?;
    undo(ledger, target)?;
    let added = record::Event { rewinds_to: Some(target), ..record::Event::default() };
    let seq = append::push(ledger, &record::Event { state_delta, ..marker }, added, &identity)?;
    ledger.touched = true;
    Ok(Position { id: id.to_owned(), seq, retried: false })
}

/// Does what a framework's own marker says, and returns the first position that it undoes.
/// Frameworks' logs hold markers whose target is unknown or already undone, so neither is an error.
pub(super) fn as_marked(ledger: &mut Ledger, before: &Point) -> Result<u64> {
    let Some(target) = locate(ledger, before)? else {
        return Ok(ledger.head.last_seq + 1);
    };
    check_reach(ledger, target)?;
    undo(ledger, target)?;
    Ok(target)
}

/// The position of a point that can be gone back to.
pub(crate) fn live_target(ledger: &Ledger, before: &Point) -> Result<u64> {
    let target = locate(ledger, before)?.ok_or_else(|| match before {
        Point::Seq(Seq(0)) => Error::invalid("events are numbered from 1"),
        Point::Seq(seq) => stored::past_the_end(ledger, seq.0),
        Point::Event(id) => Error::EventNotFound { id: id.clone() },
        Point::Invocation(id) => Error::InvocationNotFound { id: id.clone() },
    })?;
    check_reach(ledger, target)?;
    if !Undone::load(ledger, target)?.is_live(target) {
        return Err(Error::Rewound { seq: Seq(target) });
    }
    Ok(target)
}

fn locate(ledger: &Ledger, point: &Point) -> Result<Option<u64>> {
    let seq = match point {
        Point::Seq(seq) => Some(seq.0),
        Point::Event(id) => receipt::position_of(ledger, id)?,
        Point::Invocation(id) => invocation::stored::get(ledger, id)?.map(|run| run.first_seq),
    };
    Ok(seq.filter(|seq| (1..=ledger.head.last_seq).contains(seq)))
}

fn check_reach(ledger: &Ledger, target: u64) -> Result<()> {
    let Seq(oldest) = ledger.head.info().reach();
    if target < oldest {
        return Err(Error::Pruned { requested: Seq(target), oldest: Seq(oldest) });
    }
    Ok(())
}

/// What takes the session's own keys back to how they were before `target`.
pub(crate) fn state_change(ledger: &Ledger, target: u64) -> Result<Vec<record::Assignment>> {
    let then = state::replay::state_at(ledger, target - 1)?;
    Ok(StateDelta::between(&state::scope::own(ledger)?, &then).to_record())
}

/// Takes the summaries, the standing events and the invocations back to how they were before `target`.
pub(crate) fn undo(ledger: &mut Ledger, target: u64) -> Result<()> {
    compaction::summary::drop_from(ledger, target)?;
    compaction::snapshot::restore_live(ledger)?;
    ledger.head.standing.retain(|entry| entry.seq < target);
    invocation::undo::undo_from(ledger, target)
}
