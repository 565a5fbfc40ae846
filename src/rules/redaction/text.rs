//! Redacting by a text, wherever a session has it: also where no search looks, and no event is left.

use std::collections::BTreeSet;

use super::{JSON_MARKER, MARKER, copies_in, summaries_from, wipe_summary};
use crate::format::key::{Key, Partition, Space};
use crate::format::record::{Assignment, Baseline, Invocation};
use crate::ledger::Ledger;
use crate::render::recall::unescaped;
use crate::rules::compaction::summary::{self, Attachment};
use crate::rules::log::stored;
use crate::types::error::Result;
use crate::types::event::LoggedEvent;

/// Whether a text or some JSON has the secret, escaped or not.
pub(super) fn has(text: &str, secret: &str) -> bool {
    let is_escaped = || text.contains('\\') && unescaped(format!("[{text}]")).contains(secret);
    text != JSON_MARKER && (text.contains(secret) || is_escaped())
}

/// The events that have it, those that only a summary keeps a copy of included.
pub(super) fn events_with(ledger: &Ledger, secret: &str) -> Result<BTreeSet<u64>> {
    let has_it = |event: &LoggedEvent| {
        let mut values = event.state_delta.iter().filter_map(|(_, value)| value);
        has(&String::from_utf8_lossy(&event.payload), secret)
            || values.any(|it| has(it.as_str(), secret))
    };
    let mut seqs = BTreeSet::new();
    for event in stored::forward(ledger, 1..=ledger.head.last_seq)? {
        seqs.extend(Some(event?).filter(has_it).map(|event| event.seq.0));
    }
    for stored in summaries_from(ledger, Some(&0))? {
        let copies = copies_in(ledger, stored)?.map(LoggedEvent::from);
        seqs.extend(copies.filter(has_it).map(|event| event.seq.0));
    }
    Ok(seqs)
}

/// The summaries, state values and reasons that still have it, once its events are wiped.
pub(super) fn wipe_the_rest(ledger: &mut Ledger, secret: &str) -> Result<()> {
    let wipe = |change: &mut Assignment| {
        change
            .value
            .iter_mut()
            .filter(|it| has(it, secret))
            .for_each(|it| JSON_MARKER.clone_into(it));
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
        }
    }
    let (app, user) = (&ledger.head.app, &ledger.head.user);
    let shared = [
        Partition::of_app(app).range(Space::AppState),
        Partition::of_user(app, user).range(Space::UserState),
    ];
    for range in shared.into_iter().chain([ledger.keys.all(Space::State)]) {
        amend_all(ledger, range, wipe)?;
    }
    amend_all(ledger, ledger.keys.all(Space::Baseline), |it: &mut Baseline| {
        it.delta.iter_mut().for_each(wipe)
    })?;
    amend_all(ledger, ledger.keys.all(Space::Invocation), |run: &mut Invocation| {
        if run.reason.contains(secret) {
            MARKER.clone_into(&mut run.reason);
        }
    })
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
