//! A session as it stood right after one of its events, for the context of that time.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::standing;
use crate::format::key::Space;
use crate::format::record::{self, Forgotten, Head, Phase, Progress};
use crate::ledger::Ledger;
use crate::rules::compaction::{snapshot, summary};
use crate::rules::invocation::stored as invocations;
use crate::rules::log::stored;
use crate::rules::log::undone::Undone;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;

/// Past this many, the two oldest become one.
const FORGOTTEN_MAX: usize = 8;

/// Takes a ledger back, in a view that is never committed.
pub(crate) fn go_back(ledger: &mut Ledger, at: u64) -> Result<()> {
    if at > ledger.head.last_seq {
        return Err(stored::past_the_end(ledger, at));
    }
    if ledger.head.forgotten.iter().any(|span| (span.first_seq..=span.last_seq).contains(&at)) {
        return Err(unknown(at, "a rewind or a redaction has removed a summary of that time"));
    }
    let mut then = progress_at(ledger, at)?;
    let mut counted_to = then.compacted_at;
    // Removing summaries changed the progress too, unless a summary has come since.
    if let Some(removal) = ledger.head.forgotten.iter().rfind(|span| span.last_seq < at)
        && let Some(after) = removal.after.filter(|after| after.covered == then.covered)
    {
        (then, counted_to) = (after, removal.last_seq);
    }
    let was_rewound_since = at > 0 && Undone::load(ledger, at)?.contains(at);
    let markers = ledger.view.rows(ledger.keys.span(Space::Rewind, 0..=at));
    let marker = markers.backward(true).expecting(1).next().transpose()?;

    let now = ledger.progress();
    (ledger.head.last_seq, ledger.head.last_rewind) = (at, marker.map_or(0, |it| it.0.position()));
    ledger.head.progress =
        Some(Progress { last_pruned: now.last_pruned, pruned_count: now.pruned_count, ..then });
    snapshot::restore_live(ledger)?;
    standing::go_back(ledger, was_rewound_since)?;
    take_invocations_back(ledger, counted_to)
}

fn unknown(at: u64, why: &str) -> Error {
    Error::invalid(format!("the context at position {at} cannot be known: {why}"))
}

/// As the newest summary that was committed before the event left it.
fn progress_at(ledger: &Ledger, at: u64) -> Result<Progress> {
    let (head, now) = (&ledger.head, ledger.progress());
    if at > now.compacted_at || now.covered == 0 {
        let newest = summary::newest(ledger)?.and_then(|newest| newest.committed);
        return Ok(newest.unwrap_or(Progress { new_invocations: 0, ..now }));
    }
    // Events and summaries before this are gone, or may be.
    let kept_from = if head.keep_history { head.kept_from.max(1) } else { now.covered + 1 };
    let mut oldest = now.compacted_at + 1;
    let rows =
        ledger.view.rows(ledger.keys.span(Space::Summary, kept_from - 1..=at.max(kept_from)));
    for found in rows.backward(true).expecting(2).decoded::<record::Summary>() {
        let (_, summary) = found?;
        match summary.committed {
            Some(progress) if progress.compacted_at < at => return Ok(progress),
            Some(progress) => oldest = progress.compacted_at + 1,
            None if summary.last_seq >= at || summary.last_seq == now.covered => {}
            None => return Err(unknown(at, "an older longlog did not note when it summarized")),
        }
    }
    if kept_from > 1 && oldest > head.last_seq {
        return Err(unknown(at, "the history before the last compaction was not kept"));
    }
    if kept_from > 1 {
        return Err(Error::Pruned { requested: Seq(at), oldest: Seq(oldest) });
    }
    Ok(Progress::default())
}

/// Those that have ended since were still running, and those that began after `counted_to` count as new.
fn take_invocations_back(ledger: &mut Ledger, counted_to: u64) -> Result<()> {
    let carry = summary::carry(ledger, summary::newest(ledger)?.as_ref())?;
    let mut ids = BTreeSet::from_iter(carry.invocations);
    ids.extend(carry.calls.into_iter().filter_map(|calls| calls.invocation_id));
    for event in stored::unbroken(ledger, ledger.uncovered())? {
        ids.extend(event?.event.invocation_id);
    }
    let at = ledger.head.last_seq;
    for id in ids {
        let Some(mut run) = invocations::get(ledger, &id)? else { continue };
        ledger.progress_mut().new_invocations += u64::from(run.first_seq > counted_to);
        if run.is_begun() && (run.last_seq > at || (run.last_seq == at && run.is_given_up())) {
            run.set_phase(Phase::Active);
            ledger.view.put(ledger.keys.named(Space::Invocation, &id), &run);
        }
    }
    Ok(())
}

/// Notes that the summaries which end at some positions are about to go, and what that will leave.
pub(crate) fn forget(
    ledger: &mut Ledger,
    ends: RangeInclusive<u64>,
    after: Progress,
) -> Result<()> {
    let rows = ledger.view.rows(ledger.keys.span(Space::Summary, ends)).expecting(1);
    let Some((_, oldest)) = rows.decoded::<record::Summary>().next().transpose()? else {
        return Ok(());
    };
    let first_seq = oldest.committed.map_or(oldest.last_seq, |it| it.compacted_at) + 1;
    let spans = &mut ledger.head.forgotten;
    spans.push(Forgotten { first_seq, last_seq: ledger.head.last_seq, after: Some(after) });
    if spans.len() > FORGOTTEN_MAX {
        let oldest = spans.remove(0);
        spans[0].first_seq = spans[0].first_seq.min(oldest.first_seq);
    }
    Ok(())
}

/// What a fork that ends at a position inherits of that.
pub(crate) fn forgotten_up_to(parent: &Head, end: u64) -> Vec<Forgotten> {
    parent
        .forgotten
        .iter()
        .map(|span| Forgotten { last_seq: span.last_seq.min(end), ..*span })
        .collect()
}
