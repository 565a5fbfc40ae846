//! Where the state values of redacted events have gone: into snapshots, rewinds and the present state.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{JSON_MARKER, Originals, payload, rewrite, summaries_from};
use crate::format::key::{Key, Space};
use crate::format::record::{Assignment, Baseline};
use crate::ledger::Ledger;
use crate::rules::compaction::summary::{self, Attachment};
use crate::rules::log::stored;
use crate::rules::state::scope;
use crate::types::error::Result;
use crate::types::event::LoggedEvent;

/// The course of each key that a redacted event set. An equal value that another event set is that
/// event's, and stays, or the state would no longer equal a replay.
pub(super) struct Trail {
    first_seq: u64,
    secrets: HashMap<String, BTreeSet<String>>,
    /// By key, and by each position from which it holds a secret, or no longer does.
    changes: HashMap<String, BTreeMap<u64, bool>>,
    /// Those that bring a secret back.
    pub markers: Vec<u64>,
}

impl Trail {
    pub fn follow(ledger: &Ledger, originals: &Originals) -> Result<Self> {
        let first_seq = originals.keys().next().copied().unwrap_or(u64::MAX);
        let (secrets, changes, markers) = Default::default();
        let mut trail = Self { first_seq, secrets, changes, markers };
        for (seq, event) in originals {
            for Assignment { key, value } in event.state_delta.to_record() {
                trail.changes.entry(key.clone()).or_default().insert(*seq, true);
                trail.secrets.entry(key).or_default().extend(value);
            }
        }
        if !trail.secrets.is_empty() {
            for event in stored::forward(ledger, first_seq..=ledger.head.last_seq)? {
                Some(event?)
                    .iter()
                    .filter(|it| !originals.contains_key(&it.seq.0))
                    .for_each(|it| trail.take(it));
            }
        }
        Ok(trail)
    }

    fn take(&mut self, event: &LoggedEvent) {
        for change in event.state_delta.to_record() {
            let is_restored = event.rewinds_to.is_some() && self.is_secret(&change);
            self.markers.extend(is_restored.then_some(event.seq.0));
            if let Some(changes) = self.changes.get_mut(&change.key) {
                changes.insert(event.seq.0, is_restored);
            }
        }
    }

    fn is_secret(&self, change: &Assignment) -> bool {
        let values = self.secrets.get(&change.key).zip(change.value.as_ref());
        values.is_some_and(|(secrets, value)| secrets.contains(value))
    }

    /// Wipes those of some values that are secrets as of a position.
    fn wipe_at(&self, seq: u64, values: &mut [Assignment]) {
        for change in values.iter_mut().filter(|change| self.is_secret(change)) {
            let latest = self.changes.get(&change.key).and_then(|it| it.range(..=seq).next_back());
            if latest.is_some_and(|(_, is_secret)| *is_secret) {
                change.value = Some(JSON_MARKER.to_owned());
            }
        }
    }

    pub fn wipe(&self, ledger: &mut Ledger) -> Result<()> {
        if self.secrets.is_empty() {
            return Ok(());
        }
        for seq in &self.markers {
            rewrite(ledger, *seq, |marker| {
                self.wipe_at(*seq, &mut marker.state_delta);
                payload::wipe_repeated_state(*seq, marker)
            })?;
        }
        let baselines =
            ledger.view.records(ledger.keys.span(Space::Baseline, self.first_seq..=u64::MAX));
        for (key, mut baseline) in baselines.collect::<Result<Vec<(Key, Baseline)>>>()? {
            self.wipe_at(key.position(), &mut baseline.delta);
            ledger.view.put(key, &baseline);
        }
        for stored in summaries_from(ledger, Some(&self.first_seq))? {
            if summary::has_snapshot(ledger, &stored)? {
                summary::amend(ledger, stored, &[Attachment::State], |summary| {
                    self.wipe_at(summary.last_seq, &mut summary.state);
                })?;
            }
        }
        for name in self.secrets.keys() {
            let shared =
                scope::shared_key(ledger.keys.naming, &ledger.head.app, &ledger.head.user, name);
            let key = shared.unwrap_or_else(|| ledger.keys.named(Space::State, name));
            let Some(before) = ledger.view.get::<Assignment>(&key)? else { continue };
            let mut present = [before.clone()];
            self.wipe_at(u64::MAX, &mut present);
            if present[0] != before {
                ledger.view.put(key, &present[0]);
            }
        }
        Ok(())
    }
}
