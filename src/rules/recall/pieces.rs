//! Pieces: what the index and the vectors are made of, each for a run of positions.

use std::ops::RangeInclusive;

use crate::format::record::Piece;

pub(super) const PIECE_MAX_POSITIONS: u64 = 1 << 16;
/// About this many pieces of one size become one.
const MERGED: u64 = 4;

impl Piece {
    pub(super) fn overlaps(&self, span: &RangeInclusive<u64>) -> bool {
        self.first_seq <= *span.end() && *span.start() <= self.last_seq
    }

    pub(super) fn positions(&self) -> u64 {
        self.last_seq.saturating_sub(self.first_seq).saturating_add(1)
    }

    /// Whether a log that ends at a position can have it.
    pub(super) fn is_within(&self, last_seq: u64) -> bool {
        self.positions() <= PIECE_MAX_POSITIONS
            && [1, self.first_seq, self.last_seq, last_seq].is_sorted()
    }
}

/// The runs of positions from `first` on that no piece has.
pub(super) fn gaps(pieces: &[Piece], first: u64, last: u64) -> Vec<RangeInclusive<u64>> {
    let starts =
        [first].into_iter().chain(pieces.iter().map(|piece| first.max(piece.last_seq + 1)));
    let ends = pieces.iter().map(|piece| last.min(piece.first_seq - 1)).chain([last]);
    starts.zip(ends).map(|(start, end)| start..=end).filter(|gap| !gap.is_empty()).collect()
}

/// The pieces just before a new one that become one with it. Each event is rewritten only when
/// its piece grows several times larger, or to its final size.
pub(super) fn to_merge<'a>(pieces: &'a [Piece], new: &Piece, max_bytes: u64) -> &'a [Piece] {
    let earlier = &pieces[..pieces.partition_point(|piece| piece.first_seq < new.first_seq)];
    let (mut bytes, mut positions, mut from) = (new.bytes, new.positions(), earlier.len());
    for (at, piece) in earlier.iter().enumerate().rev() {
        let is_adjacent = piece.last_seq + positions == new.last_seq;
        (bytes, positions) = (bytes.saturating_add(piece.bytes), positions + piece.positions());
        let is_final = piece.bytes > max_bytes / 2;
        if !is_adjacent || is_final || bytes > max_bytes || positions > PIECE_MAX_POSITIONS {
            break;
        }
        if piece.positions() * MERGED <= positions || bytes > max_bytes * 3 / 4 {
            from = at;
        }
    }
    &earlier[from..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_stay_few_and_each_event_is_rewritten_seldom() {
        let (mut pieces, mut written, mut most) = (Vec::new(), 0, 0);
        for first_seq in (1..100_000).step_by(32) {
            let mut new =
                Piece { first_seq, last_seq: first_seq + 31, bytes: 32 * 300, ..Piece::default() };
            let kept = pieces.len() - to_merge(&pieces, &new, 8 << 20).len();
            for old in pieces.drain(kept..).rev() {
                (new.first_seq, new.bytes) = (old.first_seq, new.bytes + old.bytes);
            }
            written += new.positions();
            pieces.push(new);
            most = most.max(pieces.len());
        }
        assert!(most <= 20 && written <= 7 * 100_000, "{most} pieces, {written} written");
    }
}
