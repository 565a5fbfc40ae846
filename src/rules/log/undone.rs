//! Which positions rewinds have undone.

use std::ops::{Range, RangeInclusive};

use crate::format::key::Space;
use crate::format::record::Rewind;
use crate::ledger::Ledger;
use crate::types::error::Result;

/// Sorted and disjoint. Each range ends at a marker, which is not part of it.
#[derive(Default)]
pub(crate) struct Undone(Vec<Range<u64>>);

impl Undone {
    /// Enough to judge every position from `first` on.
    pub fn load(ledger: &Ledger, first: u64) -> Result<Self> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        if first <= ledger.head.last_rewind && ledger.head.last_rewind > 0 {
            let markers = ledger.keys.span(Space::Rewind, first..=ledger.head.last_rewind);
            for marker in ledger.view.records(markers) {
                let (key, Rewind { mut first_seq }) = marker?;
                while let Some(earlier) = ranges.pop_if(|earlier| earlier.end >= first_seq) {
                    first_seq = first_seq.min(earlier.start);
                }
                ranges.push(first_seq..key.position());
            }
        }
        Ok(Self(ranges))
    }

    pub fn contains(&self, seq: u64) -> bool {
        self.reaching(seq).is_some_and(|range| range.contains(&seq))
    }

    /// Whether the event at a position is neither undone nor a marker.
    pub fn is_live(&self, seq: u64) -> bool {
        self.reaching(seq).is_none_or(|range| seq < range.start)
    }

    /// A span without what is undone at its two ends.
    pub fn trim(&self, span: RangeInclusive<u64>) -> RangeInclusive<u64> {
        let around = |seq: u64| self.reaching(seq).filter(|range| range.start <= seq);
        let (low, high) = span.into_inner();
        around(low).map_or(low, |range| range.end + 1)
            ..=around(high).map_or(high, |range| range.start - 1)
    }

    /// How many positions from `first` on are undone, or markers.
    pub fn count_from(&self, first: u64) -> u64 {
        self.0.iter().map(|range| (range.end + 1).saturating_sub(range.start.max(first))).sum()
    }

    fn reaching(&self, seq: u64) -> Option<&Range<u64>> {
        self.0.get(self.0.partition_point(|range| range.end < seq))
    }
}
