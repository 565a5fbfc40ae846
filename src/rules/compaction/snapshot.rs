//! A summary's snapshot: the state and the carry as of its end.
//!
//! Both can grow with a session's age, so one for every summary of a kept history would take
//! quadratic space. Most absorbed summaries give theirs up, and get it back if a rewind revives them.

use super::carry::Fold;
use super::summary::{self, Attachment};
use crate::format::key::Space;
use crate::format::record::{self, Carry};
use crate::ledger::Ledger;
use crate::rules::log::stored;
use crate::rules::state::replay;
use crate::types::error::Result;
use crate::types::state::{State, StateDelta};

/// The snapshots that stay take about this much for each event of the log.
const KEPT_BYTES_PER_EVENT: u64 = 128;

pub(super) struct Snapshot {
    state: State,
    carry: Carry,
    /// The first position that it has not taken in. The initial state is at 0.
    next: u64,
}

impl Snapshot {
    /// That of a summary which has its state and its carry, or without one that of an empty log.
    pub fn of(summary: Option<record::Summary>) -> Self {
        let next = summary.as_ref().map_or(0, |summary| summary.last_seq + 1);
        let record::Summary { state, carry, .. } = summary.unwrap_or_default();
        Self { state: replay::snapshot(state), carry: carry.unwrap_or_default(), next }
    }

    /// Takes in the window of the next summary.
    pub fn advance(&mut self, ledger: &Ledger, next: &record::Summary) -> Result<()> {
        replay::advance(ledger, &mut self.state, self.next..=next.last_seq)?;
        let mut fold = Fold::new(std::mem::take(&mut self.carry), next.overlap_size);
        for event in stored::unbroken(ledger, next.window_from..=next.last_seq)? {
            Some(event?).iter().filter(|event| event.is_live()).for_each(|event| fold.take(event));
        }
        (self.carry, self.next) = (fold.finish(ledger, next.last_seq)?, next.last_seq + 1);
        Ok(())
    }

    pub fn write_into(&self, summary: &mut record::Summary) {
        summary.state = StateDelta::from(self.state.clone()).to_record();
        summary.carry = Some(self.carry.clone());
    }
}

/// Drops the snapshot of an absorbed summary, unless it is one of the few that stay. The larger
/// snapshots are, the further apart those lie.
pub(super) fn thin(ledger: &mut Ledger, absorbed: &record::Summary) {
    let stride = (absorbed.snapshot_bytes / KEPT_BYTES_PER_EVENT).next_power_of_two();
    let crosses_stride =
        absorbed.window_from.saturating_sub(1) / stride != absorbed.last_seq / stride;
    let is_replayable = absorbed.window_from >= ledger.head.kept_from;
    if absorbed.has_attachments && is_replayable && !crosses_stride {
        for attachment in [Attachment::State, Attachment::Carry] {
            ledger.view.delete(attachment.key(ledger, absorbed));
        }
    }
}

/// Works out again the snapshots of summaries that a rewind has brought back.
pub(crate) fn restore_live(ledger: &mut Ledger) -> Result<()> {
    for mut revived in summary::live(ledger)? {
        if summary::has_snapshot(ledger, &revived)? {
            continue;
        }
        let mut snapshot = Snapshot::of(summary::nearest_with_snapshot(ledger, revived.last_seq)?);
        let between = ledger.keys.span(Space::Summary, snapshot.next..=revived.last_seq);
        for found in ledger.view.records(between) {
            snapshot.advance(ledger, &found?.1)?;
        }
        snapshot.write_into(&mut revived);
        Attachment::State.put(ledger, &mut revived);
        Attachment::Carry.put(ledger, &mut revived);
    }
    Ok(())
}
