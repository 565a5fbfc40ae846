//! Redacting by a text, wherever a session has it: also where no search looks, and no event is left.

use std::cell::Cell;
use std::collections::BTreeSet;

use super::{JSON_MARKER, MARKER, copies_in, summaries_from, wipe_summary};
use crate::dialect::json::has;
use crate::format::key::{Key, Space};
use crate::format::record::{Assignment, Baseline, Invocation};
use crate::ledger::Ledger;
use crate::rules::compaction::summary::{self, Attachment};
use crate::rules::log::stored;
use crate::types::error::{Error, Result};
use crate::types::event::LoggedEvent;

/// The events that say the secret, those that only a summary keeps a copy of included.
///
/// An opaque event may have it too, so that is an error unless the event is `named` for redaction.
pub(super) fn events_with(
    ledger: &Ledger,
    secret: &str,
    named: &BTreeSet<u64>,
) -> Result<BTreeSet<u64>> {
    let (mut seqs, mut opaque) = (BTreeSet::new(), BTreeSet::new());
    let mut look_into = |event: LoggedEvent| {
        let mut values = event.state_delta.iter().filter_map(|(_, value)| value);
        if event.dialect().says(&event, secret) || values.any(|it| has(it.as_str(), secret)) {
            seqs.insert(event.seq.0);
        } else if event.dialect().is_opaque(&event) && !named.contains(&event.seq.0) {
            opaque.insert(event.seq.0);
        }
    };
    for event in stored::forward(ledger, 1..=ledger.head.last_seq)? {
        look_into(event?);
    }
    for stored in summaries_from(ledger, Some(&0))? {
        copies_in(ledger, stored)?.map(LoggedEvent::from).for_each(&mut look_into);
    }
    match opaque.first() {
        None => Ok(seqs),
        Some(first) => Err(Error::invalid(format!(
            "nothing was redacted, because {} of the session's events, from position {first} on, \
             are encrypted or in a serializer's own format, and cannot be searched for the text; \
             redact events by their positions, or erase the session",
            opaque.len()
        ))),
    }
}

/// Wipes the summaries, state values, reasons and title that still have the secret, once its events
/// are wiped. Returns how many did.
pub(super) fn wipe_the_rest(ledger: &mut Ledger, secret: &str) -> Result<u64> {
    let count = Cell::new(0);
    let replace = |text: &mut String, marker: &str| {
        if has(text, secret) {
            marker.clone_into(text);
            count.set(count.get() + 1);
        }
    };
    let wipe = |change: &mut Assignment| {
        change.value.iter_mut().for_each(|value| replace(value, JSON_MARKER));
    };
    for stored in summaries_from(ledger, Some(&0))? {
        let (end, is_told) = (stored.last_seq, stored.text.contains(secret));
        if summary::has_snapshot(ledger, &stored)? {
            summary::amend(ledger, stored, &[Attachment::State], |it| {
                it.state.iter_mut().for_each(wipe)
            })?;
        }
        if is_told {
            wipe_summary(ledger, end)?;
            count.set(count.get() + 1);
        }
    }
    let (app, user) = (&ledger.head.app, &ledger.head.user);
    let shared = [
        ledger.keys.naming.app(app).range(Space::AppState),
        ledger.keys.naming.user(app, user).range(Space::UserState),
    ];
    for range in shared.into_iter().chain([ledger.keys.all(Space::State)]) {
        amend_all(ledger, range, wipe)?;
    }
    amend_all(ledger, ledger.keys.all(Space::Baseline), |it: &mut Baseline| {
        it.delta.iter_mut().for_each(wipe)
    })?;
    amend_all(ledger, ledger.keys.all(Space::Invocation), |run: &mut Invocation| {
        replace(&mut run.reason, MARKER)
    })?;
    ledger.head.title.iter_mut().for_each(|title| replace(title, MARKER));
    Ok(count.get())
}

fn amend_all<M: prost::Message + Default + Clone + PartialEq>(
    ledger: &mut Ledger,
    range: std::ops::Range<Key>,
    change: impl Fn(&mut M),
) -> Result<()> {
    let mut changed = Vec::new();
    for found in ledger.view.records::<M>(range) {
        let (key, before) = found?;
        let mut record = before.clone();
        change(&mut record);
        changed.extend((record != before).then_some((key, record)));
    }
    changed.into_iter().for_each(|(key, record)| ledger.view.put(key, &record));
    Ok(())
}
