//! Finding the summaries of a path among those of all the session's.

use super::Path;
use crate::dialect::Log;
use crate::dialect::summary::PathSummary;
use crate::ledger::Ledger;
use crate::rules::compaction::summary::heading;
use crate::rules::log::filing;
use crate::types::error::Result;

const PREFIX: &str = "summary/";

/// Keys sort by how much of a path they cover.
pub(super) fn key(end: usize, digest: u64) -> String {
    format!("{PREFIX}{end:012}/{digest:016x}")
}

/// For each length of a path's start, a digest of that. No user chooses the positions, so none can
/// make two digests equal.
pub(super) fn digests(Path(positions): &Path) -> Vec<u64> {
    let mix = |digest: &mut u64, seq: &u64| {
        *digest = (*digest ^ seq).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        *digest = (*digest ^ *digest >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        *digest ^= *digest >> 32;
        Some(*digest)
    };
    [0].into_iter().chain(positions.iter().scan(0, mix)).collect()
}

#[derive(Default)]
pub(super) struct Live {
    /// With their positions, the oldest first. They cover the path's start without a gap.
    pub summaries: Vec<(u64, PathSummary)>,
    /// The position of the last summary that was written for this path, or for one that it has left.
    pub written_at: u64,
}

impl Live {
    /// The chain that covers the most, of those in which nothing has been redacted.
    pub fn of(ledger: &Ledger, path: &Path) -> Result<Self> {
        let (digests, mut live) = (digests(path), Self::default());
        for entry in filing::backward(ledger, PREFIX, Some(&key(digests.len(), 0)))? {
            let (found, seq) = entry?;
            let end = found.split('/').nth(1).and_then(|end| end.parse().ok()).unwrap_or(0);
            if digests.get(end).is_none_or(|digest| key(end, *digest) != found) {
                live.written_at = live.written_at.max(seq);
            } else if let Some(summaries) = chain(ledger, seq, end)? {
                return Ok(Self { summaries, written_at: live.written_at.max(seq) });
            }
        }
        Ok(live)
    }

    pub fn newest(&self) -> Option<&PathSummary> {
        self.summaries.last().map(|(_, summary)| summary)
    }

    /// How many of the path's positions are covered.
    pub fn end(&self) -> usize {
        self.newest().map_or(0, |summary| summary.end)
    }
}

fn chain(ledger: &Ledger, seq: u64, end: usize) -> Result<Option<Vec<(u64, PathSummary)>>> {
    let newest = PathSummary::of(&ledger.at(&[seq])?[0]).filter(|it| it.end == end);
    let Some(newest) = newest else { return Ok(None) };
    let earlier = ledger.at(&newest.earlier)?.into_iter();
    let earlier = earlier.map(|event| Some((event.seq.0, PathSummary::of(&event)?)));
    Ok(earlier.chain([Some((seq, newest))]).collect())
}

impl PathSummary {
    pub(super) fn heading(&self) -> String {
        heading(self.seqs.0, self.seqs.1, [Some(self.times.0), Some(self.times.1)])
    }
}
