//! A summary's snapshot: the state and the carry as of its end.
//!
//! Both can grow with a session's age, so one for every summary of a kept history would take
//! quadratic space. Most absorbed summaries give theirs up, and get it back if a rewind revives them.

use prost::Message;

use super::carry::Fold;
use super::summary::{self, Attachment};
use crate::format::frame::{body, framed};
use crate::format::key::Space;
use crate::format::record::{self, Carry};
use crate::ledger::Ledger;
use crate::rules::log::stored;
use crate::rules::state::encoded::Encoded;
use crate::rules::state::replay;
use crate::types::error::Result;

/// The snapshots that stay take about this much for each event of the log.
const KEPT_BYTES_PER_EVENT: u64 = 128;

#[derive(Default)]
pub(super) struct Snapshot {
    state: Encoded,
    carry: Carry,
    /// The first position that it has not taken in. The initial state is at 0.
    next: u64,
}

impl Snapshot {
    /// That of a summary which still has one, with its carry filled in. Without a summary, it is that of
    /// an empty log.
    pub fn of(ledger: &Ledger, summary: Option<record::Summary>) -> Result<Self> {
        let Some(mut summary) = summary else { return Ok(Self::default()) };
        let state = match summary::attached_rows(ledger, &summary, &[Attachment::State])?.pop() {
            Some((key, value)) => Encoded(value.slice_ref(body(&key, &value)?)),
            None => Encoded::of(std::mem::take(&mut summary.state)),
        };
        Ok(Self { state, carry: summary.carry.unwrap_or_default(), next: summary.last_seq + 1 })
    }

    /// Takes in the window of the next summary.
    pub fn advance(&mut self, ledger: &Ledger, next: &record::Summary) -> Result<()> {
        self.state = self.state.changed(replay::changes(ledger, self.next..=next.last_seq)?)?;
        let (window, carry) = (next.window_from..=next.last_seq, std::mem::take(&mut self.carry));
        let mut fold =
            Fold::new(carry, stored::unbroken(ledger, window.clone())?, next.overlap_size)?;
        for event in stored::unbroken(ledger, window.clone())? {
            Some(event?).iter().filter(|event| event.is_live()).for_each(|event| fold.take(event));
        }
        (self.carry, self.next) = (fold.finish(ledger, window)?, next.last_seq + 1);
        Ok(())
    }

    /// Stores it as a summary's attachments, and gives the summary what a turn needs of the carry.
    pub fn attach(self, ledger: &mut Ledger, summary: &mut record::Summary) {
        let (key, newest) = (Attachment::State.key(ledger, summary), self.carry.for_a_turn());
        let value = framed(&key, &[&self.state.0]);
        ledger.view.put_raw((key, value));
        summary.snapshot_bytes = (self.state.0.len() + self.carry.encoded_len()) as u64;
        summary.carry = Some(self.carry);
        Attachment::Carry.put(ledger, summary);
        summary.carry = Some(newest);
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
        let mut snapshot = Snapshot::of(
            ledger,
            summary::nearest_with_snapshot(ledger, revived.last_seq, Attachment::Carry)?,
        )?;
        let between = ledger.keys.span(Space::Summary, snapshot.next..=revived.last_seq);
        for found in ledger.view.records(between) {
            snapshot.advance(ledger, &found?.1)?;
        }
        snapshot.attach(ledger, &mut revived);
    }
    Ok(())
}
