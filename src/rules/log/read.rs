//! Reading the log, forward, backward or by its tail, a page at a time.

use std::ops::RangeInclusive;

use super::selection::Selection;
use super::stored;
use crate::ledger::Ledger;
use crate::rules::state;
use crate::types::error::Result;
use crate::types::event::{LoggedEvent, Seq};
use crate::types::limits;
use crate::types::session::SessionInfo;
use crate::types::state::State;

/// Which events to read. The default is all that are stored, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Read {
    /// The first position to read: in a backward read, the newest.
    pub from: Option<Seq>,
    /// The last position to read.
    pub to: Option<Seq>,
    /// Only this many of the log's newest positions.
    pub tail: Option<u64>,
    /// Newest first.
    pub backward: bool,
    /// At most this many events, over all pages.
    pub limit: Option<u64>,
    /// Pass over pruned positions, as a read without `from` always does.
    pub skip_pruned: bool,
    /// Also return the merged state, from the same snapshot as the first page.
    pub with_state: bool,
    /// Which events to give. A page may then be empty before the last.
    pub only: Selection,
}

impl Read {
    /// Every stored event.
    pub fn all() -> Self {
        Self::default()
    }

    /// From a position on. Meeting a pruned position is then an error.
    pub fn from_seq(seq: Seq) -> Self {
        Self { from: Some(seq), ..Self::default() }
    }

    /// The newest events, oldest first.
    pub fn tail(count: u64) -> Self {
        Self { tail: Some(count), ..Self::default() }
    }

    /// Up to and including a position.
    pub fn to(mut self, seq: Seq) -> Self {
        self.to = Some(seq);
        self
    }

    /// Newest first.
    pub fn backward(mut self) -> Self {
        self.backward = true;
        self
    }

    /// At most this many events.
    pub fn limit(mut self, count: u64) -> Self {
        self.limit = Some(count);
        self
    }

    /// Also returns the merged state.
    pub fn with_state(mut self) -> Self {
        self.with_state = true;
        self
    }

    /// Its first so many positions and the rest, if it gives all between its two ends.
    pub(crate) fn split(&self, positions: u64) -> Option<(Self, Self)> {
        let (Seq(from), Seq(to)) = (self.from?, self.to?);
        let step = |by| Some(Seq(if self.backward { from - by } else { from + by }));
        (self.limit.is_none()
            && self.only.is_everything()
            && (1..=from.abs_diff(to)).contains(&positions))
        .then(|| {
            let near = Self { to: step(positions - 1), ..self.clone() };
            (near, Self { from: step(positions), ..self.clone() })
        })
    }

    fn span(&self, last_seq: u64) -> RangeInclusive<u64> {
        let (low, high) = if self.backward { (self.to, self.from) } else { (self.from, self.to) };
        let floor = self.tail.map_or(0, |tail| last_seq.saturating_sub(tail)) + 1;
        low.map_or(floor, |seq| seq.0.max(floor))..=high.map_or(last_seq, |seq| seq.0.min(last_seq))
    }
}

/// One page of a read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Page {
    /// The session when the page was read.
    pub session: SessionInfo,
    /// The events, undone ones and rewind markers included.
    pub events: Vec<LoggedEvent>,
    /// The merged state, if the read asked for it.
    pub state: Option<State>,
    /// The read that gives the rest, if there is more.
    pub next: Option<Read>,
}

pub(crate) fn page(ledger: &Ledger, read: &Read) -> Result<Page> {
    let Read { backward, .. } = *read;
    let skip_pruned = read.skip_pruned || read.from.is_none();
    let limit = read.limit.unwrap_or(u64::MAX);
    let size = limit.min(limits::PAGE_MAX_ENTRIES as u64) as usize;

    let (mut low, mut high) = read.span(ledger.head.last_seq).into_inner();
    let expected = if read.only.is_everything() { size } else { limits::PAGE_MAX_ENTRIES };
    let mut stored = stored::events(ledger, low..=high, backward, expected)?;
    let (mut events, mut bytes) = (Vec::new(), 0);
    while low <= high && events.len() < size && bytes < limits::PAGE_MAX_BYTES {
        let due = if backward { high } else { low };
        match stored.next().transpose()? {
            Some(event) if skip_pruned || event.seq.0 == due => {
                if backward {
                    high = event.seq.0 - 1
                } else {
                    low = event.seq.0 + 1
                }
                bytes += event.size();
                events.extend(read.only.admits(ledger, &event)?.then_some(event));
            }
            None if skip_pruned => low = high + 1,
            _ if bytes == 0 => return Err(stored::pruned(ledger, due)),
            // The next page reports the gap.
            _ => break,
        }
    }

    let remaining = limit - events.len() as u64;
    let (from, to) = if backward { (high, low) } else { (low, high) };
    let next = (low <= high && remaining > 0).then(|| Read {
        to: Some(Seq(to)),
        limit: read.limit.and(Some(remaining)),
        backward,
        skip_pruned,
        only: read.only.clone(),
        ..Read::from_seq(Seq(from))
    });
    let state = read.with_state.then(|| state::scope::merged(ledger)).transpose()?;
    Ok(Page { session: ledger.head.info(), events, state, next })
}
