//! Summaries, and the chain of those that are live.

use std::time::SystemTime;

use crate::format::key::Space;
use crate::format::record;
use crate::ledger::Ledger;
use crate::rules::state;
use crate::types::clock::from_micros;
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};
use crate::types::state::State;

/// What stands in for a range of events.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The first position that it covers.
    pub first_seq: Seq,
    /// The last.
    pub last_seq: Seq,
    /// What the summarizer wrote.
    pub text: String,
    /// The end of the previous window, which the summarizer was also given. It is kept for
    /// audit, and is not for the agent's model.
    pub overlap: Vec<LoggedEvent>,
    /// The session's own state as of `last_seq`.
    #[serde(skip)]
    pub state: State,
    /// When it was committed, by the store's clock.
    #[serde(skip)]
    pub created_at: SystemTime,
}

impl Summary {
    pub(crate) fn from_record(record: record::Summary) -> Self {
        let overlap = record.overlap.into_iter();
        Self {
            first_seq: Seq(record.first_seq),
            last_seq: Seq(record.last_seq),
            text: record.text,
            overlap: overlap
                .map(|each| LoggedEvent::from_record(each.seq, each.event.unwrap_or_default()))
                .collect(),
            state: state::replay::snapshot(record.state),
            created_at: from_micros(record.created_at),
        }
    }
}

/// The summary that ends at a position which the head or another summary names; none at 0.
fn ending_at(ledger: &Ledger, last_seq: u64) -> Result<Option<record::Summary>> {
    if last_seq == 0 {
        return Ok(None);
    }
    match ledger.view.get::<record::Summary>(&ledger.keys.at(Space::Summary, last_seq))? {
        Some(summary) if (1..=last_seq).contains(&summary.first_seq) => Ok(Some(summary)),
        _ => Err(Error::corrupt(format!(
            "the summary of {} that ends at {last_seq} is missing",
            ledger.head.key()
        ))),
    }
}

pub(super) fn newest(ledger: &Ledger) -> Result<Option<record::Summary>> {
    ending_at(ledger, ledger.progress().covered)
}

/// Oldest first. Together they cover the log from position 1 on, without gap or overlap.
pub(crate) fn live(ledger: &Ledger) -> Result<Vec<record::Summary>> {
    let (mut chain, mut end) = (Vec::new(), ledger.progress().covered);
    while let Some(summary) = ending_at(ledger, end)? {
        end = summary.first_seq - 1;
        chain.push(summary);
    }
    chain.reverse();
    Ok(chain)
}

/// Removes the summaries that reach `target`. Any that they had absorbed are live again.
pub(crate) fn drop_from(ledger: &mut Ledger, target: u64) -> Result<()> {
    let covered = ledger.progress().covered;
    if covered < target {
        return Ok(());
    }
    delete(ledger, target..=covered)?;
    let earlier = ledger.view.rows(ledger.keys.span(Space::Summary, 0..=target - 1));
    let newest = earlier.backward(true).expecting(1).next().transpose()?;
    let progress = ledger.progress_mut();
    progress.covered = newest.map_or(0, |(key, _)| key.position());
    // What they covered before the target is a backlog again.
    progress.draining = true;
    Ok(())
}

/// Removes the summaries that end at some positions.
pub(super) fn delete(ledger: &mut Ledger, ends: std::ops::RangeInclusive<u64>) -> Result<()> {
    let rows = ledger.view.rows(ledger.keys.span(Space::Summary, ends));
    let keys: Vec<_> = rows.map(|row| Ok(row?.0)).collect::<Result<_>>()?;
    keys.into_iter().for_each(|key| ledger.view.delete(key));
    Ok(())
}
