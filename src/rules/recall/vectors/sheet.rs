//! The vectors of some positions in memory, and their layout in records.

use std::ops::RangeInclusive;

use bytes::Bytes;
use itertools::izip;

use super::row;
use crate::format::record::{Outline, Piece, Rows};

/// A search reads a few rows from many places.
pub(super) const ROWS_PER_RECORD: usize = 16;
/// Fewer rows than this are all read, and their mean would say little.
pub(super) const OUTLINED_MIN_ROWS: usize = 64;

/// What a search knows of an event without reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in super::super) struct Facts {
    pub chunks: u8,
    pub words: u8,
    /// Its place in the shelf from 1, or 0.
    pub author: u8,
    pub day: i32,
}

pub(super) struct Sheet {
    pub first_seq: u64,
    pub dimensions: usize,
    /// For each position.
    pub facts: Vec<Facts>,
    pub rows: Vec<u8>,
}

impl Sheet {
    pub fn new(first_seq: u64, dimensions: usize) -> Self {
        Self { first_seq, dimensions, facts: Vec::new(), rows: Vec::new() }
    }

    /// Takes the sheet that follows it.
    pub fn append(&mut self, next: Self) {
        self.facts.extend(next.facts);
        self.rows.extend(next.rows);
    }

    /// Its part within a span, with no rows for the positions that are `gone`. `None` if it has none.
    pub fn within(&self, span: &RangeInclusive<u64>, gone: impl Fn(u64) -> bool) -> Option<Self> {
        let mut kept = Self::new(self.first_seq.max(*span.start()), self.dimensions);
        let mut rest = &self.rows[..];
        for (seq, facts) in (self.first_seq..).zip(&self.facts) {
            let rows = rest.split_off(..usize::from(facts.chunks) * row::size(self.dimensions))?;
            if span.contains(&seq) && gone(seq) {
                kept.facts.push(Facts { chunks: 0, words: 0, ..*facts });
            } else if span.contains(&seq) {
                kept.facts.push(*facts);
                kept.rows.extend(rows);
            }
        }
        (!kept.facts.is_empty()).then_some(kept)
    }

    pub fn piece(&self) -> Piece {
        let rows = self.rows.len() / row::size(self.dimensions);
        Piece {
            first_seq: self.first_seq,
            last_seq: self.first_seq + self.facts.len() as u64 - 1,
            buckets: rows.div_ceil(ROWS_PER_RECORD) as u32,
            bytes: self.rows.len() as u64,
            ..Piece::default()
        }
    }

    pub fn records(&self) -> (Outline, impl Iterator<Item = Rows>) {
        let bytes = |of: fn(&Facts) -> u8| self.facts.iter().map(of).collect();
        let gap = |before: &mut i32, it: &Facts| {
            Some(it.day.wrapping_sub(std::mem::replace(before, it.day)))
        };
        let outline = Outline {
            chunks: bytes(|it| it.chunks),
            words: bytes(|it| it.words),
            authors: bytes(|it| it.author),
            day_gaps: self.facts.iter().scan(0, gap).collect(),
            ..self.signs()
        };
        let rows = self.rows.chunks(ROWS_PER_RECORD * row::size(self.dimensions));
        (outline, rows.map(|rows| Rows { rows: Bytes::copy_from_slice(rows) }))
    }

    /// The signs are those of the distances from the mean, since some models' vectors are all alike.
    fn signs(&self) -> Outline {
        let rows = self.rows.chunks(row::size(self.dimensions));
        if rows.len() < OUTLINED_MIN_ROWS {
            return Outline::default();
        }
        let (mut vector, mut mean) = (vec![0.0; self.dimensions], vec![0.0; self.dimensions]);
        let share = 1.0 / rows.len() as f32;
        for row in rows.clone() {
            row::decode(row, &mut vector);
            mean.iter_mut().zip(&vector).for_each(|(sum, value)| *sum += value * share);
        }
        let stored_mean = row::encode(&mean);
        row::decode(&stored_mean, &mut mean);
        let (mut signs, mut spread) = (Vec::new(), 0.0);
        for row in rows {
            row::decode(row, &mut vector);
            vector.iter_mut().zip(&mean).for_each(|(value, mean)| *value -= mean);
            let byte =
                |eight: &[f32]| eight.iter().rfold(0, |bits, it| bits << 1 | u8::from(*it > 0.0));
            signs.extend(vector.chunks(8).map(byte));
            spread +=
                vector.iter().map(|it| it.abs()).sum::<f32>() * share / self.dimensions as f32;
        }
        Outline { mean: stored_mean.into(), signs: signs.into(), spread, ..Outline::default() }
    }
}

impl Outline {
    pub(super) fn facts(&self) -> impl Iterator<Item = Facts> {
        let all = izip!(&self.chunks, &self.words, &self.authors, &self.day_gaps);
        all.scan(0_i32, |day, (&chunks, &words, &author, gap)| {
            *day = day.wrapping_add(*gap);
            Some(Facts { chunks, words, author, day: *day })
        })
    }

    /// Whether its sizes are those of a piece.
    pub(super) fn fits(&self, piece: &Piece, dimensions: usize) -> bool {
        let sizes = [self.chunks.len(), self.words.len(), self.authors.len(), self.day_gaps.len()];
        let rows: usize = self.chunks.iter().map(|it| usize::from(*it)).sum();
        let outlined = usize::from(rows >= OUTLINED_MIN_ROWS);
        sizes.iter().all(|size| *size as u64 == piece.positions())
            && (rows * row::size(dimensions)) as u64 == piece.bytes
            && rows.div_ceil(ROWS_PER_RECORD) == piece.buckets as usize
            && self.mean.len() == outlined * row::size(dimensions)
            && self.signs.len() == outlined * rows * dimensions.div_ceil(8)
    }
}
